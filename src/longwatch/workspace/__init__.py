"""The files that agents work on: snapshots, worktrees and guest checkouts. Synchronous, on the git CLI."""
