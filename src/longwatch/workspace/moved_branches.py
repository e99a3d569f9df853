"""Bringing a worktree's files along when somebody else has moved its branch."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from longwatch.workspace.commits import Message
from longwatch.workspace.git import Git
from longwatch.workspace.repository import Repository

_SIDE = Message("One side of a merge")


def left_behind(git: Git, logs: Iterable[Path], old: str, new: str) -> set[bytes]:
    """The paths that the move changed and the worktree has yet to hear of.

    There are none if it was made there, which leaves the same line in the `logs` of its HEAD and its branch.
    """
    with suppress(OSError, IndexError):
        if len({log.read_bytes().splitlines()[-1] for log in logs}) == 1:
            return set()
    changed = set(git.paths("diff-tree", "-r", "--name-only", old, new))
    return changed.intersection(git.paths("diff-index", "--cached", "--name-only", new))


def carry_over(owner: Repository, old: str, new: str, work: str) -> tuple[str, list[bytes]]:
    """The files of `new` with the change from `old` to the tree `work`, and the paths in conflict.

    The move may have gone backwards or sideways, so both are put on `old` for git to merge them.
    """
    theirs, ours = (owner.commit(tree, _SIDE, old, as_owner=False) for tree in (owner.tree(new), work))
    return owner.merge(theirs, ours, _SIDE, as_owner=False)
