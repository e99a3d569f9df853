"""Snapshots of a folder, what agents changed between them, and undoing that."""

import io
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from longwatch.errors import Code, Conflict
from longwatch.home import Home
from longwatch.workspace.comparisons import Comparison
from longwatch.workspace.folders import Folder
from longwatch.workspace.git import listed, locked, readable
from longwatch.workspace.ignoring import MARKERS, Ignoring, outer_rules, read_rules
from longwatch.workspace.index import Index, sweep_indexes
from longwatch.workspace.landing import Landings, sweep_landings
from longwatch.workspace.objects import Store
from longwatch.workspace.trees import EXECUTABLE, NONE, PLAIN, Change, Edit, File, Span, Trees


class FileChange(Struct, frozen=True):
    path: str
    status: Literal["added", "modified", "deleted"]


def file_changes(edits: Mapping[bytes, Edit]) -> list[FileChange]:
    return [
        FileChange(readable(path), "added" if old == NONE else "deleted" if new == NONE else "modified")
        for path, (old, new) in sorted(edits.items())
    ]


class Snapshots:
    """All folders of a home share one store, so spans from any of them can be read together.

    With `rules`, from `owners_rules`, what they leave out no longer depends on the folder's ignore files.
    """

    def __init__(self, home: Home, folder: Path, rules: bytes | None = None) -> None:
        self.folder = folder.resolve()
        self._rules = rules
        self._store = Store(home.snapshots)
        self._git = self._store.git
        self.trees = Trees(self._store)
        self.landings = Landings(self._store, self.folder)

    def take(self) -> str:
        self.landings.settle()
        return Index(self._store, self.folder, self._rules).tree()

    def owners_rules(self, spans: Sequence[Span] = ()) -> bytes:
        """What is ignored here, had the agents' spans never touched an ignore file."""
        undo = self.trees.edits([(after, before) for before, after in reversed(spans)])
        # A marker that an agent added counts as an empty ignore file.
        instead = {p: b"" for p, own in undo.items() if os.path.basename(p) in MARKERS and own[-1][1] == NONE}
        with (
            locked(self._store.lock, shared=True),
            Folder(self.folder) as folder,
            self._store.reader() as copy,
        ):
            for path in filter(_is_ignore_file, undo):
                file = self.trees.replay(File.of(folder.read(path, self._store.add)), undo[path])
                file, content = file or undo[path][-1][1], io.BytesIO()
                if file.mode in (PLAIN, EXECUTABLE):
                    copy(file.blob, content)
                instead[path] = content.getvalue()
        return read_rules(self._store, self.folder, instead)

    def ignoring(self, rules: bytes | None = None) -> Ignoring:
        """By these rules, or else by those of the snapshots."""
        return Ignoring(self._store, self.folder, rules or self._rules or self.owners_rules())

    def ignored_roots(self) -> list[bytes]:
        """The outermost ignored files and folders. Call it after `take`, whose index makes it quick."""
        return self.ignoring().roots(Index(self._store, self.folder, self._rules).left_out())

    def changes(self, spans: Sequence[Span]) -> list[FileChange]:
        """The net effect of the spans, without whatever was edited between them."""
        return file_changes(self.net(spans))

    def diff(self, spans: Sequence[Span], limit: int | None = None) -> str:
        """`changes` as a patch: whole and byte-exact, or for showing, cut after `limit` bytes."""
        return self.comparison(spans).patch(limit)

    def comparison(self, spans: Sequence[Span]) -> Comparison:
        return self.between(*self.trees.for_showing(self.net(spans)))

    def between(self, before: str, after: str) -> Comparison:
        return Comparison(self._git, before, after)

    def revert(self, spans: Sequence[Span], key: str | None = None) -> Span:
        """Take the spans' changes out of the folder and keep all others. Revert the result to redo them."""
        change = self.trees.change([(after, before) for before, after in reversed(spans)])
        for path in self._only_unignored(spans, change):
            del change.edits[path]
        landed = self.landings.land(change, whole=True, key=key)
        if landed.conflicts:
            message = (
                "nothing was undone, because later edits are in the way in {}; "
                "set those edits aside and try again"
            )
            raise Conflict(Code.UNDO_CONFLICT, message, listed(landed.conflicts))
        return landed.before, landed.after

    def _only_unignored(self, spans: Sequence[Span], undo: Change) -> set[bytes]:
        """The owner's files that looked new, between two whole snapshots, because an ignore rule had gone."""
        rules = set(filter(_is_ignore_file, undo.edits))
        doomed = (
            {path for path, own in undo.edits.items() if own[-1][1] == NONE} - rules - undo.details.keys()
        )
        return self.ignoring(self.owners_rules(spans)).ignored(doomed) if rules and doomed else set()

    def prune(self, keep: Iterable[str], *, grace: int = 86400) -> None:
        """Free the space of snapshots older than `grace` seconds. `keep` speaks for the whole home."""
        with locked(self._store.lock):
            self._store.prune({*keep, *sweep_landings(self._store)}, sweep_indexes(self._store), grace)

    def after(self, start: str, spans: Sequence[Span]) -> str:
        """The snapshot `start` with what the spans changed, and nobody else's edits."""
        self.trees.files(start)  # all of it must still be kept
        return self.trees.write({path: new for path, (_, new) in self.net(spans).items()}, start)

    def net(self, spans: Sequence[Span]) -> dict[bytes, Edit]:
        """Each file that the spans changed, as it was before them and as they alone would leave it."""
        net = {}
        for path, ((first, last), *later) in self.trees.edits(spans).items():
            for old, new in later:
                last = self.trees.merge(old, last, new) or new
            if first != last:
                net[path] = first, last
        # An earlier snapshot may hold a file that git is told to ignore from outside the folder.
        left = [
            p
            for p, (_, last) in net.items()
            if last == NONE and os.path.lexists(self.folder / os.fsdecode(p))
        ]
        for path in (
            self.ignoring(outer_rules(self._store, self.folder) + b"\n").ignored(left) if left else ()
        ):
            del net[path]
        return net


def _is_ignore_file(path: bytes) -> bool:
    return os.path.basename(path) == b".gitignore"
