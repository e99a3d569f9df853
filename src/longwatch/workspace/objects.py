"""The private git directory that holds snapshots, and moving content in and out of it.

Trees name big files, but git has no object for them. Their content is kept, in chunks, only where it was
added on purpose, as a landing does with what it replaces.
"""

import fcntl
import hashlib
import os
import shutil
import time
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from longwatch.errors import Code, NotFound, Unavailable
from longwatch.workspace.chunks import Chunks, freshen, write_new
from longwatch.workspace.git import BIG, Git, locked, write_whole

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
EMPTY_BLOB = b"e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
Copy = Callable[[bytes, BinaryIO], None]
_BLOCK = 1 << 20
_SMALL = 100_000  # bytes as stored; a larger object is worth starting git for
_FEW = 10  # objects; so are more than these
_LAYOUT = {
    "info/attributes": b"* -text !eol !filter !ident !working-tree-encoding !diff !merge\n",
    "config": b"[core]\nrepositoryformatversion = 0\nprotectNTFS = false\ncompression = 1\n",
    "HEAD": b"ref: refs/heads/none\n",  # last: it marks the store as complete
}


class Store:
    """Objects for any number of folders, and an index for each."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.indexes = path / "indexes"
        self.lock = path / "lock"  # shared to add objects, exclusive to remove any
        self.git = Git(path, {"core.bigFileThreshold": str(BIG)}, GIT_DIR=path)
        self._chunks = Chunks(path / "big")
        if not (path / "HEAD").exists():
            with locked(self.lock):
                for name in ("objects", "refs", "info", "indexes"):
                    (path / name).mkdir(exist_ok=True)
                for name, content in _LAYOUT.items():
                    write_whole(path / name, content, durable=name != "HEAD")

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with TemporaryDirectory(dir=self.path) as folder:
            yield Path(folder)

    def add(self, content: BinaryIO, kind: bytes = b"blob") -> bytes:
        """Store an object durably and return its name. Git itself would open a path, and so follow links."""
        while (size := content.seek(0, os.SEEK_END)) > BIG and kind == b"blob":
            if stored := self._chunks.add(content, size):
                return stored
        content.seek(0)
        data = content.read(size)
        data = b"%s %d\0%s" % (kind, len(data), data)
        name = hashlib.sha1(data, usedforsecurity=False).hexdigest()
        if not self.freshen(name):
            write_new(self.path / "objects" / name[:2] / name[2:], zlib.compress(data, 1))
        return name.encode()

    def freshen(self, name: str) -> bool:
        """Have pruning take this object, and all that it names, for new. False if it is packed or gone."""
        return freshen(self.path / "objects" / name[:2] / name[2:])

    def big(self, blobs: Collection[bytes]) -> set[bytes]:
        """Those that can't be read as text. The first release stored big files as git objects."""
        if len(blobs) <= _FEW and all(self._read_loose(blob) is not None for blob in blobs):
            return set()
        asked = b"".join(blob + b"\n" for blob in blobs)
        answer = self.git.run("cat-file", "--batch-check=%(objectname) %(objectsize)", input=asked)
        sizes = (line.split() for line in answer.splitlines())
        return {blob for blob, size in sizes if not size.isdigit() or int(size) > BIG}

    @contextmanager
    def reader(self) -> Iterator[Copy]:
        """Gives a function that copies the named object into a file. Git starts only if it is needed."""
        with ExitStack() as stack:
            ask_git = cache(lambda: stack.enter_context(self._git_reader()))

            def copy(name: bytes, target: BinaryIO) -> None:
                if (content := self._read_loose(name)) is not None:
                    target.write(content)
                elif self._chunks.has(name):
                    self._chunks.copy(name, target)
                else:
                    ask_git()(name, target)

            yield copy

    def _read_loose(self, name: bytes) -> bytes | None:
        """None for an object that is packed, large or damaged."""
        path = b"%s/objects/%s/%s" % (bytes(self.path), name[:2], name[2:])
        with suppress(OSError, zlib.error), open(path, "rb") as file:
            inflating = zlib.decompressobj()
            data = inflating.decompress(file.read(_SMALL), _BLOCK)
            if inflating.eof:
                return data.partition(b"\0")[2]
        return None

    @contextmanager
    def _git_reader(self) -> Iterator[Copy]:
        with self.git.start("cat-file", "--batch") as process:
            requests, answers = process.stdin, process.stdout
            assert requests and answers

            def copy(name: bytes, target: BinaryIO) -> None:
                with suppress(BrokenPipeError):
                    os.write(requests.fileno(), name + b"\n")
                if len(header := answers.readline().split()) != 3:
                    message = "that snapshot is not kept here; use the machine that took it"
                    raise NotFound(Code.NO_SNAPSHOT, message)
                left = int(header[2])
                while left and (block := answers.read(min(left, _BLOCK))):
                    left -= target.write(block)
                if answers.read(1) != b"\n":
                    raise Unavailable(
                        Code.GIT_FAILED, "a snapshot in {} is damaged; restore it from a backup", self.path
                    )

            yield copy

    def era(self) -> tuple[Path, int]:
        """Names this store until its next pruning, before which no object leaves it."""
        files = (self.path / name for name in ("packed-refs", "HEAD"))
        return self.path, next((file.stat().st_ctime_ns for file in files if file.exists()), 0)

    def size(self) -> int:
        files = (file for name in ("objects", "big") for file in self.path.glob(f"{name}/*/*"))
        return sum(file.stat().st_size for file in files if file.is_file())

    def prune(self, keep: Collection[str], indexed: Iterable[str], grace: int) -> None:
        """Remove what no snapshot needs, once it is `grace` seconds old. The caller holds the lock alone.

        The `indexed` snapshots stay too, but the big files that only they name are in their folders.
        """
        before, expiry = time.time() - grace, f"{grace}.seconds.ago"
        self._clear_drafts()
        for folder in self.path.glob("tmp*"):  # scratch folders of processes that died
            with suppress(OSError):
                if folder.stat().st_mtime < before:
                    shutil.rmtree(folder)
        asked = "".join(f"{name}\n" for name in sorted({*keep, *indexed})).encode()
        found = self.git.text("cat-file", "--batch-check=%(objectname)", input=asked).splitlines()
        refs = (f"{name} refs/keep/{name}\n" for name in found if "missing" not in name)
        write_whole(self.path / "packed-refs", "".join(refs).encode())
        # First what takes no room, since the disk may be full.
        kept = "".join(f"{name}\n" for name in found if name in keep).encode()
        absent = self.git.text("rev-list", "--objects", "--quiet", "--missing=print", "--stdin", input=kept)
        self._chunks.prune(set(absent.replace("?", "").split()), before)
        self.git.run("prune", f"--expire={expiry}")
        # `git repack` does this too, but not where a tree names an object that it lacks.
        packs, flags = self.path / "objects/pack", ("--all", "--missing=allow-any", "--delta-base-offset")
        packs.mkdir(exist_ok=True)
        try:
            limits = ("--non-empty", "--window-memory=64m", f"--unpack-unreachable={expiry}")
            new = self.git.text("pack-objects", "-q", *flags, *limits, packs / "pack").split()
        finally:
            self._clear_drafts()
        for file in sorted(packs.glob("pack-*")):  # an index goes before its pack
            if file.stem.removeprefix("pack-") not in new:
                file.unlink()
        self.git.run("prune", f"--expire={expiry}")

    def clear_drafts_if_idle(self) -> None:
        """Git leaves its half-written files when it fails, as it does on a full disk."""
        with suppress(OSError), self.lock.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._clear_drafts()

    def _clear_drafts(self) -> None:
        for folder in self.path.glob("objects/tmp_*"):
            shutil.rmtree(folder, ignore_errors=True)
        for file in self.path.glob("objects/*/tmp_*"):
            file.unlink()
