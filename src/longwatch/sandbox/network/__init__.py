"""The way out of a sandbox that has a network of its own: the names and ports that the owner allowed."""
