"""Recording what outside workers write in the owner's folder, where they have no layer. It all blocks.

All that changes there during a lease is judged as the goal's work. It may be the owner's, so none is undone.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal
from longwatch.core.goals.leases import Claim
from longwatch.errors import Code, Conflict
from longwatch.home import Home
from longwatch.store.database import Store
from longwatch.store.transaction import Transaction

C = TypeVar("C", bound=Claim)


class _Unwatched(Exception):
    """Takes back a claim that needs a snapshot of this folder first."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)


def claim_watched(home: Home, store: Store, claim: Callable[[Transaction], C]) -> C:
    """Make the claim, in one transaction with the record of the files as its worker finds them."""
    try:
        return store.write(_claim, home.machine, claim, None)
    except _Unwatched as unwatched:
        from longwatch.workspace.snapshots import Snapshots  # it is slow to load, and most claims need none

        return store.write(_claim, home.machine, claim, Snapshots(home, unwatched.folder).take())


def _claim(tx: Transaction, machine: str, claim: Callable[[Transaction], C], files: str | None) -> C:
    got = claim(tx)
    goal = got.todo and get(tx, Goal, got.todo.goal)
    # A manual goal's change counts from its start, and all that is in a worktree is its goal's.
    if not goal or not goal.dir or goal.manual or goal.worktree:
        return got
    from longwatch.core.goals import spans

    if todo := spans.unwatched_todo(tx, goal.id, goal.dir):
        if goal.machine == machine:
            if files is None:
                raise _Unwatched(goal.dir)
            spans.open_span(tx, goal.id, todo, goal.dir, files)
        elif goal.checks or goal.protect:
            message = "goal {}'s files are not on this machine; claim its todos where they are"
            raise Conflict(Code.OTHER_MACHINE, message, goal.id)
    return got
