"""The few ignored files that hold a project's tools, and a mirror that shows them without the rest.

A mask over the owner's folder would let through whatever they create there later.
"""

import os
import re
import shutil
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from longwatch.workspace.checkouts import delete
from longwatch.workspace.folders import folders_above, settled_before
from longwatch.workspace.git import locked, write_whole
from longwatch.workspace.layers.sheets import Sheet, is_file

_TOOLS = re.compile(
    rb"(^|/)(\.venv|node_modules|[^/]*\.egg-info|\.tox|\.nox|vendor|vendor/bundle|__pypackages__"
    rb"|\.pnp\.c?js|\.pnp\.loader\.mjs|\.yarn/(cache|unplugged|install-state\.gz)"
    rb"|_version\.py)$"  # an editable install writes the last one
)
_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")
# Settings, and what tools keep of the owner's own runs.
_PRIVATE = re.compile(
    rb"(^|/)(\.env[^/]*|\.npmrc|\.yarnrc[^/]*|\.pypirc|\.netrc|pip\.conf|\.condarc|\.git|\.cache|\.vite[^/]*"
    rb"|bin/p(re|ost)activate|activate\.d|conda-meta/state|\.[tn]ox(/[^/]+)?/(log|tmp))$"
)
# People add their keys to a virtual environment's scripts.
_ACTIVATION = re.compile(rb"/bin/activate(\.\w+)?$")
_ADDED_VARIABLE = re.compile(
    rb"(?m)^(export|setenv|set -\w*x\w*) +(?!_OLD_|VIRTUAL_ENV|PATH\b|PS1\b|PYTHONHOME\b)\w+[= ].*$"
)

_Listing = tuple[tuple[int, int], list[bytes]]  # a folder's inode and ctime, and its subfolders


def tools_among(folder: Path, ignored: Iterable[bytes]) -> list[bytes]:
    """Those of a folder's outermost ignored paths that hold tools."""
    paths = list(ignored)
    parents = (os.path.dirname(path) for path in paths if path.endswith(b"/pyvenv.cfg"))
    whole = {parent for parent in parents if _ignores_itself(folder / os.fsdecode(parent))}
    return [
        path
        for path in dict.fromkeys(
            [*sorted(whole), *(each for each in paths if os.path.dirname(each) not in whole)]
        )
        if _TOOLS.search(path)
        or any(os.path.lexists(folder / os.fsdecode(path) / mark) for mark in _ENVIRONMENT)
    ]


def _ignores_itself(folder: Path) -> bool:
    """As a new virtual environment does. Git then takes only what is in it for ignored."""
    with suppress(OSError):
        return (file := folder / ".gitignore").is_file() and b"*" in file.read_bytes().splitlines()
    return False


class Mirror:
    """Some paths of the folder `source`, at `path`: hard links, or copies where those can't be had.

    Nothing may write to it. A `whole` one keeps even the settings and caches inside those paths. It is all
    copies, since those may be tracked files, and a new link would look like an edit of the owner's.
    """

    def __init__(self, place: Path, source: Path, whole: bool = False) -> None:
        self._place, self._source, self._whole = place, bytes(source), whole
        self.path = Sheet(place / "mirror").path

    def update(self, roots: Iterable[bytes]) -> None:
        """A folder that has not changed costs one `stat`."""
        file, roots = self._place / "listings", set(roots)
        with locked(self._place / "guard"):
            earlier: dict[bytes, _Listing] = {}
            with suppress(FileNotFoundError, msgspec.DecodeError):
                earlier = msgspec.msgpack.decode(file.read_bytes(), type=dict[bytes, _Listing])
            file.unlink(missing_ok=True)  # an update that is cut short must not pass for a whole one
            leading, listings = {b"", *folders_above(roots)}, dict[bytes, _Listing]()
            pending, settled = [b""], settled_before()
            while pending:
                if (folder := pending.pop()) in leading:
                    pending += self._match(folder, lambda path: path in roots or path in leading)
                    continue
                with suppress(FileNotFoundError, NotADirectoryError):  # the owner is removing it
                    found = os.lstat(os.path.join(self._source, folder))
                    stamp, listing = (found.st_ino, found.st_ctime_ns), earlier.get(folder)
                    if listing is None or listing[0] != stamp:
                        listing = stamp, self._match(folder, self._may_show)
                    if found.st_ctime_ns < settled:
                        listings[folder] = listing
                    pending += listing[1]
            write_whole(file, msgspec.msgpack.encode(listings), durable=False)

    def _may_show(self, path: bytes) -> bool:
        return self._whole or not _PRIVATE.search(path)

    def _match(self, folder: bytes, wanted: Callable[[bytes], bool]) -> list[bytes]:
        """Make one folder hold what the source's does, and give its subfolders."""
        prefix, subfolders = folder + b"/" * bool(folder), []
        source, target = self._source + b"/" + prefix, bytes(self.path) + b"/" + prefix
        theirs = {name: each for name, each in _entries(source).items() if wanted(prefix + name)}
        ours = _entries(target)
        for name, entry in list(ours.items()):
            if not (name in theirs and _is_same(theirs[name], entry)):
                delete(Path(os.fsdecode(ours.pop(name).path)))
        for name, entry in theirs.items():
            if entry.is_dir(follow_symlinks=False):
                subfolders.append(prefix + name)
                if name not in ours:
                    os.mkdir(target + name)
            elif name not in ours:
                with suppress(FileNotFoundError, PermissionError):  # it has gone, or is closed to us too
                    self._duplicate(entry, target + name)
        return subfolders

    def _duplicate(self, entry: os.DirEntry[bytes], target: bytes) -> None:
        if not self._whole and _ACTIVATION.search(entry.path) and entry.is_file(follow_symlinks=False):
            with open(entry.path, "rb") as script, open(target, "xb") as copy:
                copy.write(_ADDED_VARIABLE.sub(b"", script.read()))
        elif (entry.is_symlink() or entry.is_file()) and (self._whole or not _link(entry.path, target)):
            shutil.copy2(os.fsdecode(entry.path), os.fsdecode(target), follow_symlinks=False)


def _link(source: bytes, target: bytes) -> bool:
    with suppress(OSError):
        os.link(source, target, follow_symlinks=False)
        return True
    return False


def _entries(folder: bytes) -> dict[bytes, os.DirEntry[bytes]]:
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError), os.scandir(folder) as entries:
        return {entry.name: entry for entry in entries}
    return {}


def _is_same(source: os.DirEntry[bytes], copy: os.DirEntry[bytes]) -> bool:
    with suppress(OSError):
        theirs, ours = source.stat(follow_symlinks=False), copy.stat(follow_symlinks=False)
        if not is_file(theirs):
            return stat.S_ISDIR(theirs.st_mode) and stat.S_ISDIR(ours.st_mode)
        # A copy was made after its source last changed, which no program can hide.
        return os.path.samestat(theirs, ours) or (
            (theirs.st_size, theirs.st_mtime_ns) == (ours.st_size, ours.st_mtime_ns)
            and theirs.st_ctime_ns < ours.st_ctime_ns
        )
    return False
