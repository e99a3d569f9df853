"""Finds git's own files below a folder. Git obeys them outside any sandbox, and they hold history."""

import os
import time
from collections.abc import Iterator, Set
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from longwatch.sandbox.paths import GIT

# A folder's times have a coarse grain, so a change made just after we listed it may leave them the same.
_SETTLED = 2 * 10**9  # nanoseconds

_Listing = tuple[tuple[int, int], tuple[str, ...], bool]  # inode and ctime, subfolders, whether it has `.git`


def git_paths(root: Path, skip: Set[str]) -> Iterator[Path]:
    """Each `.git`, and the folder that one stands for. It enters no link, and no folder in `skip`."""
    listings, seen = _listings(root), {}
    pending, settled = [str(root)], time.time_ns() - _SETTLED
    while pending:
        folder = pending.pop()
        try:
            found = os.lstat(folder)
            listing = listings.get(folder)
            if listing is None or listing[0] != (found.st_ino, found.st_ctime_ns):
                listing = ((found.st_ino, found.st_ctime_ns), *_list(folder))
        except OSError:
            continue
        if found.st_ctime_ns < settled:
            seen[folder] = listing
        pending += (below for below in listing[1] if below not in skip)
        if listing[2]:
            yield from _with_target(Path(folder, GIT))
    listings.clear()
    listings.update(seen)


def linked_folder(git: Path) -> Path | None:
    """Where a worktree's or a submodule's `.git` file says that its data is."""
    with suppress(OSError, ValueError):
        if git.is_file():
            with git.open("rb") as file:
                line = os.fsdecode(file.readline(4096)).strip()
            if line.startswith("gitdir:"):
                return Path(os.path.realpath(git.parent / line.removeprefix("gitdir:").strip()))
    return None


@lru_cache(maxsize=16)
def _listings(root: Path) -> dict[str, _Listing]:
    """Give the listings of `root`'s last search, which make an unchanged folder cost one `stat`."""
    return {}


def _list(folder: str) -> tuple[tuple[str, ...], bool]:
    folders, has_git = [], False
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name == GIT:
                has_git = True
            elif entry.is_dir(follow_symlinks=False):
                folders.append(entry.path)
    return tuple(folders), has_git


def _with_target(git: Path) -> Iterator[Path]:
    yield Path(os.path.realpath(git))
    if target := linked_folder(git):
        # A worktree's data lies inside that of its repository, which has the hooks and settings.
        yield target.parent.parent if target.parent.name == "worktrees" else target
