"""What a goal does about a turn that ended with an error."""

from itertools import takewhile

from msgspec.structs import replace

from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Conversation, Goal, Problem, Todo, TodoState, Turn, TurnKind
from longwatch.core.goals import full_disks, goals, outages
from longwatch.core.turns import failures, turns
from longwatch.core.turns.failures import LIMITS, REMEDIES, Remedy
from longwatch.errors import Code
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction

# Beside the hosts' failures. Any other error needs the owner.
_UNHURT = (Code.INTERRUPTED, Code.BUDGET, Code.STORE_UNREACHABLE, Code.STORE_BUSY, Code.DISK_FULL)
_OWN_REMEDIES = dict.fromkeys((*_UNHURT, Code.TIMEOUT, *LIMITS), Remedy.RETRY)


def is_excused(error: Problem | None) -> bool:
    """Whether it is not the agent's doing, so that its turn counts as neither progress nor a stall."""
    return error is not None and (error.code in _UNHURT or _remedy(error) is not Remedy.RETRY)


def refund(tx: Transaction, turn: Turn) -> None:
    """Give back a turn that an outage, a full disk or a rejection cut short. Its tokens stay charged."""
    if turn.kind in (TurnKind.CHECK, TurnKind.REVIEW):
        return  # it was never counted
    if full_disks.met_one(turn) or outages.met_one(turn) or _remedy(turn.error) is Remedy.AFRESH:
        goal = get(tx, Goal, known(turn.goal))
        tx.update(goal, spent=replace(goal.spent, turns=goal.spent.turns - 1))


def recover(tx: Transaction, turn: Turn) -> None:
    """Pause the goal if no further turn can do better. Call it once the turn's work has been judged."""
    goal, error, remedy = get(tx, Goal, known(turn.goal)), known(turn.error), _remedy(turn.error)
    if remedy is Remedy.AFRESH:
        remedy = _after_rejection(tx, goal, turn)
    if remedy is Remedy.OWNER or (outages.met_one(turn) and outages.outlasted(tx, goal)):
        goals.halt_goal(tx, goal, error)
    elif full_disks.met_one(turn) and not goal.ended:
        full_disks.begin_wait(tx, goal, error)
    elif remedy is Remedy.AFRESH:
        if turn.todo:
            tx.update(get(tx, Todo, turn.todo), conversation=None)
        turns.emit(tx, EventKind.TURN_AFRESH, turn, message=error.message)


def _remedy(error: Problem | None) -> Remedy | None:
    if error is None:
        return None
    return REMEDIES.get(error.code) or _OWN_REMEDIES.get(error.code, Remedy.OWNER)


def _after_rejection(tx: Transaction, goal: Goal, turn: Turn) -> Remedy:
    still_to_do = get(tx, Todo, turn.todo).state is TodoState.OPEN if turn.todo else goal.closing.doubts
    if goal.ended or not still_to_do:
        return Remedy.RETRY  # only the agent's parting words were lost
    tries = (
        each
        for each in outages.ended_since_resume(tx, goal.id, 48 * goal.workers)
        if each.todo == turn.todo and each.conversation and _remedy(each.error) is not Remedy.WAIT
    )
    count = len(list(takewhile(lambda each: _remedy(each.error) is Remedy.AFRESH, tries)))
    session = get(tx, Conversation, known(turn.conversation)).session
    resumed = tx.value("SELECT 1 FROM turns WHERE conversation = ? AND id <> ?", turn.conversation, turn.id)
    had_history = bool(session and (resumed or turn.tokens or not session.exact_usage))
    # No review goes on in an earlier one's conversation, so its next try is the fresh one.
    return failures.after_rejection(count if turn.todo else count + 1, had_history)
