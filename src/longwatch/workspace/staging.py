"""Bringing an index up to date with its folder: `git add --all`, without entering any other repository."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from longwatch.workspace.git import BIG, Git, join, split
from longwatch.workspace.ignoring import SKIP_TOOLS

SUBMODULE = b"160000"
ABSENT = b"000000"
# Files go straight into one pack. Git 2.39 fails to start a pack once it has batched a loose object.
PACKING = {"core.bigFileThreshold": "1", "core.fsyncMethod": "fsync"}
# One record of git's raw diff format: both modes, both objects, the path.
RAW_CHANGE = re.compile(rb":(\d+) (\d+) (\w+) (\w+) \w\0([^\0]*)\0")


class Survey:
    """How a folder differs from its index, in paths relative to the folder."""

    def __init__(self, git: Git, ignore: Collection[str]) -> None:
        self.changed: set[bytes] = set()
        self.gone: set[bytes] = set()
        self.nested: set[bytes] = set()  # other repositories, whose files are taken as plain files
        self._git = git
        while self._look(ignore):
            pass

    def _look(self, ignore: Collection[str]) -> bool:
        """Returns whether it opened the way to files that it could not see yet."""
        git, again = self._git, False
        with git.start("ls-files", "-z", "--others", *ignore) as listing:
            differences = git.run("diff-files", "-z", "--ignore-submodules=dirty")
            untracked = split(git.finish(listing).stdout)
        for old_mode, new_mode, _, _, path in RAW_CHANGE.findall(differences):
            if new_mode == ABSENT or new_mode == SUBMODULE != old_mode:
                self.gone.add(path)
                if (git.folder / os.fsdecode(path) / ".git").exists():
                    update(git, remove=[path])
                    again = True
            else:
                self.changed.add(path)
        self.changed.update(path for path in untracked if not path.endswith(b"/"))
        if nested := {path for path in untracked if path.endswith(b"/")} - self.nested:
            # Git walks into a repository like any folder once the index has an entry below it. The next
            # look finds that entry gone.
            blob = git.text("hash-object", "--stdin").encode()
            entries = (b"100644 %s\t%s.longwatch-entry" % (blob, path) for path in nested)
            git.run("update-index", "-z", "--index-info", input=join(entries))
            self.nested |= nested
            again = True
        return again


def update(git: Git, add: Collection[bytes] = (), remove: Collection[bytes] = (), *flags: str) -> None:
    if remove:
        git.run("update-index", "-z", "--force-remove", "--stdin", input=join(remove))
    if add:
        flags = ("--add", "--remove", "--replace", *flags)
        git.run("update-index", "-z", *flags, "--stdin", input=join(sorted(add)))


def stage_all(git: Git) -> str:
    """Stage what a person would commit, and return its tree."""
    survey = Survey(git, ("--exclude-standard", *SKIP_TOOLS))
    big = {path for path in survey.changed if _size(git.folder / os.fsdecode(path)) > BIG}
    update(git, survey.changed - big, survey.gone)
    update(git.using(settings=PACKING), big)
    return git.text("write-tree")


def _size(file: Path) -> int:
    try:
        return file.lstat().st_size
    except OSError:
        return 0
