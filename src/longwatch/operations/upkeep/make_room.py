"""Giving back the room that agents' temporary files take."""

import math
import os
from contextlib import suppress
from pathlib import Path

from longwatch.core.upkeep import pruning
from longwatch.disks import MB, shortage
from longwatch.home import Home
from longwatch.settings import load_settings
from longwatch.store.database import Store
from longwatch.text import format_size
from longwatch.workspace.checkouts import delete


def drop_scratch(home: Home, store: Store, goal: str) -> None:
    """After a cancel, unless the goal has gone on since: a request may be repeated long after."""
    if store.read(pruning.finished_owner, goal, math.inf):
        with suppress(OSError):  # `db prune` will meet it again
            delete(home.work / "scratch" / goal)


def clear_temporary_files(home: Home, store: Store, dry_run: bool) -> int:
    """If room is short, empty each `$TMPDIR` that no turn is using, however new. Gives the bytes."""
    freed = 0
    if shortage(home, load_settings(home)):
        for folder in sorted(home.work.glob("scratch/*/tmp")):
            if store.read(pruning.is_idle, folder.parent.name):
                freed += _size(folder)
                if not dry_run:
                    delete(folder)
    return freed


def what_to_remove(home: Home) -> str:
    """The end of an error about a full disk. It needs no store, and no room."""
    sizes = {
        folder: _size(folder) for name in ("tmp", "cache") for folder in home.work.glob(f"scratch/*/{name}")
    }
    if not sizes or max(sizes.values()) < MB:
        return ""
    largest = max(sizes, key=sizes.__getitem__)
    return f"; you can remove {largest}, which holds {format_size(sizes[largest])} of temporary files"


def _size(top: Path) -> int:
    size = 0
    for folder, _, names in () if top.is_symlink() else os.walk(top):
        for name in names:
            with suppress(OSError):
                size += os.lstat(os.path.join(folder, name)).st_blocks * 512
    return size
