"""Reading a few paths of a snapshot, at a cost that does not grow with the project."""

import io
from collections.abc import Iterable
from functools import cache

from longwatch.workspace.listings import FOLDER, listings_of
from longwatch.workspace.objects import Store
from longwatch.workspace.trees import File


def files_at(store: Store, tree: str, paths: Iterable[bytes]) -> dict[bytes, File]:
    """The files at these paths, inside them, or in the place of a folder that leads to one."""
    found: dict[bytes, File] = {}
    with listings_of(store) as listings:
        read = cache(listings.read)
        for path in set(paths):
            parts, name = path.split(b"/"), tree.encode()
            for depth, part in enumerate(parts, 1):
                if (item := read(name).get(part)) is None:
                    break
                mode, name = item
                if mode != FOLDER:
                    found[b"/".join(parts[:depth])] = File(*item)
                    break
            else:
                found.update((inner, File(*item)) for inner, item in listings.files(name, path + b"/"))
    return found


def content(store: Store, file: File) -> bytes:
    """A few binary bytes stand in for a big file."""
    if store.big([file.blob]):
        return b"\0" + file.blob
    with store.reader() as copy:
        copy(file.blob, read := io.BytesIO())
    return read.getvalue()
