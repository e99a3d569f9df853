"""Picking a goal's outputs from among ignored files, and putting them in the owner's folder."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path

from longwatch.errors import Code, Conflict
from longwatch.workspace.folders import Entry, Folder, is_writable_path
from longwatch.workspace.git import listed, locked
from longwatch.workspace.journal import Landed
from longwatch.workspace.layers.hiding import Hiding
from longwatch.workspace.layers.leftovers import is_tools
from longwatch.workspace.patterns import matching
from longwatch.workspace.snapshots import Snapshots
from longwatch.workspace.trees import Change, File

_CACHES = ("__pycache__/", ".*_cache/", ".hypothesis/")  # what nearly every turn leaves behind


class Wanted:
    """`named` gives the paths that checks name, which count only if `folder` lacks them, and `setup` too."""

    def __init__(
        self,
        folder: Path,
        globs: Sequence[str],
        named: Callable[[], Collection[str]] = tuple,
        setup: Path | None = None,
        hiding: Hiding | None = None,
    ) -> None:
        self._folder, self.globs, self._named = folder, globs, named
        self._lent = [folder, *filter(None, [setup])]
        self._hiding = hiding or Hiding(folder)

    def matching(self, paths: Iterable[bytes]) -> set[bytes]:
        """What lies in a tool's folder matches only a glob that names one, so `*.json` takes no package."""
        if not self.globs:
            return set()
        names = [os.fsdecode(path) for path in paths if is_writable_path(path)]
        naming = [glob for glob in self.globs if any(is_tools(os.fsencode(glob + end)) for end in ("", "/"))]
        found = {*map(os.fsencode, matching(self.globs, names))}
        found -= self._hiding.among(found)
        return {path for path in found if not is_tools(path)} | found & {
            *map(os.fsencode, matching(naming, names))
        }

    def among(self, sheet: Path, paths: Collection[bytes]) -> set[bytes]:
        """Pick the outputs from these ignored files on a sheet. Only a glob makes a cache one."""
        if all(is_tools(path, _CACHES) for path in paths):  # then no todo's checks need be read
            return self.matching(paths)
        words = self._named()
        named = (
            name
            for name in map(os.fsdecode, paths)
            if (name in words or f"{self._folder}/{name}" in words)
            and not is_tools(os.fsencode(name), _CACHES)
        )
        absent = (name for name in named if not any(os.path.lexists(each / name) for each in self._lent))
        new = (name for name in absent if not (sheet / name).is_symlink())
        return self.matching(paths) | set(filter(is_writable_path, map(os.fsencode, new)))


def written_since(folder: Path, outputs: Mapping[bytes, Entry], moment: float) -> list[bytes]:
    """The owner's files that these outputs would change, and that were written after that moment."""
    with Folder(folder) as files:
        newer = (path for path in outputs if (found := files.status(path)) and found.st_ctime > moment)
        return [path for path in newer if not outputs[path].holds_same(files.read(path))]


def deliver(snapshots: Snapshots, outputs: Mapping[bytes, Entry], key: str) -> Landed:
    """Put all of them in the folder, over what is there, or none. Nothing is deleted."""
    store = snapshots.trees.store
    with locked(store.lock, shared=True), Folder(snapshots.folder) as folder:
        edits = {
            path: [(File.of(folder.read(path, store.add)), File.of(new))] for path, new in outputs.items()
        }
    change = Change(edits, {path: (None, entry) for path, entry in outputs.items()})
    landed = snapshots.landings.land(change, whole=True, key=key)
    if landed.conflicts:
        message = "something of yours is in the way of the outputs {}; move it and try again"
        raise Conflict(Code.CONFLICT, message, listed(landed.conflicts))
    return landed
