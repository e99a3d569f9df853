"""Two trees side by side: the files that differ, with their counts, and one file's patch at a time."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Literal, NamedTuple

from msgspec import Struct

from longwatch.workspace.git import BIG, Git, readable
from longwatch.workspace.staging import SUBMODULE

_RAW = re.compile(rb":(\d+) (\d+) (\w+) (\w+) (?:R\d+\0([^\0]+)|[A-Z])\0([^\0]+)\0")
_COUNTS = re.compile(rb"([\d-]+)\t([\d-]+)\t(?:\0[^\0]+\0)?[^\0]+\0")
_KINDS = {b"120000": "link", SUBMODULE: "submodule", b"100755": "program", b"100644": "plain"}


class Side(NamedTuple):
    path: bytes
    mode: bytes
    blob: bytes


class Compared(Struct, frozen=True):
    """One file. It has no counts if it is binary or too large to compare by lines."""

    old: Side | None
    new: Side | None
    path: str
    added: int | None
    removed: int | None

    @property
    def status(self) -> Literal["added", "deleted", "renamed", "modified"]:
        if not (self.old and self.new):
            return "added" if self.new else "deleted"
        return "modified" if self.old.path == self.new.path else "renamed"

    @property
    def kind(self) -> str | None:
        """What it has become, if that is news: "link", "submodule", "program" or "plain"."""
        was, now = self.old.mode if self.old else b"100644", self.new.mode if self.new else None
        return _KINDS.get(now) if now and (now != was or not now.startswith(b"100")) else None

    @property
    def old_path(self) -> str | None:
        return readable(self.old.path) if self.old else None

    @property
    def version(self) -> str:
        """Changes when either side's content does."""
        return "-".join(side.blob[:10].decode() for side in (self.old, self.new) if side)


class Comparison:
    """Two that compare the same trees of one repository are equal."""

    def __init__(self, git: Git, before: str, after: str) -> None:
        self._git = git.using(settings={"core.bigFileThreshold": str(BIG)})
        self.before, self.after = before, after
        self._key = git.folder, before, after

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Comparison) and self._key == other._key

    def files(self) -> list[Compared]:
        flags = ("-r", "-z", "--raw", "--numstat", "--find-renames")
        listing, raw, at = self._git.run("diff-tree", *flags, self.before, self.after), [], 0
        while record := _RAW.match(listing, at):
            raw.append(record.groups())
            at = record.end()
        files = []
        for (old_mode, new_mode, old, new, was, path), counts in zip(
            raw, _COUNTS.findall(listing, at), strict=True
        ):
            added, removed = (None if count == b"-" else int(count) for count in counts)
            sides = (Side(was or path, old_mode, old), Side(path, new_mode, new))
            first, last = (side if int(side.mode) else None for side in sides)
            files.append(Compared(first, last, readable(path), added, removed))
        return files

    def patch(self, limit: int | None = None) -> str:
        """Whole and byte-exact, or for showing, cut after `limit` bytes. The rest is only counted."""
        with self._git.start("diff-tree", "--patch", "--find-renames", self.before, self.after) as process:
            assert process.stdout
            text, rest = process.stdout.read(-1 if limit is None else limit), 0
            while block := process.stdout.read(1 << 20):
                rest += len(block)
            self._git.finish(process)
        if rest:
            text += f"\n[… {rest:,} more bytes left out …]\n".encode()
        return text.decode(errors="replace" if limit else "surrogateescape")

    @contextmanager
    def patch_of(self, file: Compared) -> Iterator[IO[bytes]]:
        """The caller may stop reading at any line."""
        paths = {side.path for side in (file.old, file.new) if side}
        only = [b":(literal)" + path for path in paths]
        if all(side.mode != SUBMODULE for side in (file.old, file.new) if side):
            # A name also stands for a folder of that name, which the other side may have.
            only += [b":(exclude,literal)%s/" % path for path in paths]
        with self._started("diff-tree", "-p", "--find-renames", self.before, self.after, "--", *only) as rows:
            yield rows

    def beginning(self, side: Side, size: int) -> bytes:
        with self._started("cat-file", "blob", side.blob) as content:
            return content.read(size)

    @contextmanager
    def _started(self, *args: str | bytes) -> Iterator[IO[bytes]]:
        with self._git.start(*args) as process:
            assert process.stdout
            try:
                yield process.stdout
            finally:
                process.kill()
