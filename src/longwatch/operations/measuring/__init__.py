"""Measuring a goal's files, judging a try at them, and making the folder follow."""
