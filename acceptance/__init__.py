"""Whole jobs, done through `scripts/longwatch` as a user would, that take too long for the suite.

Each module of `cases/` is one case. Its `run(folder)` yields what it saw, and reaches only loopback.
If it needs downloads, its `prepare(folder)` makes them first. If it lists `PARTS`, both also get the words
of `--only`.
"""
