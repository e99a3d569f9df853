"""Chat services that requests come from and replies go to."""
