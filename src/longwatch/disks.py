"""How much room a disk has, and how much of it must stay free."""

import errno
import os
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from longwatch.errors import Code, Unavailable
from longwatch.home import Home
from longwatch.settings import Settings
from longwatch.text import format_size
from longwatch.texts import Action, Phrase

MB = 10**6
_SPARE_BYTES, _SPARE_FILES = 1000 * MB, 50_000  # or a tenth of the disk, if that is less
_WORDS = (
    os.strerror(errno.ENOSPC),
    os.strerror(errno.EDQUOT),
    "database or disk is full",
    # Git gives no cause if it could create a ref's or the index's lock file, and then not write to it.
    "couldn't write '",
    "unable to write new index file",
    "unable to write index",
    "out of diskspace",  # its own words for ENOSPC, as it writes an index or a pack
)


class Room(Struct, frozen=True):
    """An amount of the two things that a disk can run out of."""

    bytes: int
    files: int

    def is_below(self, other: "Room") -> bool:
        return self.bytes < other.bytes or self.files < other.files


def free_room(folder: Path) -> Room:
    disk = os.statvfs(folder)
    return Room(disk.f_bavail * disk.f_frsize, disk.f_favail)


def spare_room(folder: Path, settings: Settings) -> Room:
    """What agents must leave free there. A disk with no fixed number of files reports 0 of them."""
    disk = os.statvfs(folder)
    usual = min(_SPARE_BYTES, disk.f_blocks * disk.f_frsize // 10)
    size = usual if settings.spare_disk_mb is None else settings.spare_disk_mb * MB
    return Room(size if disk.f_blocks else 0, min(_SPARE_FILES, disk.f_files // 10))


def disk_full(folder: Path, free: Room, spare: Room) -> Unavailable:
    needed = (
        format_size(spare.bytes) if free.bytes < spare.bytes else Phrase("room for {:,} files", spare.files)
    )
    message = "the disk of {} is nearly full, and work needs {} free; make room{}"
    return Unavailable(
        Code.DISK_FULL, message, folder, needed, Action(None, ", perhaps with `longwatch db prune`")
    )


def shortage(home: Home, settings: Settings, *folders: str | None) -> Unavailable | None:
    """Why no work should start, if longwatch's own folders or one of these lacks room."""
    for folder in (home.state, home.work, *map(Path, filter(None, folders))):
        with suppress(OSError):  # whoever needs a folder that is gone says so
            if (free := free_room(folder)).is_below(spare := spare_room(folder, settings)):
                return disk_full(folder, free, spare)
    return None


def tells_of_full_disk(text: str) -> bool:
    """For an error that has come through another program, such as git."""
    return any(words.lower() in text.lower() for words in _WORDS)
