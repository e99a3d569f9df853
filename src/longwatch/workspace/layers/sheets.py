"""A sheet is a folder of changes to the folders below it, in the form of an overlay's upper folder.

A file in it stands in for the one below. A whiteout says that the path below is gone, and an opaque folder
that all it held below is gone. See the kernel's Documentation/filesystems/overlayfs.rst.
"""

import io
import os
import stat
import sys
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from longwatch.workspace.checkouts import delete
from longwatch.workspace.folders import Entry, ancestors, folders_above
from longwatch.workspace.objects import Store

_OPAQUE = "user.overlay.opaque"
_OPAQUE_FILE = b".wh..wh..opq"  # says the same where there are no such attributes, as in a container's image


class Marks(Struct):
    """All that a sheet says. Paths are relative to it."""

    files: set[bytes] = set()  # regular files and links
    gone: set[bytes] = set()  # whiteouts, and whatever else git could not store, such as a socket
    opaque: set[bytes] = set()
    empty: set[bytes] = set()  # folders that hold nothing


class Sheet:
    """Only `read` may be used while an overlay writes to it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.mkdir(parents=True, exist_ok=True)

    def at(self, path: bytes) -> Path:
        return self.path / os.fsdecode(path)

    def read(self) -> Marks:
        marks, folders = Marks(), set()
        for path, source, found in walk([self.path], own=True):
            if stat.S_ISDIR(found.st_mode):
                folders.add(path)
                if _is_opaque(source):
                    marks.opaque.add(path)
            else:
                (marks.files if is_file(found) else marks.gone).add(path)
        marks.empty = folders - {os.path.dirname(path) for path in (*folders, *marks.files, *marks.gone)}
        return marks

    def make_room(self, path: bytes) -> Path:
        """Clear the way for a new entry, following no link."""
        for step in reversed(list(ancestors(path))):
            folder = self.at(step)
            if folder.is_symlink() or not folder.is_dir():
                folder.unlink(missing_ok=True)
                folder.mkdir()
        delete(self.at(path))
        return self.at(path)

    def make_folder(self, path: bytes) -> None:
        """One that takes the place of a file or a whiteout starts empty."""
        place = self.at(path)
        replaces = os.path.lexists(place)
        if place.is_dir() and not place.is_symlink():
            return
        self.make_room(path).mkdir()
        if replaces:
            _set_opaque(os.fsencode(place), True)

    def white_out(self, path: bytes) -> None:
        place = self.make_room(path)
        try:
            os.mknod(place, stat.S_IFCHR, os.makedev(0, 0))
        except PermissionError:  # then there are no overlays, and a copy takes any special file for one
            os.mkfifo(place)

    def hide(self, paths: Iterable[bytes], below: Sequence[Path], spare: Container[bytes] = ()) -> None:
        """White out these files, and each folder below that holds nothing else, unless it is to be spared."""
        hidden = set(paths)
        for folder in sorted(folders_above(hidden), reverse=True):
            if folder not in spare and names(below, folder) <= hidden:
                hidden.add(folder)
        for path in hidden:
            if hidden.isdisjoint(ancestors(path)):
                self.white_out(path)

    def put(self, store: Store, entries: Mapping[bytes, Entry], time: int | None = None) -> None:
        """Write out stored files, links and folders. `time` is their modification time, in nanoseconds."""
        if not entries:
            return
        with store.reader() as copy:
            for path, entry in sorted(entries.items()):
                if entry.is_folder:
                    self.make_folder(path)
                elif stat.S_ISLNK(entry.mode):
                    copy(entry.blob, target := io.BytesIO())
                    os.symlink(target.getvalue(), self.make_room(path))
                else:
                    with self.make_room(path).open("xb") as file:
                        os.fchmod(file.fileno(), entry.mode & 0o777)
                        copy(entry.blob, file)
                    if time:
                        os.utime(self.at(path), ns=(time, time))

    def forget(self, paths: Iterable[bytes]) -> None:
        """Let what lies below show at these paths again. A folder keeps what was written in it."""
        for path in sorted(paths, reverse=True):
            if not folders_at([self.path], os.path.dirname(path)):
                continue  # it is gone, and a link in its folder's place may lead to the owner's files
            place = self.at(path)
            if place.is_symlink() or not place.is_dir():
                place.unlink(missing_ok=True)
            else:
                _set_opaque(os.fsencode(place), False)
            with suppress(OSError):  # the first folder that is not empty ends this
                for step in [*[path] * place.is_dir(), *ancestors(path)]:
                    self.at(step).rmdir()

    def clear(self) -> None:
        delete(self.path)
        self.path.mkdir()


def is_file(found: os.stat_result) -> bool:
    """Whether git could store it."""
    return stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode)


def names(folders: Sequence[Path], path: bytes) -> set[bytes]:
    """The paths of what one folder holds when these are stacked, topmost first."""
    found: dict[bytes, os.DirEntry[bytes]] = {}
    for folder in reversed(folders):
        found |= _entries(os.path.join(bytes(folder), path), own=False)
    shown = (name for name, each in found.items() if each.is_symlink() or each.is_file() or each.is_dir())
    return {os.path.join(path, name) for name in shown}


def folders_at(folders: Sequence[Path], path: bytes) -> list[Path]:
    """Those that make up the folder at `path` when these are stacked, topmost first. No link is followed."""
    sources = [os.fsencode(folder) for folder in folders]
    for name in path.split(b"/") if path else ():
        stacked = [os.path.join(source, name) for source in sources]
        sources = list(_merged([each for each in stacked if os.path.lexists(each)]))
    return [Path(os.fsdecode(source)) for source in sources]


def walk(
    folders: Sequence[Path], skip: Container[bytes] = (), *, own: bool = False
) -> Iterator[tuple[bytes, bytes, os.stat_result]]:
    """Each entry that these folders show when stacked, topmost first: its path, its source and its status.

    A folder comes before what it holds. In longwatch's `own` folders, what a command locked is opened again.
    """
    pending = [(b"", [os.fsencode(folder) for folder in folders])]
    while pending:
        prefix, sources = pending.pop()
        listings = [_entries(source, own) for source in sources]
        for name in dict.fromkeys(name for listing in listings for name in listing):
            if (path := prefix + name) in skip:
                continue
            stacked = [listing[name] for listing in listings if name in listing]
            try:
                found = stacked[0].stat(follow_symlinks=False)
            except OSError:
                continue
            if own and stat.S_ISREG(found.st_mode) and not found.st_mode & stat.S_IRUSR:
                os.chmod(stacked[0].path, found.st_mode | stat.S_IRUSR)
            yield path, stacked[0].path, found
            if stat.S_ISDIR(found.st_mode):
                pending.append((path + b"/", list(_merged([entry.path for entry in stacked]))))


def _merged(stacked: list[bytes]) -> Iterator[bytes]:
    for source in stacked:
        if os.path.islink(source) or not os.path.isdir(source):
            return
        yield source
        if source is not stacked[-1] and _is_opaque(source):
            return


def _entries(folder: bytes, own: bool) -> dict[bytes, os.DirEntry[bytes]]:
    try:
        if own and not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            os.chmod(folder, os.stat(folder).st_mode | stat.S_IRWXU)
        with os.scandir(folder) as entries:
            return {entry.name: entry for entry in entries if entry.name != _OPAQUE_FILE}
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return {}


def _is_opaque(folder: bytes) -> bool:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(folder, _OPAQUE, follow_symlinks=False) == b"y"
    return os.path.lexists(os.path.join(folder, _OPAQUE_FILE))


def _set_opaque(folder: bytes, opaque: bool) -> None:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.setxattr(folder, _OPAQUE, b"y") if opaque else os.removexattr(folder, _OPAQUE)
    marker = Path(os.fsdecode(os.path.join(folder, _OPAQUE_FILE)))
    return marker.touch() if opaque else delete(marker)
