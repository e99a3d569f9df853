"""Big files, kept in pieces beside the store's git objects, so that a small change to one costs little.

They go by git's name for their content, and git never reads them. Versions share every piece that is the same
at the same offset, which suits files that are appended to or changed in place.
"""

import hashlib
import os
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import BinaryIO

_PIECE = 2**20


class Chunks:
    def __init__(self, folder: Path) -> None:
        self._lists, self._pieces = folder / "lists", folder / "pieces"

    def has(self, name: bytes) -> bool:
        return (self._lists / name.decode()).exists()

    def add(self, content: BinaryIO, size: int) -> bytes | None:
        """Gives its name, or None if it has shrunk since its size was taken."""
        content.seek(0)
        whole, pieces = hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False), []
        while size:
            if not (piece := content.read(min(size, _PIECE))):
                return None
            size -= len(piece)
            whole.update(piece)
            pieces.append(hashlib.sha256(piece).hexdigest())
            if not freshen(file := self._pieces / pieces[-1]):
                write_new(file, piece)
        if not freshen(file := self._lists / whole.hexdigest()):
            write_new(file, "\n".join(pieces).encode())
        return whole.hexdigest().encode()

    def copy(self, name: bytes, target: BinaryIO) -> None:
        for piece in (self._lists / name.decode()).read_text().split():
            target.write((self._pieces / piece).read_bytes())

    def prune(self, keep: Container[str], before: float) -> None:
        """Remove files that are not kept and were last added before that time. Nobody may be adding any."""
        needed: set[str] = set()
        for file in self._lists.glob("*"):
            if file.name in keep or (file.stat().st_mtime > before and not file.name.startswith("tmp")):
                needed.update(file.read_text().split())
            else:
                file.unlink()
        for file in self._pieces.glob("*"):
            if file.name not in needed:
                file.unlink()


def freshen(file: Path) -> bool:
    """Whether it exists. Pruning spares what is new."""
    with suppress(FileNotFoundError):
        os.utime(file)
        return True
    return False


def write_new(file: Path, data: bytes) -> None:
    """Whole and durably, though others may be writing the same file."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=file.parent, prefix="tmp_obj_", delete=False) as draft:
        try:
            draft.write(data)
            draft.flush()
            os.fsync(draft.fileno())
            os.replace(draft.name, file)
        finally:
            Path(draft.name).unlink(missing_ok=True)
