"""Asking for another round, from any door."""

from collections.abc import Sequence

from msgspec.structs import replace

from longwatch.core.base.actors import Actor
from longwatch.core.base.goal_parts import Start
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal
from longwatch.home import Home
from longwatch.operations.changes import require_here
from longwatch.operations.prepare_folder import manual_start
from longwatch.store.database import Store


def fresh_start(home: Home, store: Store, actor: Actor, id: str, checks: Sequence[str]) -> Start | None:
    """Record a manual goal's files anew, or the owner's edits since its end would pass for a worker's."""
    actor.require("continue a goal")
    goal = store.read(get, Goal, id)
    if not (goal.manual and goal.ended):
        return None
    require_here(home, goal)
    return manual_start(home, replace(goal, checks=(*goal.checks, *checks)), bool(goal.hidden))
