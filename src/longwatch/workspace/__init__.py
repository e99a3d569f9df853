"""Files that agents work on: snapshots, worktrees and what changed in them."""
