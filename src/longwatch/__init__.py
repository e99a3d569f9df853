"""Keeps coding agents working toward a goal for days, and checks the work itself."""

__version__ = "0.2.0"
