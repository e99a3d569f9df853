"""Showing protected files read-only, so that an agent learns of them as soon as it tries to write."""

import os
from collections.abc import Collection, Iterable, Sequence, Set
from pathlib import Path

from longwatch.sandbox.confinement import Stack
from longwatch.workspace.folders import ancestors, folders_above
from longwatch.workspace.layers.sheets import folders_at
from longwatch.workspace.patterns import matching

# Each is a mount, and bubblewrap reads the whole mount table for each. The finish still guards the rest.
MOST_SEALED = 256
_ANY = ("\1", "\2\2\2/\3\3")  # names that only a glob for all of a folder matches


def seal(
    layer: Stack, globs: Sequence[str], paths: Collection[bytes], spared: Collection[bytes]
) -> list[Stack]:
    """What to mount over `layer`. `paths` are its files and ignored folders.

    The `spared` ones have been changed already, so the agent must be able to put them back.
    """
    open_paths = {*spared, *folders_above(spared)}
    folders = _whole(globs, {*paths, *folders_above(paths)} - open_paths)
    chosen = folders | {*map(os.fsencode, matching(globs, map(os.fsdecode, paths)))} - open_paths
    return seal_paths(layer, chosen, folders)


def seal_paths(layer: Stack, chosen: Set[bytes], folders: Collection[bytes] = ()) -> list[Stack]:
    """Of the chosen, only those in `folders` may be folders."""
    sheets = [*filter(None, [layer.upper]), *layer.lower]
    outermost = (path for path in chosen if chosen.isdisjoint(ancestors(path)))
    stacks, parents = [], set[bytes]()
    for path in sorted(outermost, key=lambda path: (path not in folders, path.count(b"/"), path)):
        if sources := _sources(sheets, path, path in folders, None if layer.copied else layer.upper):
            stacks.append(Stack(layer.path / os.fsdecode(path), tuple(sources), copied=layer.copied))
            parents.update(ancestors(path))
        if len(stacks) == MOST_SEALED:
            break
    # An overlay refuses to rename the folders above. In a copy only a mount point is as firm.
    for name in map(os.fsdecode, sorted(parents)[:MOST_SEALED] if layer.copied else ()):
        stacks.append(Stack(layer.path / name, (), sheets[0] / name, copied=True))
    return stacks


def _whole(globs: Sequence[str], paths: Iterable[bytes]) -> set[bytes]:
    """Those in which any file would be protected, if they are folders."""
    if any(glob.startswith("!") for glob in globs):
        return set()
    names = [os.fsdecode(path) for path in paths]
    found = set(matching(globs, (f"{name}/{each}" for name in names for each in _ANY)))
    return {os.fsencode(name) for name in names if all(f"{name}/{each}" in found for each in _ANY)}


def _sources(sheets: Sequence[Path], path: bytes, whole: bool, upper: Path | None) -> list[Path]:
    """What is shown at `path`, if it can be mounted. An overlay's `upper` folder can't be, nor can a link."""
    parent, name = os.path.split(path)
    stacked = (folder / os.fsdecode(name) for folder in folders_at(sheets, parent))
    top = next(filter(os.path.lexists, stacked), None)
    sources = [top] if top and top.is_file() and not top.is_symlink() else folders_at(sheets, path) * whole
    return [source for source in sources if not (upper and source.is_relative_to(upper))]
