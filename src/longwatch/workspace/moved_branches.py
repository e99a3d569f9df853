"""Noticing that somebody else has moved a branch, and bringing its worktree's files along."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from longwatch.workspace.commits import Message
from longwatch.workspace.git import Git
from longwatch.workspace.repository import Repository

_SIDE = Message("One side of a merge")


def left_behind(git: Git, logs: Iterable[Path], changed: Iterable[bytes], new: str) -> set[bytes]:
    """Those of the paths that the move changed which the worktree has yet to hear of.

    There are none if it was made there, which leaves the same line in the `logs` of its HEAD and its branch.
    """
    with suppress(OSError, IndexError):
        if len({log.read_bytes().splitlines()[-1] for log in logs}) == 1:
            return set()
    return set(changed).intersection(git.paths("diff-index", "--cached", "--name-only", new))


def carry_over(owner: Repository, old: str, new: str, work: str) -> tuple[str, list[bytes]]:
    """The files of `new` with the change from `old` to the tree `work`, and the paths in conflict.

    The move may have gone backwards or sideways, so both are put on `old` for git to merge them.
    """
    theirs, ours = (owner.commit(tree, _SIDE, old, as_owner=False) for tree in (owner.tree(new), work))
    return owner.merge(theirs, ours, _SIDE, as_owner=False)


def left_at(owner: Repository, branch: str, moment: float) -> str | None:
    """Where it was at that moment, or where longwatch has put it since, if it is now somewhere else.

    Only git's log of the branch tells, so without one the answer is None.
    """
    flags = "--walk-reflogs", "--no-show-signature", "--date=unix", "--format=%H %gd %gs"
    log = owner.reader.attempt("log", *flags, f"refs/heads/{branch}", "--").stdout.decode(errors="replace")
    entries = re.findall(r"^(\w+) \S+@\{(\d+)\} (.*)", log, re.MULTILINE)
    left = next((commit for commit, at, why in entries if why == "longwatch" or int(at) < int(moment)), None)
    return left if left and left != entries[0][0] else None
