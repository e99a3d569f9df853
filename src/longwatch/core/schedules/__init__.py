"""Goals that start by the clock."""
