"""The flow that every channel shares."""
