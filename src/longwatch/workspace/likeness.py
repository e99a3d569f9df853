"""Knowing a file again after it has been edited, renamed, packed or added to another."""

import io
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set
from contextlib import suppress
from functools import partial
from heapq import nsmallest
from itertools import pairwise
from os.path import basename
from zlib import crc32

from longwatch.workspace.folders import Folder
from longwatch.workspace.objects import Store
from longwatch.workspace.trees import NONE, Edit

Read = Callable[[bytes], bytes]  # the content at a path
Likeness = tuple[float, bytes, bytes]  # how much of an old path a new one holds, and the two
_ENOUGH = 0.5  # of a file's pieces, as for git's renames
_SAMPLED = 64  # pieces of each
_COMMON = 32  # old files. A piece in more tells none apart, and would have each compared with every other
_END = 1 << 16  # bytes that are read at either end of a big file
_AS_SPACES = bytes.maketrans(b",;\0", b"   ")


def likenesses(before: Read, old: Set[bytes], after: Read, new: Collection[bytes]) -> Iterator[Likeness]:
    """Each old path with each new one that holds much of it, or only with itself if that still does."""
    samples = {path: set(nsmallest(_SAMPLED, _pieces(before(path)), key=crc32)) for path in old}
    for path in [path for path, sample in samples.items() if sample and path in new]:
        if (share := len(samples[path] & _pieces(after(path))) / len(samples[path])) >= _ENOUGH:
            del samples[path]
            yield share, path, path
    every = defaultdict(list)
    for path, sample in samples.items():
        for piece in sample:
            every[piece].append(path)
    holders = {piece: paths for piece, paths in every.items() if len(paths) <= _COMMON}
    sizes = Counter(path for paths in holders.values() for path in paths)
    for path in new if holders else ():
        found = Counter(each for piece in _pieces(after(path)) & holders.keys() for each in holders[piece])
        shares = ((count / sizes[each], each, path) for each, count in found.items())
        yield from (each for each in shares if each[0] >= _ENOUGH)


def likenesses_in(store: Store, edits: Mapping[bytes, Edit], old: Set[bytes]) -> list[Likeness]:
    """Likewise from these paths before a stored change to any of its files after it. Big ones have none."""
    if not old:
        return []
    unread = {NONE.blob, *store.big({file.blob for edit in edits.values() for file in edit if file != NONE})}
    with store.reader() as copy:

        def read(side: int, path: bytes) -> bytes:
            text = io.BytesIO()
            if (blob := edits[path][side].blob) not in unread:
                copy(blob, text)
            return text.getvalue()

        return list(likenesses(partial(read, 0), old, partial(read, 1), edits))


def namesakes(old: Set[bytes], new: Iterable[bytes]) -> Iterator[Likeness]:
    """Likewise for those that have its name, perhaps with an ending such as `.gz`."""
    named = defaultdict(list)
    for path in old:
        named[basename(path)].append(path)
    for path in new:
        for name in {basename(path), re.sub(rb"(\.tar)?\.\w+$|~$", b"", basename(path))}:
            yield from ((_ENOUGH, each, path) for each in named.get(name, ()))


def pair_off(found: Iterable[Likeness]) -> dict[bytes, bytes]:
    """Where each has gone, given the likeliest first. A file stands for a second only if it has all of it."""
    places, used = dict[bytes, bytes](), set[bytes]()
    for share, old, new in found:
        if old not in places and (share == 1 or new not in used):
            places[old] = new
            used.add(new)
    return places


def ends_of(folder: Folder, path: bytes) -> bytes:
    """As much of a file as is compared."""
    with suppress(OSError), folder.reading(path) as file:
        return os.pread(file, _END, 0) + os.pread(file, _END, max(_END, os.fstat(file).st_size - _END))
    return b""


def _pieces(text: bytes) -> set[bytes]:
    """Its pairs of words."""
    ends = text[:_END] + text[_END:][-_END:]
    return set(map(b" ".join, pairwise([b"", *ends.translate(_AS_SPACES).split()])))
