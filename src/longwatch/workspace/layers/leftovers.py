"""Naming the ignored files that an agent wrote, for someone who may want them."""

import os
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from longwatch.workspace.folders import ancestors
from longwatch.workspace.git import readable
from longwatch.workspace.ignoring import TOOLS

_INSTALLED = (".venv/", "node_modules/")  # the tools' folders that are more than a cache
_MOST_NAMED = 5  # files in one folder; more go by the folder's name


def is_tools(path: bytes, patterns: Iterable[str] = TOOLS) -> bool:
    """Whether a tool leaves this file behind, or this folder if the path ends in a slash."""
    *folders, name = os.fsdecode(path).split("/")
    steps = [*(folder + "/" for folder in folders), name]
    return any(fnmatchcase(step, pattern.removeprefix("/")) for pattern in patterns for step in steps)


def is_log(path: bytes) -> bool:
    return path.endswith(b".log")


def without_caches(paths: Iterable[bytes]) -> set[bytes]:
    caches = [pattern for pattern in TOOLS if pattern not in _INSTALLED]
    return {path for path in paths if not is_tools(path, caches)}


def summarise(paths: Collection[bytes], ignored_folders: Collection[bytes]) -> list[str]:
    """The paths, with one of `ignored_folders` and a slash in place of many that lie in it."""
    groups: dict[bytes, list[bytes]] = {}
    for path in paths:
        top = next((each for each in reversed(list(ancestors(path))) if each in ignored_folders), path)
        groups.setdefault(top, []).append(path)
    named = (each if len(each) <= _MOST_NAMED else [top + b"/"] for top, each in groups.items())
    return sorted(readable(path) for each in named for path in each)
