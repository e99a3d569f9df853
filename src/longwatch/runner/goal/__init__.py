"""A goal's turns: work, checks and reviews."""
