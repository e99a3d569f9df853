"""A project's instructions for agents. Hosts load them only with its settings, which we never trust."""

import os
from pathlib import Path

from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.paths import may_read
from longwatch.sandbox.stacks import locate

_SIZE_LIMIT = 32 * 1024  # Codex's own


def project_instructions(confinement: Confinement, names: tuple[str, ...]) -> str:
    """The first of `names` in each folder from the repository's root down, if the agent may read it."""
    folders = [confinement.folder, *confinement.folder.parents]
    root = next((depth for depth, folder in enumerate(folders) if _is_root(folder)), 0)
    sections = []
    for folder in reversed(folders[: root + 1]):
        found = ((folder / name, locate(confinement, folder / name)) for name in names)
        path, place = next(((path, at) for path, at in found if at and at[1].is_file()), (None, None))
        if place and may_read(confinement, place[0]):
            with place[1].open(encoding="utf-8-sig", errors="replace") as file:
                text = file.read(_SIZE_LIMIT)
                rest = "\n[Read the file for the rest.]" if file.read(1) else ""
            sections.append(f"The project's instructions, from {path}:\n\n{text}{rest}")
    return "\n\n".join(sections)


def _is_root(folder: Path) -> bool:
    """Whether this is a repository's root. An empty `.git` is only a sandbox's guard."""
    return (folder / ".git").is_file() or os.path.exists(folder / ".git/HEAD")
