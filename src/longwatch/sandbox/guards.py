"""The empty folder that stands where a workspace has no `.git`, so that no command can create one.

Removing it would lift the mount from every sandbox that uses it. So each holds a shared lock on it, and
`keeper_main.remove_guards` takes away only one that nobody holds.
"""

import fcntl
import os
from contextlib import ExitStack
from pathlib import Path


def hold(guard: Path, opened: ExitStack) -> int:
    """Create a guard's folder if need be, and return its lock."""
    while True:
        guard.mkdir(exist_ok=True)
        try:
            lock = os.open(guard, os.O_RDONLY | os.O_NOFOLLOW)
        except FileNotFoundError:
            continue
        opened.callback(os.close, lock)
        fcntl.flock(lock, fcntl.LOCK_SH)
        if os.fstat(lock).st_nlink:  # and was not removed while we waited
            return lock
