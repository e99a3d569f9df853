"""Telling whoever waits for a goal that it has ended, or can't go on.

A delegation gets one return, and one more each time that the owner sets it going again.
"""

from msgspec.structs import asdict

from longwatch.core.base import attention, outbox
from longwatch.core.base.actors import SERVICE
from longwatch.core.base.attention import Attention
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Conversation, Goal, Turn, TurnKind
from longwatch.core.base.values import Route
from longwatch.core.goals.report.facts import HALTS, Report, Result, gather, standing
from longwatch.core.goals.report.markdown import as_markdown
from longwatch.core.turns import turns
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Row, Transaction, last_event
from longwatch.text import clip

# A condition on `goals`: those that were delegated there.
FROM_CONVERSATION = """goals.id IN (
    SELECT delegations.id FROM delegations JOIN turns ON turns.id = delegations.turn WHERE conversation = ?
)"""
_SETS_GOING = {
    "stalled": EventKind.GATE_ANSWERED,
    "budget": EventKind.GOAL_EDITED,
}  # as a resume does, after any result


class DoneNotice(Attention, frozen=True, kw_only=True):
    """The notice of a goal that is done. `result` lets a channel word it in its own language."""

    result: Report


class Returned(Row, frozen=True, kw_only=True):
    table = "returns"
    id: str
    goal: str
    conversation: str
    result: Result
    event: int
    carrier: str | None = None  # the last turn whose prompt held it
    heard: bool = False


def report_end(tx: Transaction, goal: Goal) -> None:
    """Tell whoever waits that the goal is done, cancelled or stopped. Call it after its last turn."""
    goal = get(tx, Goal, goal.id)
    result = standing(goal)
    if _is_due(tx, goal, result):
        _give(tx, goal, gather(tx, goal))
    elif goal.origin:
        return
    if result == "done":
        ret = gather(tx, goal)
        notice = Attention(
            id=f"finished:{goal.id}",
            kind="finished",
            subject=goal.id,
            goal=goal.id,
            text=clip(as_markdown(ret), 8000),
            created=tx.now,
        )
        attention.tell_owner(tx, DoneNotice(**asdict(notice), result=ret), _channel(goal))


def halt(tx: Transaction, goal: Goal, kind: attention.Kind, subject: str, text: str) -> None:
    """Tell the owner that the goal has stalled, spent its budget or failed, and needs them."""
    goal, result = get(tx, Goal, goal.id), HALTS[kind]
    due = _is_due(tx, goal, result)
    item = attention.raise_item(tx, kind, subject, text, goal=goal.id, told=_channel(goal) if due else None)
    if item and due:
        _give(tx, goal, gather(tx, goal, item))


def last_return(tx: Transaction, goal: str) -> Returned | None:
    return tx.first(Returned, "goal = ? ORDER BY event DESC", goal)


def still_stands(tx: Transaction, last: Returned) -> bool:
    """Whether a return is still true, which it is until the owner sets the goal going again."""
    sql = "SELECT 1 FROM events WHERE goal = ? AND id > ? AND kind IN ('goal.resumed', ?) LIMIT 1"
    return not (
        _continued(tx, last) or tx.value(sql, last.goal, last.event, _SETS_GOING.get(last.result, ""))
    )


def _continued(tx: Transaction, last: Returned) -> bool:
    sql = "SELECT 1 FROM events WHERE goal = ? AND id > ? AND kind = ? LIMIT 1"
    return bool(tx.value(sql, last.goal, last.event, EventKind.GOAL_CONTINUED))


def reply_key(return_turn: str) -> str:
    return f"return:{return_turn}"


def carry(tx: Transaction, turn: Turn, most: int) -> list[Returned]:
    """Give the returns that the steward's model has yet to hear. One is heard once its turn completes."""
    unheard = "conversation = ? AND NOT heard"
    completed = "EXISTS (SELECT 1 FROM turns WHERE turns.id = returns.carrier AND state = 'completed')"
    tx.run(f"UPDATE returns SET heard = TRUE WHERE {unheard} AND {completed}", turn.conversation)
    waiting = tx.all(Returned, f"{unheard} ORDER BY event LIMIT ?", turn.conversation, most)
    return [tx.update(returned, carrier=turn.id) for returned in waiting]


def _is_due(tx: Transaction, goal: Goal, result: Result) -> bool:
    if goal.origin is None:
        return False
    last = last_return(tx, goal.id)
    if last is None:
        return True
    if _continued(tx, last):
        return True
    return last.result != "done" and (result == "done" or not still_stands(tx, last))


def _give(tx: Transaction, goal: Goal, ret: Report) -> None:
    conversation = get(tx, Conversation, ret.conversation or "")
    turn = turns.queue_turn(tx, TurnKind.RETURN, conversation=conversation.id, requester=SERVICE.name)
    turns.end_turn(tx, turn.id, turns.Ending(text=as_markdown(ret)))
    tx.update(conversation, updated=tx.now)
    tx.emit(EventKind.GOAL_RETURNED, goal=goal.id, result=ret.result, to=conversation.id)
    tx.insert(
        Returned(
            id=turn.id, goal=goal.id, conversation=conversation.id, result=ret.result, event=last_event(tx)
        )
    )
    outbox.owe(tx, _route(goal), "return", reply_key(turn.id), ret)


def _route(goal: Goal) -> Route | None:
    return goal.origin.route if goal.origin else None


def _channel(goal: Goal) -> str | None:
    return route.channel if (route := _route(goal)) else None
