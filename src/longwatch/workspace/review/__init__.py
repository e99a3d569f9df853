"""What a change did to the things that judge it."""
