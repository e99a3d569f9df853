"""Bringing a goal's branch into the owner's checkout."""

from pathlib import Path

from msgspec.structs import asdict

from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal, GoalState
from longwatch.core.turns import turns
from longwatch.errors import Code, Conflict
from longwatch.home import Home
from longwatch.operations.changes import require_here
from longwatch.operations.delivery import deliver_kept_outputs
from longwatch.store.database import Store
from longwatch.texts import Phrase
from longwatch.workspace.worktrees import apply_branch


class Applied(Goal, frozen=True, kw_only=True):
    applied: list[str]  # the paths that changed


def apply_goal(home: Home, store: Store, actor: Actor, id: str, unfinished: bool = False) -> Applied:
    """Merge the goal's branch into the owner's checkout, and put its outputs there."""
    actor.require("apply a goal")
    goal = store.read(get, Goal, id)
    if goal.branch is None or goal.dir is None:
        message = "goal {} has no branch; its changes, if any, are in its folder already"
        raise Conflict(Code.NO_BRANCH, message, goal.id)
    if goal.state is not GoalState.DONE and not unfinished:
        message = "goal {} is {}, so its branch is unverified; add --unfinished to take it"
        raise Conflict(Code.NOT_DONE, message, goal.id, Phrase(goal.state))
    require_here(home, goal)
    if writer := store.read(turns.writer_of, home.machine, goal.dir):
        raise Conflict(Code.RUNNING, "turn {} is writing in {}; stop it or wait for it", writer, goal.dir)
    merged = apply_branch(Path(goal.dir), goal.branch)
    return Applied(**asdict(goal), applied=[*merged, *deliver_kept_outputs(home, store, goal)])
