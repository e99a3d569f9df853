"""Another round that the steward asks for. It gets no more than a new delegation would."""

from collections.abc import Sequence

from msgspec.structs import replace

from longwatch.core.base.actors import STEWARD
from longwatch.core.base.model import Goal, GoalState
from longwatch.core.goals.steering import rounds
from longwatch.core.steward import delegations
from longwatch.errors import Code, Forbidden, Invalid
from longwatch.settings import Settings
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Event, Transaction


def continue_goal(
    tx: Transaction, settings: Settings, turn: str, id: str, text: str, checks: Sequence[str] = ()
) -> Goal:
    delegations.steward_turn(tx, turn)
    goal = delegations.goal_in_scope(tx, id)
    earlier = tx.all(Event, "turn = ? AND kind = ?", turn, EventKind.GOAL_CONTINUED)
    if any(event.goal == goal.id for event in earlier):
        return goal  # one message gives a goal one round, however often the model asks
    if goal.origin is None or goal.state is GoalState.CANCELLED:
        message = "only the owner can continue a goal that was cancelled or not delegated; ask them to"
        raise Forbidden(Code.FORBIDDEN, message)
    delegations.require_delegable(tx, settings, replace(goal, dir=None))
    if len(earlier) >= delegations.MOST_PER_TURN:
        message = "one message starts at most {} goals; ask again for the rest"
        raise Invalid(Code.TOO_MANY, message, delegations.MOST_PER_TURN)
    return rounds.continue_goal(tx, STEWARD, goal.id, text, checks, turn=turn)
