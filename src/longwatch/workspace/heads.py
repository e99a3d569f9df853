"""Moving the owner's branch and index along with a landing's files, as its last and deciding step."""

import os
from pathlib import Path

from msgspec import Struct

from longwatch.workspace.repository import Repository


class Advance(Struct, frozen=True):
    root: bytes
    ref: bytes  # the branch that is checked out, or HEAD if none is
    old: str
    new: str
    reason: bytes  # for the reflog

    def make(self) -> None:
        """The index goes first, so that the branch moves only once nothing else can fail."""
        git = Repository.require(self._root).git
        git.run("read-tree", "-m", "-i", self.old, self.new)
        git.run("update-ref", "-m", self.reason, self.ref, self.new, self.old)

    def is_made(self) -> bool:
        """Also if, after a crash, the owner has committed the same changes themselves."""
        repository = Repository.at(self._root)
        if repository is None or (tip := repository.resolve(os.fsdecode(self.ref)) or self.old) == self.old:
            return False
        changed, lacking = (
            set(repository.reader.paths("diff-tree", "-r", "--name-only", commit, self.new))
            for commit in (self.old, tip)
        )
        return repository.contains(tip, self.new) or changed.isdisjoint(lacking)

    def take_back(self) -> None:
        """Git leaves an index alone that never moved, or in which the owner has since staged these files."""
        if repository := Repository.at(self._root):
            repository.git.attempt("read-tree", "-m", "-i", self.new, self.old)

    @property
    def _root(self) -> Path:
        return Path(os.fsdecode(self.root))
