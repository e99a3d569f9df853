"""The two ways to show a sheet over other folders: an overlay, and a copy where overlays can't be had."""

import os
import shutil
import stat
from collections.abc import Container, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Protocol

import msgspec

from longwatch.home import Home
from longwatch.sandbox.confinement import Stack
from longwatch.sandbox.stacks import can_overlay
from longwatch.settings import load_settings
from longwatch.store.database import store_files
from longwatch.workspace.checkouts import delete
from longwatch.workspace.git import write_whole
from longwatch.workspace.layers.elsewhere import retarget
from longwatch.workspace.layers.sheets import Sheet, is_file, walk

_Stamp = tuple[int, ...]
_Copied = dict[bytes, tuple[_Stamp, _Stamp]]
_FOLDER = (0,)
_FILES, _LIST = "copy", "copied"


class Screen(Protocol):
    """Shows one stack at a time."""

    def show(self, path: Path, lower: Sequence[Path], sheet: Sheet | None) -> Stack:
        """What a sandbox is to mount at `path`. `lower` is topmost first. Without a sheet it is read-only."""


class Screens:
    """Chooses the screen for a folder of the owner's. `owner` is the goal or conversation that wants it."""

    def __init__(self, home: Home, root: Path, owner: str) -> None:
        self._private = [home.state, home.work, *store_files(home)]
        self._home, self._root, self._owner = home, root, owner

    def __call__(self, place: Path, folder: Path, *without: Path) -> Screen:
        """One that shows `folder`, and keeps what it needs in `place`."""
        return Overlay(place) if self._overlays else self._copy(place, folder, *without)

    def collect(self, place: Path, folder: Path, sheet: Sheet) -> None:
        """Make sure that all that was written since `show` is on the sheet, where an overlay has put it.

        The screen that was shown decides: after a crash this process might well choose the other.
        """
        if Copy.files_in(place):
            self._copy(place, folder).collect(sheet)

    @cached_property
    def _overlays(self) -> bool:
        return load_settings(self._home).overlays and can_overlay(self._root, self._home.layers(self._owner))

    def _copy(self, place: Path, folder: Path, *without: Path) -> "Copy":
        git = filter(os.path.lexists, [folder / ".git"])  # it is shown by a mount of its own
        inside = (path for path in (*git, *without, *self._private) if folder in path.parents)
        return Copy(place, {bytes(path.relative_to(folder)) for path in inside})


class Overlay:
    def __init__(self, place: Path) -> None:
        self._work, self._list = place / "work", place / _LIST

    def show(self, path: Path, lower: Sequence[Path], sheet: Sheet | None) -> Stack:
        self._list.unlink(missing_ok=True)  # an earlier copy is not what commands write to
        if sheet is None:
            return Stack(path, tuple(lower))
        self._work.mkdir(parents=True, exist_ok=True)
        return Stack(path, tuple(lower), sheet.path, self._work)


class Copy:
    """Showing it again copies only what has changed, below it or in it. Paths in `skip` are left out."""

    def __init__(self, place: Path, skip: Container[bytes] = ()) -> None:
        self._list = place / _LIST  # for each path, the stamps of its source and of its copy
        if not self.files_in(place):
            self._list.unlink(missing_ok=True)
        self._files, self._skip = Sheet(place / _FILES), skip

    @staticmethod
    def files_in(place: Path) -> Path | None:
        """None too if somebody has deleted the copy, which must not pass for an agent's deleting it all."""
        return place / _FILES if (place / _LIST).exists() and (place / _FILES).is_dir() else None

    def show(self, path: Path, lower: Sequence[Path], sheet: Sheet | None) -> Stack:
        stacked = walk([sheet.path, *lower] if sheet else lower, self._skip)
        wanted = {name: (source, found) for name, source, found in stacked if _stamp(found)}
        earlier, copied = self._read(), _Copied()
        self._list.unlink(missing_ok=True)  # a copy that is cut short must not pass for the agent's work
        for name, stamp in self._survey().items():
            if _parent_in(name, copied):
                if name in wanted and earlier.get(name) == (_stamp(wanted[name][1]), stamp):
                    copied[name] = earlier[name]
                else:
                    delete(self._files.at(name))
        for name, (source, found) in wanted.items():
            if name not in copied:
                with suppress(FileNotFoundError, PermissionError):  # it has gone, or is closed to us too
                    _duplicate(source, found, self._files.at(name))
                    retarget(self._files.path, name, wanted, path)
                    copied[name] = _stamp(found), _stamp(self._files.at(name).lstat())
        self._write(copied)
        copy = Stack(path, (), self._files.path, copied=True)
        return copy if sheet else copy.read_only()

    def collect(self, sheet: Sheet) -> None:
        earlier, copied = self._read(), {}
        present = {name: stamp for name, stamp in self._survey().items() if stamp}
        for name, stamp in present.items():
            if name in earlier and earlier[name][1] == stamp:
                copied[name] = earlier[name]
                continue
            if stamp == _FOLDER:
                sheet.make_folder(name)
                shutil.copymode(self._files.at(name), sheet.at(name))
            else:
                os.link(self._files.at(name), sheet.make_room(name), follow_symlinks=False)
                stamp = _stamp(self._files.at(name).lstat())
            copied[name] = stamp, stamp
        folders = {name for name, stamp in present.items() if stamp == _FOLDER}
        for name in earlier.keys() - present.keys():
            if _parent_in(name, folders):
                sheet.white_out(name)
        self._write(copied)

    def _survey(self) -> dict[bytes, _Stamp]:
        return {name: _stamp(found) for name, _, found in walk([self._files.path], self._skip, own=True)}

    def _read(self) -> _Copied:
        return msgspec.msgpack.decode(self._list.read_bytes(), type=_Copied) if self._list.exists() else {}

    def _write(self, copied: _Copied) -> None:
        write_whole(self._list, msgspec.msgpack.encode(copied))


def _stamp(found: os.stat_result) -> _Stamp:
    """Empty for what is not copied. No program can set a change time, so no write goes unseen."""
    if stat.S_ISDIR(found.st_mode):
        return _FOLDER
    return (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns) if is_file(found) else ()


def _parent_in(name: bytes, folders: Container[bytes]) -> bool:
    return b"/" not in name or os.path.dirname(name) in folders


def _duplicate(source: bytes, found: os.stat_result, target: Path) -> None:
    """With its time, by which build tools tell what is up to date."""
    if stat.S_ISDIR(found.st_mode):
        target.mkdir(stat.S_IMODE(found.st_mode) | stat.S_IRWXU)
    else:
        shutil.copy2(os.fsdecode(source), target, follow_symlinks=False)
