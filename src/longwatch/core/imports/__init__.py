"""Bringing todos and goals in from files and from LoopX."""
