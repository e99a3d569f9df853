"""The owner's `.git` as it would be once a branch is applied, for checks that ask git about the files."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from longwatch.sandbox.confinement import Stack
from longwatch.workspace.git import write_whole
from longwatch.workspace.heads import Advance
from longwatch.workspace.layers.elsewhere import CAN_MOUNT
from longwatch.workspace.repository import Repository


def git_after(advance: Advance, copy: Path) -> list[Stack]:
    """Make that at `copy`, with an index and refs of its own. The other folders in it are the real ones."""
    owner = Repository.require(Path(os.fsdecode(advance.root)))
    stacks = [Stack(copy, (copy,)), Stack(owner.git_dir, (copy,))]
    copy.mkdir(parents=True)
    for entry in owner.git_dir.iterdir():
        if entry.is_dir() and entry.name != "refs":
            if CAN_MOUNT:
                (copy / entry.name).mkdir()
                stacks.append(Stack(entry, (entry,)))
            else:
                (copy / entry.name).symlink_to(entry)
        elif entry.is_dir() or entry.is_file():
            with suppress(FileNotFoundError, shutil.Error):  # a lock of the owner's git has gone meanwhile
                (shutil.copytree if entry.is_dir() else shutil.copy2)(entry, copy / entry.name)
    owner.git.using(GIT_INDEX_FILE=copy / "index").run("read-tree", "-m", "-i", advance.old, advance.new)
    if not (copy / "reftable").exists():
        ref = os.fsdecode(advance.ref) if owner.git_dir == owner.common else "HEAD"
        write_whole(copy / ref, advance.new.encode() + b"\n", durable=False)
    return stacks
