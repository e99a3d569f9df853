"""The private git directory that holds snapshots, and moving content in and out of it."""

import hashlib
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import BinaryIO

from longwatch.errors import Code, NotFound, Unavailable
from longwatch.workspace.git import Git, locked, write_whole

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
_BLOCK = 1 << 20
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
        self.git = Git(path, GIT_DIR=path)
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
        content.seek(0)
        data = content.read()
        data = b"%s %d\0%s" % (kind, len(data), data)
        name = hashlib.sha1(data, usedforsecurity=False).hexdigest()
        file = self.path / "objects" / name[:2] / name[2:]
        try:
            os.utime(file)  # pruning spares what is new
        except FileNotFoundError:
            self._write(file, zlib.compress(data, 1))
        return name.encode()

    def _write(self, file: Path, data: bytes) -> None:
        file.parent.mkdir(exist_ok=True)
        with NamedTemporaryFile(dir=file.parent, prefix="tmp_obj_", delete=False) as draft:
            try:
                draft.write(data)
                draft.flush()
                os.fsync(draft.fileno())
                os.replace(draft.name, file)
            finally:
                Path(draft.name).unlink(missing_ok=True)

    @contextmanager
    def reader(self) -> Iterator[Callable[[bytes, BinaryIO], None]]:
        """Gives a function that copies the named object into a file."""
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
