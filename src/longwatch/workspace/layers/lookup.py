"""Reading a few paths of a snapshot, at a cost that does not grow with the project."""

import io
import re
from collections.abc import Iterable, Iterator
from functools import cache

from longwatch.workspace.objects import Store
from longwatch.workspace.trees import File

_TREE = b"40000"
_ENTRY = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)  # of a tree object


def files_at(store: Store, tree: str, paths: Iterable[bytes]) -> dict[bytes, File]:
    """The files at these paths, inside them, or in the place of a folder that leads to one."""
    found: dict[bytes, File] = {}
    if not (wanted := set(paths)):
        return found
    with store.reader() as copy:

        @cache
        def listing(name: bytes) -> dict[bytes, File]:
            copy(name, content := io.BytesIO())
            entries = _ENTRY.findall(content.getvalue())
            return {child: File(mode, blob.hex().encode()) for mode, child, blob in entries}

        def expand(path: bytes, file: File) -> Iterator[tuple[bytes, File]]:
            if file.mode != _TREE:
                yield path, file
                return
            for child, inner in listing(file.blob).items():
                yield from expand(path + b"/" + child, inner)

        for path in wanted:
            parts, file = path.split(b"/"), File(_TREE, tree.encode())
            for depth, part in enumerate(parts, 1):
                if (inner := listing(file.blob).get(part)) is None:
                    break
                if depth == len(parts) or inner.mode != _TREE:
                    found.update(expand(b"/".join(parts[:depth]), inner))
                    break
                file = inner
    return found


def content(store: Store, file: File) -> bytes:
    """A few binary bytes stand in for a big file."""
    if store.big([file.blob]):
        return b"\0" + file.blob
    with store.reader() as copy:
        copy(file.blob, read := io.BytesIO())
    return read.getvalue()
