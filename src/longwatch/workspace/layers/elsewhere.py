"""Giving a sandbox its layer. macOS has no mounts, so there commands work in the copy, at its own path."""

import os
import shutil
import sys
from collections.abc import Container, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec.structs import replace

from longwatch.errors import Code, Conflict
from longwatch.sandbox.confinement import Confinement, Stack
from longwatch.sandbox.repositories import linked_folder
from longwatch.workspace.checkouts import delete
from longwatch.workspace.folders import ancestors

CAN_MOUNT = sys.platform == "linux"
_EDITABLE = ("*.pth", "*.egg-link", "__editable__*.py")  # how an editable install names its source


def through(confinement: Confinement, stacks: Sequence[Stack]) -> Confinement:
    """The confinement with these stacks, of which the first is the layer."""
    if CAN_MOUNT or not stacks:
        return replace(confinement, stacks=tuple(stacks))
    folder, copy = stacks[0].path, stacks[0].upper or stacks[0].lower[0]
    _require_own_environment(confinement.path, folder)
    _point_to_git(copy, folder, stacks)
    entries = map(Path, confinement.path.split(os.pathsep))
    path = (copy / entry.relative_to(folder) if entry.is_relative_to(folder) else entry for entry in entries)
    return replace(confinement, folder=copy, path=os.pathsep.join(map(str, path)))


def retarget(copy: Path, name: bytes, names: Container[bytes], folder: Path) -> None:
    """Make a file of a copied virtual environment name the copy, or it would run the owner's code."""
    parent, base = os.path.split(os.fsdecode(name))
    file = copy / parent / base
    tied = os.path.basename(parent) == "bin" or any(fnmatchcase(base, each) for each in _EDITABLE)
    if CAN_MOUNT or not tied or file.is_symlink() or not file.is_file():
        return
    if any(step + b"/pyvenv.cfg" in names for step in ancestors(name)):
        text = file.read_bytes()
        if b"\0" not in text and bytes(folder) in text:
            file.write_bytes(text.replace(bytes(folder), bytes(copy)))


def _require_own_environment(path: str, folder: Path) -> None:
    python = shutil.which("python", path=path) or shutil.which("python3", path=path)
    if python is None or Path(python).is_relative_to(folder):
        return
    for pattern in _EDITABLE:
        for file in Path(python).parents[1].glob(f"lib/python*/site-packages/{pattern}"):
            if bytes(folder) in file.read_bytes():
                message = (
                    "{} would run your own copy of the code, not the agent's; "
                    "install the project in a .venv inside {}"
                )
                raise Conflict(Code.SANDBOX, message, python, folder)


def _point_to_git(copy: Path, folder: Path, stacks: Sequence[Stack]) -> None:
    sources = {stack.path: stack.lower[0] for stack in stacks[1:]}
    if source := sources.get(folder / ".git"):
        target = linked_folder(source) or source
        moved = (real / target.relative_to(at) for at, real in sources.items() if at in target.parents)
        delete(copy / ".git")
        (copy / ".git").write_bytes(b"gitdir: %s\n" % bytes(next(moved, target)))
