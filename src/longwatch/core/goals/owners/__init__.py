"""The owner's own side of a goal: its hidden checks, and applying or undoing its work."""
