"""Runners, and which of them gets which turn."""
