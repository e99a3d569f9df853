"""The private layer that an agent writes to, over the owner's folder or over a branch."""
