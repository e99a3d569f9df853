"""Keeps a link that an agent left in a layer from sending a mount elsewhere.

bubblewrap follows links on the way to a mount point, and creates what is missing there. It still sees this
machine's files at that moment, so a link could have it create a file or a folder anywhere.
"""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from longwatch.errors import Code, Forbidden
from longwatch.sandbox.confinement import Stack
from longwatch.sandbox.layout import Mount, Overlay
from longwatch.sandbox.paths import inside


def without_diverted(mounts: Sequence[Mount], programs: Collection[Path]) -> tuple[Mount, ...]:
    """Leave out each mount that lies behind such a link. The layer hides what it was for in any case.

    Raises `Forbidden` for one of `programs`, since the agent's own would run in its place, before any fence.
    """
    kept: list[Mount] = []
    around: list[Mount] = []  # the mounts that hold the present one, outermost first
    for mount in mounts:
        while around and not inside(mount.path, [around[-1].path]):
            around.pop()
        if not (link := around and _link_on_the_way(around[-1], mount.path)):
            kept.append(mount)
            around.append(mount)
        elif mount.path in programs:
            raise Forbidden(Code.SANDBOX, "{} holds a link; remove that folder", link.parent)
    return tuple(kept)


def _link_on_the_way(outer: Mount, path: Path) -> Path | None:
    """The file of this machine's that shows as a link between the two."""
    if isinstance(outer, Stack):
        folders = [*filter(None, [outer.upper]), *outer.lower]
    elif isinstance(outer, Overlay) and outer.layer:
        folders = [outer.layer / "upper"]
    else:
        return None
    for name in path.relative_to(outer.path).parts:
        folders = [folder / name for folder in folders if os.path.lexists(folder / name)]
        if folders and folders[0].is_symlink():
            return folders[0]
        folders = [folder for folder in folders if not folder.is_symlink()]
    return None
