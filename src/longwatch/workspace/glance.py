"""Following a small folder from one snapshot to the next without git, whose start costs more than the look.

It only ever saves time. Whatever is large, odd or much changed, it leaves to the index.
"""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from longwatch.workspace.folders import Folder, folders_above, settled_before
from longwatch.workspace.git import BIG
from longwatch.workspace.ignoring import Ignoring, tracked_files
from longwatch.workspace.objects import Store
from longwatch.workspace.trees import NONE, File, Trees

MOST_FILES = 1000
_MOST_CHANGED = 20  # git stores more than that with fewer waits for the disk
# Another repository's `.git` in any spelling, and `.gitmodules`, which git refuses to store if it is a link.
_ODD = re.compile(
    rb"(?i)(?:^|/)\.git(?:modules|[. ]*)(?:/|$)|\xe2[\x80\x81][\x8c-\x8f\xaa-\xaf]|\xef\xbb\xbf"
)

_Stamp = tuple[int, int, int]  # a file's inode, size and change time


class _LeftToGit(Exception):
    pass


class Glance:
    """At one folder, under rules that are kept. The caller holds the locks of the store and of the index."""

    def __init__(self, store: Store, folder: Path, rules: bytes) -> None:
        self._store, self._folder, self._ignoring = store, folder, Ignoring(store, folder, rules)
        self._tree: str | None = None
        self._files: dict[bytes, File] | None = None  # those of that tree, once they have been read
        self._known: dict[bytes, tuple[_Stamp, File]] = {}

    def start_from(self, tree: str | None) -> None:
        self._tree, self._files = tree, None

    def tree(self) -> str | None:
        """None if git must look."""
        if self._tree and self._store.freshen(self._tree):
            with suppress(_LeftToGit, OSError):
                return self._follow(self._tree)
        return None

    def left_out(self) -> list[bytes] | None:
        """The outermost paths that are ignored now. None if git must look."""
        with suppress(_LeftToGit, OSError):
            return self._walk()[1] if self._tree else None
        return None

    def _follow(self, tree: str) -> str:
        trees, settled = Trees(self._store), settled_before()
        before = self._files or trees.files(tree)
        found, _ = self._walk()
        stamps = {path: (each.st_ino, each.st_size, each.st_ctime_ns) for path, each in found.items()}
        unread = [path for path in found if self._known.get(path) != (stamps[path], before.get(path))]
        if sum(found[path].st_size for path in unread) > BIG:
            raise _LeftToGit
        edits = dict.fromkeys(before.keys() - found.keys(), NONE)
        with Folder(self._folder) as folder:
            for path in unread:
                if (file := File.of(folder.read(path))) != before.get(path, NONE):
                    file = edits[path] = File.of(folder.read(path, self._store.add))
                if len(edits) > _MOST_CHANGED:
                    raise _LeftToGit
                if found[path].st_ctime_ns < settled:
                    self._known[path] = stamps[path], file
        self._tree = trees.write(edits, tree) if edits else tree
        self._files = {path: file for path, file in (before | edits).items() if file != NONE}
        return self._tree

    def _walk(self) -> tuple[dict[bytes, os.stat_result], list[bytes]]:
        """The files that are not ignored, and the outermost paths that are."""
        tracked = tracked_files(self._folder)
        seen = tracked | {folder + b"/" for folder in folders_above(tracked)}
        found, left_out, level = dict[bytes, os.stat_result](), list[bytes](), [b""]
        while level:
            entries = dict(entry for folder in level for entry in self._listing(folder))
            if len(found) + len(left_out) + len(entries) > 2 * MOST_FILES:
                raise _LeftToGit
            if any(map(_ODD.search, entries)):
                raise _LeftToGit
            left_out += (ignored := self._ignoring.ignored(entries.keys() - seen))
            kept = {path: each for path, each in entries.items() if path not in ignored}
            level = [path for path in kept if path.endswith(b"/")]
            found |= {path: each for path, each in kept.items() if not path.endswith(b"/")}
        return found, left_out

    def _listing(self, folder: bytes) -> Iterator[tuple[bytes, os.stat_result]]:
        with os.scandir(bytes(self._folder) + b"/" + folder) as entries:
            for entry in entries:
                mode = (status := entry.stat(follow_symlinks=False)).st_mode
                if entry.name == b".git" and not folder:
                    continue
                if stat.S_ISDIR(mode):
                    yield folder + entry.name + b"/", status
                elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                    yield folder + entry.name, status
