"""The agent programs, behind one protocol."""
