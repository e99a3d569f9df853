"""Folders that a sandbox shows through a layer: whether overlays can do it, and what is then at a path."""

import os
import stat
import sys
from functools import lru_cache
from pathlib import Path

from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.paths import inside

_MOST_LINKS = 40  # as the kernel allows


@lru_cache(maxsize=256)
def can_overlay(folder: Path, place: Path) -> bool:
    """Whether an overlay of `folder` that keeps its writes in `place` would work, for all its files."""
    if sys.platform != "linux":
        return False
    from longwatch.sandbox.linux.stacks import works

    return works(folder, place)


def locate(confinement: Confinement, path: Path) -> tuple[Path, Path] | None:
    """Where an absolute path leads in the sandbox, and the file of this machine's that is shown there."""
    shown, steps, links = Path("/"), list(path.parts[1:]), 0
    while steps:
        step = steps.pop(0)
        shown = shown.parent if step == ".." else shown / step
        if (source := _source(confinement, shown)) is None or (
            links := links + source.is_symlink()
        ) > _MOST_LINKS:
            return None
        if source.is_symlink():
            target = shown.parent / os.readlink(source)
            shown, steps = Path("/"), [*target.parts[1:], *steps]
    source = _source(confinement, shown)
    return (shown, source) if source else None


def _source(confinement: Confinement, path: Path) -> Path | None:
    around = [stack for stack in confinement.stacks if inside(path, [stack.path])]
    if not around:
        return path if os.path.lexists(path) else None
    stack = max(around, key=lambda each: len(each.path.parts))
    for folder in filter(None, (stack.upper, *stack.lower)):
        source = folder / path.relative_to(stack.path)
        if os.path.lexists(source) and source.parent.resolve() == source.parent:
            return None if stat.S_ISCHR(source.lstat().st_mode) else source
    return None
