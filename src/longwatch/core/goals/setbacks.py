"""What a goal does about a turn that ended with an error."""

from itertools import takewhile

from msgspec.structs import replace

from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Conversation, Goal, Todo, TodoState, Turn, TurnKind
from longwatch.core.base.values import Problem
from longwatch.core.goals import full_disks, goals
from longwatch.core.goals.agents import outages
from longwatch.core.goals.agents.lineup import lineup
from longwatch.core.turns import failures, turns
from longwatch.core.turns.failures import LIMITS, REMEDIES, Remedy
from longwatch.errors import Code
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.texts import Phrase

# Beside the hosts' failures. Any other error needs the owner.
_UNHURT = (Code.INTERRUPTED, Code.BUDGET, Code.STORE_UNREACHABLE, Code.STORE_BUSY, Code.DISK_FULL)
_OWN_REMEDIES = dict.fromkeys((*_UNHURT, Code.TIMEOUT, *LIMITS), Remedy.RETRY)


def is_excused(error: Problem | None) -> bool:
    """Whether it is not the agent's doing, so that its turn counts as neither progress nor a stall."""
    return error is not None and (error.code in _UNHURT or _remedy(error) is not Remedy.RETRY)


def met_limit(turn: Turn) -> bool:
    return turn.error is not None and turn.error.code in LIMITS


def describe_error(turn: Turn) -> str | None:
    """How it failed, for the todo's next agent and its owner."""
    if turn.error and met_limit(turn):
        return Phrase("The last turn was {}", Phrase(turn.error.message))
    return turn.error.message if turn.error else None


def refund(tx: Transaction, turn: Turn) -> None:
    """Give back a turn that an outage, a full disk or a rejection cut short. Its tokens stay charged.

    So too one that its host could not begin, or an agent that is tried now and then would use up the budget.
    """
    if turn.kind in (TurnKind.CHECK, TurnKind.REVIEW, TurnKind.ASSESS):
        return  # it was never counted
    unbegun = not turn.tokens and turn.error and REMEDIES.get(turn.error.code) in (Remedy.WAIT, Remedy.OWNER)
    if unbegun or full_disks.met_one(turn) or outages.met_one(turn) or _remedy(turn.error) is Remedy.AFRESH:
        goal = get(tx, Goal, known(turn.goal))
        tx.update(goal, spent=replace(goal.spent, turns=goal.spent.turns - 1))


def recover(tx: Transaction, turn: Turn) -> None:
    """Pause the goal if no turn of any of its agents can do better. Call it once the work has been judged."""
    goal, error, remedy = get(tx, Goal, known(turn.goal)), turn.error, _remedy(turn.error)
    if remedy is Remedy.AFRESH:
        remedy = _after_rejection(tx, goal, turn)
    agents = [agent.label for agent in lineup(goal, reviewing=turn.todo is None)]
    its_own = error and error.code in REMEDIES and turn.agent in agents and not goal.ended
    if error and its_own and (remedy is Remedy.OWNER or outages.met_one(turn)):
        goal = outages.sit_out(tx, goal, turn)
        if all(outages.is_hopeless(goal, agent) for agent in agents):
            goals.halt_goal(tx, goal, error)
        else:
            outages.tell_owner(tx, goal)
        return
    goal = outages.come_back(tx, goal, turn.agent)
    if error is None:
        return
    if remedy is Remedy.OWNER:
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
    still_to_do = (
        get(tx, Todo, turn.todo).state is TodoState.OPEN
        if turn.todo
        else goal.closing.doubts or turn.kind is TurnKind.ASSESS
    )
    if goal.ended or not still_to_do:
        return Remedy.RETRY  # only the agent's parting words were lost
    tries = (
        each
        for each in outages.ended_since_resume(tx, goal.id, 48 * goal.workers)
        if each.todo == turn.todo and each.agent == turn.agent and _remedy(each.error) is not Remedy.WAIT
    )
    count = len(list(takewhile(lambda each: _remedy(each.error) is Remedy.AFRESH, tries)))
    session = get(tx, Conversation, known(turn.conversation)).session
    resumed = tx.value("SELECT 1 FROM turns WHERE conversation = ? AND id <> ?", turn.conversation, turn.id)
    had_history = bool(session and (resumed or turn.tokens or not session.exact_usage))
    # No review goes on in an earlier one's conversation, so its next try is the fresh one.
    return failures.after_rejection(count if turn.todo else count + 1, had_history)
