"""Snapshots of the owner's folder by the owner's ignore rules, which are read again only when they change."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from longwatch.errors import NotFound
from longwatch.home import Home
from longwatch.workspace.git import locked, write_whole
from longwatch.workspace.ignoring import MARKERS, outer_rules
from longwatch.workspace.objects import Store
from longwatch.workspace.snapshots import Snapshots
from longwatch.workspace.trees import Span


class _Look(Struct, frozen=True):
    outer: bytes  # the rules from outside the folder
    rules: bytes
    tree: str


class Watcher:
    """`file` keeps the last look. `spans` gives what agents have landed, whose ignore files don't count.

    `extra` are rules that have the last word.
    """

    def __init__(
        self,
        home: Home,
        folder: Path,
        file: Path,
        spans: Callable[[], Sequence[Span]] = list,
        extra: bytes = b"",
    ) -> None:
        self._home, self._folder, self._file, self._spans = home, folder, file, spans
        self._extra = extra

    @property
    def rules(self) -> bytes:
        """As of the last look."""
        last = self._last()
        return (last if last and last.rules.endswith(self._extra) else self._look()).rules

    def take(self) -> str:
        return self._look().tree

    def _look(self) -> _Look:
        with locked(self._file.with_suffix(".guard")):
            last, outer = self._last(), outer_rules(Store(self._home.snapshots), self._folder) + self._extra
            look = last and last.outer == outer and self._again(last)
            if not look:
                rules = Snapshots(self._home, self._folder).owners_rules(self._spans()) + self._extra
                look = _Look(outer, rules, Snapshots(self._home, self._folder, rules).take())
            if look != last:
                write_whole(self._file, msgspec.msgpack.encode(look), durable=False)
            return look

    def _again(self, last: _Look) -> _Look | None:
        """None if the rules may have changed."""
        snapshots = Snapshots(self._home, self._folder, last.rules)
        if (tree := snapshots.take()) == last.tree:
            return last
        with suppress(NotFound):
            changed = {os.path.basename(path) for path, *_ in snapshots.trees.compare(last.tree, tree)}
            if changed.isdisjoint((b".gitignore", *MARKERS)):
                return _Look(last.outer, last.rules, tree)
        return None

    def _last(self) -> _Look | None:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.msgpack.decode(self._file.read_bytes(), type=_Look)
        return None
