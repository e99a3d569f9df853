"""What `linux/usage.py` tells, as far as macOS does: it shows no deleted files, and counts no writes."""

import os
from collections.abc import Iterable, Set
from contextlib import suppress

import psutil


def memory() -> tuple[int, int]:
    machine = psutil.virtual_memory()
    return machine.available, machine.total


def memory_held(pids: Set[int], exactly: bool) -> tuple[int, dict[str, int]]:
    held = 0
    for pid in pids:
        with suppress(psutil.Error):
            held += psutil.Process(pid).memory_info().rss
    return held, {}


def deleted_files(pids: Iterable[int]) -> list[tuple[str, os.stat_result]]:
    return []


def bytes_written(pids: Iterable[int]) -> int:
    return 0
