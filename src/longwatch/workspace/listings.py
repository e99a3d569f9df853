"""Git's tree objects, each the listing of one folder, read and written at the cost of what differs.

Git would take a process for each comparison, and an index of the whole project for each new tree.
"""

import io
import re
from binascii import hexlify, unhexlify
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from longwatch.workspace.objects import EMPTY_TREE, Copy, Store

Item = tuple[bytes, bytes]  # a mode, and the name of an object
FOLDER = b"40000"
_EMPTY = EMPTY_TREE.encode()
_ENTRY = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)


class Listings:
    def __init__(self, store: Store, copy: Copy) -> None:
        self._store, self._copy = store, copy

    def read(self, name: bytes) -> dict[bytes, Item]:
        """What a tree holds, or the tree of a commit."""
        if name == _EMPTY:
            return {}
        self._copy(name, content := io.BytesIO())
        if (data := content.getvalue()).startswith(b"tree "):
            return self.read(data[5:45])
        return {child: (mode, hexlify(inner)) for mode, child, inner in _ENTRY.findall(data)}

    def files(self, name: bytes, prefix: bytes = b"") -> Iterator[tuple[bytes, Item]]:
        """All that a tree holds at any depth, folders aside."""
        for child, item in self.read(name).items():
            if item[0] == FOLDER:
                yield from self.files(item[1], prefix + child + b"/")
            else:
                yield prefix + child, item

    def compare(
        self, before: bytes, after: bytes, prefix: bytes = b""
    ) -> Iterator[tuple[bytes, Item | None, Item | None]]:
        """Each file that differs. A folder that is the same in both is not opened."""
        one, two = self.read(before), self.read(after)
        for child in sorted({child for child, _ in one.items() ^ two.items()}):
            (old, old_tree), (new, new_tree) = _sides(one.get(child)), _sides(two.get(child))
            if old != new:
                yield prefix + child, old, new
            if old_tree != new_tree:
                yield from self.compare(old_tree, new_tree, prefix + child + b"/")

    def write(self, base: bytes, files: Mapping[bytes, Item | None]) -> bytes:
        """Store `base` with these files, or without those that are None, and give the new tree's name.

        A file replaces whatever is in its way. The caller shares the store's lock.
        """
        listing = self.read(base)
        inside: dict[bytes, dict[bytes, Item | None]] = defaultdict(dict)
        for path, item in files.items():
            child, slash, rest = path.partition(b"/")
            if slash:
                inside[child][rest] = item
            elif item:
                listing[child] = item
            elif _sides(listing.get(child))[0]:
                del listing[child]
        for child, own in inside.items():
            file, tree = _sides(listing.get(child))
            if (tree := self.write(tree, own)) != _EMPTY:
                listing[child] = FOLDER, tree
            elif not file:
                listing.pop(child, None)
        if not listing:
            return _EMPTY
        ordered = sorted(listing.items(), key=lambda each: each[0] + b"/" * (each[1][0] == FOLDER))
        data = b"".join(b"%s %s\0%s" % (mode, child, unhexlify(name)) for child, (mode, name) in ordered)
        return self._store.add(io.BytesIO(data), b"tree")


@contextmanager
def listings_of(store: Store) -> Iterator[Listings]:
    with store.reader() as copy:
        yield Listings(store, copy)


def _sides(item: Item | None) -> tuple[Item | None, bytes]:
    """What a name holds as a file, and what as a folder."""
    return (None, item[1]) if item and item[0] == FOLDER else (item, _EMPTY)
