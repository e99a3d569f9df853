"""Snapshots of a folder, what agents changed between them, and undoing that."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

from msgspec import Struct

from longwatch.errors import Conflict, NotFound
from longwatch.home import Home
from longwatch.workspace.git import Git, join, listed, locked, readable, write_whole
from longwatch.workspace.index import EMPTY_TREE, Index, Store
from longwatch.workspace.staging import ABSENT, RAW_CHANGE

Span = tuple[str, str]  # the snapshots before and after one stretch of an agent's work


class FileChange(Struct, frozen=True):
    path: str
    status: Literal["added", "modified", "deleted"]


class _File(NamedTuple):
    mode: bytes
    blob: bytes


_NONE = _File(ABSENT, b"0" * 40)
_Edit = tuple[_File, _File]


class Snapshots:
    """All folders of a home share one store, so spans from any of them can be read together."""

    def __init__(self, home: Home, folder: Path) -> None:
        self.folder = folder.resolve()
        self._store = Store(home.snapshots)
        self._git = self._store.git

    def take(self) -> str:
        return Index(self._store, self.folder).tree()

    def as_of(self, span: Span, moment: float) -> str:
        """The span's end, which is the folder as it is now, less what was written after `moment`."""
        files = {path: new for path, _, new in self._compare(EMPTY_TREE, span[1])}
        for path, old, new in self._compare(*span):
            if new != _NONE and self._path(path).lstat().st_ctime > moment:
                files[path] = old
        with self._staged(files) as git:
            return git.text("write-tree")

    def changes(self, spans: Sequence[Span]) -> list[FileChange]:
        """The net effect of the spans, without whatever was edited between them."""
        return [
            FileChange(readable(path), "added" if old == _NONE else "deleted" if new == _NONE else "modified")
            for path, (old, new) in sorted(self._net(spans).items())
        ]

    def diff(self, spans: Sequence[Span], limit: int | None = None) -> str:
        """`changes` as a patch: whole and byte-exact, or for showing, cut after `limit` bytes."""
        net, trees = self._net(spans), []
        for side in (0, 1):
            with self._staged({path: edit[side] for path, edit in net.items()}) as git:
                trees.append(git.text("write-tree"))
        patch = self._git.run("diff-tree", "--patch", "--find-renames", *trees)
        if limit is not None and len(patch) > limit:
            patch = patch[:limit] + f"\n[… {len(patch) - limit:,} more bytes left out …]\n".encode()
        return patch.decode(errors="replace" if limit else "surrogateescape")

    def revert(self, spans: Sequence[Span]) -> Span:
        """Take the spans' changes out of the folder and keep all others. Revert the result to redo them."""
        with locked(self._store.path / "revert.guard"):
            before = self.take()
            present = {path: new for path, _, new in self._compare(EMPTY_TREE, before)}
            wanted, conflicts = {}, set()
            for path, edits in self._edits(spans).items():
                now = present.get(path, _NONE)
                file = self._rewind(now, edits)
                if file is None:
                    conflicts.add(path)
                elif file != now:
                    wanted[path] = file
            doomed = {self._path(path) for path, file in wanted.items() if file == _NONE}
            for path in wanted.keys() - present.keys():
                if self._holds(path, wanted[path]):
                    del wanted[path]
                elif self._obstructed(self._path(path), doomed):
                    conflicts.add(path)
            if conflicts:
                raise Conflict(
                    "undo_conflict",
                    f"nothing was undone, because later edits are in the way in {listed(conflicts)}; "
                    "set those edits aside and try again",
                )
            if rules := {path: wanted.pop(path) for path in list(wanted) if path.endswith(b".gitignore")}:
                # A file that only looked new, because its ignore rule was removed, is the owner's.
                self._write(rules)
                for path, _, new in self._compare(before, self.take()):
                    if new == _NONE == wanted.get(path):
                        del wanted[path]
            self._write(wanted)
            return before, self.take()

    def prune(self, keep: Iterable[str], *, grace: int = 86400) -> None:
        """Free the space of snapshots older than `grace` seconds. `keep` speaks for the whole home."""
        with locked(self._store.lock):
            trees = "".join(f"{tree}\n" for tree in sorted({*keep, *self._store.sweep()}))
            found = self._git.text("cat-file", "--batch-check=%(objectname)", input=trees.encode())
            refs = (f"{tree} refs/keep/{tree}\n" for tree in found.splitlines() if "missing" not in tree)
            write_whole(self._store.path / "packed-refs", "".join(refs).encode())
            expiry = f"{grace}.seconds.ago"
            self._git.run("repack", "-Adqn", "--no-write-bitmap-index", f"--unpack-unreachable={expiry}")
            self._git.run("prune", f"--expire={expiry}")

    def _compare(self, before: str, after: str) -> Iterator[tuple[bytes, _File, _File]]:
        result = self._git.attempt("diff-tree", "-r", "-z", "--end-of-options", before, after)
        if result.returncode:
            raise NotFound("no_snapshot", "that snapshot is not kept here; use the machine that took it")
        for old_mode, new_mode, old, new, path in RAW_CHANGE.findall(result.stdout):
            yield path, _File(old_mode, old), _File(new_mode, new)

    def _edits(self, spans: Sequence[Span]) -> dict[bytes, list[_Edit]]:
        """Each file's edits in order. Those with nobody else's in between count as one."""
        joined: list[Span] = []
        for before, after in spans:
            joined.append((joined.pop()[0] if joined and joined[-1][1] == before else before, after))
        edits: dict[bytes, list[_Edit]] = {}
        for before, after in joined:
            for path, old, new in self._compare(before, after) if before != after else ():
                own = edits.setdefault(path, [])
                own.append((own.pop()[0] if own and own[-1][1] == old else old, new))
        return edits

    def _net(self, spans: Sequence[Span]) -> dict[bytes, _Edit]:
        net = {}
        for path, ((first, last), *later) in self._edits(spans).items():
            for old, new in later:
                last = self._merge(old, last, new) or new
            if first != last:
                net[path] = first, last
        return net

    def _rewind(self, file: _File, edits: list[_Edit]) -> _File | None:
        if file == edits[0][0]:
            return file
        for old, new in reversed(edits):
            if (merged := self._merge(new, file, old)) is None:
                return None
            file = merged
        return file

    def _merge(self, base: _File, ours: _File, theirs: _File) -> _File | None:
        """`ours` with the change from `base` to `theirs`, or None if they conflict."""
        if ours in (base, theirs):
            return theirs
        if base == theirs:
            return ours
        if not all(stat.S_ISREG(int(file.mode, 8)) for file in (base, ours, theirs)):
            return None
        mode = theirs.mode if ours.mode == base.mode else ours.mode
        if base.blob in (ours.blob, theirs.blob):
            return _File(mode, theirs.blob if ours.blob == base.blob else ours.blob)
        with TemporaryDirectory(dir=self._store.path) as scratch:
            copies = [Path(scratch, name) for name in ("ours", "base", "theirs")]
            for copy, file in zip(copies, (ours, base, theirs), strict=True):
                copy.write_bytes(self._git.run("cat-file", "blob", file.blob))
            if self._git.attempt("merge-file", *copies).returncode:
                return None
            return _File(mode, self._git.run("hash-object", "-w", "--no-filters", copies[0]).strip())

    def _path(self, path: bytes) -> Path:
        return self.folder / os.fsdecode(path)

    def _holds(self, path: bytes, file: _File) -> bool:
        target = self._path(path)
        return target.is_file() and self._git.run("hash-object", "--no-filters", target).strip() == file.blob

    def _obstructed(self, target: Path, doomed: set[Path]) -> bool:
        """Whether making a new file here would destroy anything that is to stay, ignored files included."""
        for step in reversed(target.relative_to(self.folder).parents[:-1]):
            if _is_leaf(self.folder / step):
                return self.folder / step not in doomed
        return _is_leaf(target) or any(_is_leaf(each) and each not in doomed for each in target.rglob("*"))

    def _write(self, files: Mapping[bytes, _File]) -> None:
        permissions = {}
        for path, file in files.items():
            target = self._path(path)
            if file == _NONE:
                target.unlink(missing_ok=True)
                with suppress(OSError):  # the first folder that is not empty ends this
                    for parent in target.relative_to(self.folder).parents[:-1]:
                        (self.folder / parent).rmdir()
            elif stat.S_ISREG(int(file.mode, 8)) and target.is_file() and target.resolve() == target:
                kept = target.stat().st_mode & 0o666
                permissions[target] = kept | (kept >> 2 & int(file.mode, 8) & 0o111)
        with self._staged(files) as git:
            git.using(self.folder, GIT_WORK_TREE=self.folder).run("checkout-index", "--all", "--force")
        for target, mode in permissions.items():  # git would leave a private file readable by all
            target.chmod(mode)

    @contextmanager
    def _staged(self, files: Mapping[bytes, _File]) -> Iterator[Git]:
        with TemporaryDirectory(dir=self._store.path) as scratch:
            git = self._git.using(GIT_INDEX_FILE=Path(scratch, "index"))
            entries = (b"%s %s\t%s" % (*file, path) for path, file in files.items() if file != _NONE)
            git.run("update-index", "-z", "--index-info", input=join(entries))
            yield git


def _is_leaf(path: Path) -> bool:
    return path.is_symlink() or (path.exists() and not path.is_dir())
