"""What a sandbox has written on a disk, and taking back what nobody will miss.

A file counts if it has changed since the watch began. No program can set that time, and so nothing has to be
measured until room is short.
"""

import os
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct

from longwatch.disks import MB
from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.paths import ATTACHMENTS, LAYERS, writable_paths

Unit = Literal["bytes", "files"]
_SKELETON = ("tmp", "cache")  # a live sandbox's variables name these


class Place(Struct, frozen=True):
    """A folder of this machine's that takes a sandbox's writes."""

    path: Path
    kind: Literal["scratch", "cache", "layer", "copy", "owners"]
    shown: Path  # where the agent sees it


class Written(Struct, frozen=True):
    place: Place
    amount: int
    removable: int  # how much of it
    where: Path  # the deepest file or folder that holds most of it, as the agent knows it


def places(confinement: Confinement) -> list[Place]:
    scratch = confinement.scratch.resolve()
    stacks = [stack for stack in confinement.stacks if stack.upper and confinement.write]
    covered = {scratch, *(stack.path for stack in stacks)}
    return [
        Place(scratch, "scratch", scratch),
        *(Place(upper, "cache", upper) for upper in scratch.glob(f"{LAYERS}/*/*/upper")),
        *(Place(s.upper, "copy" if s.copied else "layer", s.path) for s in stacks if s.upper),
        *(Place(path, "owners", path) for path in writable_paths(confinement) if path not in covered),
    ]


def measure(place: Place, since: float, unit: Unit) -> Written:
    amounts, linked = Counter[str](), set[int]()
    removable = 0
    for _, path, found in _changed(place, since):
        if unit == "bytes" and found.st_nlink > 1 and not stat.S_ISDIR(found.st_mode):
            if found.st_ino in linked:
                continue
            linked.add(found.st_ino)
        amounts[os.sep.join(path.split(os.sep, 3)[:3])] += weight(found, unit)
        removable += 0 if _must_stay(place, path, found) else weight(found, unit)
    total, below = amounts.total(), Counter[Path]()
    for path, amount in amounts.items():
        below.update(dict.fromkeys((Path(path), *Path(path).parents), amount))
    most = (path for path, amount in below.items() if 2 * amount > total)
    return Written(
        place, total, removable, place.shown / max(most, key=lambda path: len(path.parts), default="")
    )


def take_back(written: Written, since: float, unit: Unit, shared: bool) -> None:
    """Remove what may go. `shared` if another sandbox writes there too.

    Where there may be work among it, the largest and newest go first, until nine tenths have gone.
    """
    place, least = written.place, (0, 0.0)
    if not written.removable:
        return
    if shared or place.kind in ("layer", "copy"):
        left = 0.9 * written.amount
        for least in sorted((_rank(found, unit) for *_, found in _changed(place, since)), reverse=True):
            if (left := left - least[0]) <= 0:
                break
    for folder, path, found in _changed(place, since):
        if _rank(found, unit) >= least and not _must_stay(place, path, found):
            with suppress(OSError):  # such as a folder that still holds something
                _remove(folder, os.path.basename(path), found)


def weight(found: os.stat_result, unit: Unit) -> int:
    return found.st_blocks * 512 if unit == "bytes" else 1


def _rank(found: os.stat_result, unit: Unit) -> tuple[int, float]:
    return weight(found, unit), found.st_ctime


def _must_stay(place: Place, path: str, found: os.stat_result) -> bool:
    if place.kind == "owners" or stat.S_ISCHR(found.st_mode):  # in an overlay, that marks a deletion
        return True
    # Gone from a copy, a file of the owner's would count as deleted. In an overlay, a small one is an edit.
    if place.kind == "copy" or (place.kind == "layer" and found.st_size < MB):
        return os.path.lexists(place.shown / path)
    return place.kind == "scratch" and path in _SKELETON


def _remove(folder: int, name: str, found: os.stat_result) -> None:
    remove = os.rmdir if stat.S_ISDIR(found.st_mode) else os.unlink
    try:
        remove(name, dir_fd=folder)
    except PermissionError:  # some tools, such as Go, make their folders read-only
        os.fchmod(folder, 0o700)
        remove(name, dir_fd=folder)


def _changed(place: Place, since: float) -> Iterator[tuple[int, str, os.stat_result]]:
    """Each entry's open folder, its path in the place and its status. A folder comes after its contents."""
    skipped = (ATTACHMENTS, LAYERS) if place.kind == "scratch" else ()
    with suppress(OSError, RecursionError):
        top = os.open(place.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            yield from (entry for entry in _walk(top, "", skipped) if entry[2].st_ctime >= since)
        finally:
            os.close(top)


def _walk(folder: int, prefix: str, skipped: tuple[str, ...]) -> Iterator[tuple[int, str, os.stat_result]]:
    """By open folders, so that a link which is swapped in meanwhile leads nowhere. It stays on one disk."""
    device = os.fstat(folder).st_dev
    for name in os.listdir(folder):
        with suppress(OSError):
            found = os.stat(name, dir_fd=folder, follow_symlinks=False)
            if name in skipped or found.st_dev != device:
                continue
            if stat.S_ISDIR(found.st_mode):
                inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                try:
                    yield from _walk(inner, f"{prefix}{name}{os.sep}", ())
                finally:
                    os.close(inner)
            yield folder, prefix + name, found
