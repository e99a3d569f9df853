"""Which processes are below which."""

import os
from collections.abc import Set
from contextlib import suppress

# psutil reads a file for each of the machine's processes. Most kernels can list one process's children.
_LISTS_CHILDREN = os.path.exists("/proc/thread-self/children")
_MOST_WALKS = 4


def descendants(pid: int) -> set[int]:
    """List the live processes below one."""
    import psutil

    with suppress(psutil.Error):
        if (below := _walk_until_steady(pid)) is None:
            below = {each.pid for each in psutil.Process(pid).children(recursive=True)}
        return set(filter(is_running, below))
    return set()


def is_running(pid: int) -> bool:
    """One that has ended is not, even if it has yet to be reaped."""
    import psutil

    try:
        return psutil.Process(pid).status() not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
    except psutil.Error:
        return False


def _walk_until_steady(pid: int) -> set[int] | None:
    """A walk can miss a process if another ends meanwhile, and then the next walk differs from it."""
    last = None
    for _ in range(_MOST_WALKS if _LISTS_CHILDREN else 0):
        found = _children(pid)
        for each in found:  # which grows
            found += _children(each)
        if found == last:
            return set(found)
        last = found
    return None


def _children(pid: int) -> list[int]:
    found: list[int] = []
    with suppress(FileNotFoundError, ProcessLookupError, PermissionError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with (
                suppress(FileNotFoundError, ProcessLookupError),
                open(f"/proc/{pid}/task/{thread}/children", "rb", buffering=0) as file,
            ):
                found += map(int, file.read().split())
    return found


def is_in(pid: int, trees: Set[int]) -> bool:
    """Whether a process is one of these, or below one."""
    import psutil

    step = pid
    while trees and step > 1 and step not in trees:
        try:
            step = psutil.Process(step).ppid()
        except psutil.NoSuchProcess:
            if step == pid:
                return False
            step = pid  # it has another parent by now
    return step in trees
