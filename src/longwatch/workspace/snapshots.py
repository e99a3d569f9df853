"""Snapshots of a folder, what agents changed between them, and undoing that."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from longwatch.errors import Conflict
from longwatch.home import Home
from longwatch.workspace.git import join, listed, locked, readable, split, write_whole
from longwatch.workspace.index import Index, sweep_indexes
from longwatch.workspace.journal import Landed
from longwatch.workspace.landing import Landings, sweep_landings
from longwatch.workspace.objects import EMPTY_TREE, Store
from longwatch.workspace.trees import NONE, Change, Edit, Span, Trees


class FileChange(Struct, frozen=True):
    path: str
    status: Literal["added", "modified", "deleted"]


class Snapshots:
    """All folders of a home share one store, so spans from any of them can be read together."""

    def __init__(self, home: Home, folder: Path) -> None:
        self.folder = folder.resolve()
        self._store = Store(home.snapshots)
        self._git = self._store.git
        self.trees = Trees(self._store)
        self.landings = Landings(self._store, self.folder)

    def take(self) -> str:
        self.landings.settle()
        return Index(self._store, self.folder).tree()

    def as_of(self, span: Span, moment: float) -> str:
        """The span's end, which is the folder as it is now, less what was written after `moment`."""
        files = {path: new for path, _, new in self.trees.compare(EMPTY_TREE, span[1])}
        for path, old, new in self.trees.compare(*span):
            if new != NONE and (self.folder / os.fsdecode(path)).lstat().st_ctime > moment:
                files[path] = old
        return self.trees.write(files)

    def changes(self, spans: Sequence[Span]) -> list[FileChange]:
        """The net effect of the spans, without whatever was edited between them."""
        return [
            FileChange(readable(path), "added" if old == NONE else "deleted" if new == NONE else "modified")
            for path, (old, new) in sorted(self._net(spans).items())
        ]

    def diff(self, spans: Sequence[Span], limit: int | None = None) -> str:
        """`changes` as a patch: whole and byte-exact, or for showing, cut after `limit` bytes."""
        net = self._net(spans)
        trees = [self.trees.write({path: edit[side] for path, edit in net.items()}) for side in (0, 1)]
        patch = self._git.run("diff-tree", "--patch", "--find-renames", *trees)
        if limit is not None and len(patch) > limit:
            patch = patch[:limit] + f"\n[… {len(patch) - limit:,} more bytes left out …]\n".encode()
        return patch.decode(errors="replace" if limit else "surrogateescape")

    def land(self, spans: Sequence[Span], key: str | None = None) -> Landed:
        """Merge changes that were made elsewhere into the folder, and leave files in conflict alone."""
        return self.landings.land(self.trees.change(spans), whole=False, key=key)

    def revert(self, spans: Sequence[Span], key: str | None = None) -> Span:
        """Take the spans' changes out of the folder and keep all others. Revert the result to redo them."""
        change = self.trees.change([(after, before) for before, after in reversed(spans)])
        for path in self._only_unignored(change):
            del change.edits[path]
        landed = self.landings.land(change, whole=True, key=key)
        if landed.conflicts:
            raise Conflict(
                "undo_conflict",
                f"nothing was undone, because later edits are in the way in {listed(landed.conflicts)}; "
                "set those edits aside and try again",
            )
        return landed.before, landed.after

    def _only_unignored(self, undo: Change) -> list[bytes]:
        """The owner's files that looked new, between two whole snapshots, because an ignore rule had gone."""
        rules = {
            path: own[-1][1] for path, own in undo.edits.items() if os.path.basename(path) == b".gitignore"
        }
        doomed = {path for path, own in undo.edits.items() if own[-1][1] == NONE}
        if not rules or not (doomed := doomed - rules.keys() - undo.details.keys()):
            return []
        with self._store.scratch() as scratch, self.trees.staged(rules) as git:
            git = git.using(scratch, GIT_WORK_TREE=scratch)
            git.run("checkout-index", "--all")
            asked = join(b"./" + path for path in doomed)
            ignored = git.attempt("check-ignore", "--no-index", "-z", "--stdin", input=asked, ok=(0, 1))
        return [path[2:] for path in split(ignored.stdout)]

    def prune(self, keep: Iterable[str], *, grace: int = 86400) -> None:
        """Free the space of snapshots older than `grace` seconds. `keep` speaks for the whole home."""
        with locked(self._store.lock):
            needed = {*keep, *sweep_indexes(self._store), *sweep_landings(self._store)}
            trees = "".join(f"{tree}\n" for tree in sorted(needed))
            found = self._git.text("cat-file", "--batch-check=%(objectname)", input=trees.encode())
            refs = (f"{tree} refs/keep/{tree}\n" for tree in found.splitlines() if "missing" not in tree)
            write_whole(self._store.path / "packed-refs", "".join(refs).encode())
            expiry = f"{grace}.seconds.ago"
            self._git.run("repack", "-Adqn", "--no-write-bitmap-index", f"--unpack-unreachable={expiry}")
            self._git.run("prune", f"--expire={expiry}")

    def _net(self, spans: Sequence[Span]) -> dict[bytes, Edit]:
        net = {}
        for path, ((first, last), *later) in self.trees.edits(spans).items():
            for old, new in later:
                last = self.trees.merge(old, last, new) or new
            if first != last:
                net[path] = first, last
        return net
