"""Stopping and steering whatever an id names. Every door comes through here."""

from longwatch.core.base import events
from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Conversation, Goal, Todo, Turn, TurnState
from longwatch.core.base.values import Route
from longwatch.core.goals import goals, notes
from longwatch.core.goals.notes import Note
from longwatch.core.turns import conversations, stops, turns
from longwatch.core.turns.stops import Stop
from longwatch.errors import Code, Forbidden, Invalid
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.texts import Action
from longwatch.texts.actions import Do


def stop(
    tx: Transaction, actor: Actor, id: str, route: Route | None = None, sent: float | None = None
) -> Stop:
    """Stop a turn, a conversation or a goal. Stopping a goal's turn pauses it too, or another would start.

    `sent` is when the stop was written, by the same clock as each turn's own: nothing later is touched.
    """
    target = events.find(tx, id)
    if isinstance(target, Todo):
        message = "{} is a todo; {}"
        raise Invalid(
            Code.TODO,
            message,
            target.id,
            Action(Do.STOP, "stop its goal with `longwatch stop {}`", target.goal),
        )
    if isinstance(target, Goal):
        return goals.stop_goal(tx, actor, target, route)
    actor.require("stop a turn", "member", "service")
    if isinstance(target, Turn) and target.state is not TurnState.RUNNING:
        current, waiting = None, [target] if target.state is TurnState.QUEUED else []
    elif isinstance(target, Turn) and target.stop:
        current, waiting = target, []  # a repeat, which must not drop what was sent since the first
    else:
        conversation = target.conversation if isinstance(target, Turn) else target.id
        current = target if isinstance(target, Turn) else conversations.running(tx, conversation)
        waiting = [get(tx, Turn, id) for id in conversations.queued(tx, conversation)]
    if sent is not None:
        current = current if current and current.sent <= sent else None
        waiting = [turn for turn in waiting if turn.sent <= sent]
    if current and current.goal:
        return goals.stop_goal(tx, actor, get(tx, Goal, current.goal), route, target.id)
    first = current or next(iter(waiting), None)
    if first and not conversations.may_direct(actor, first):
        raise Forbidden(Code.FORBIDDEN, "only the turn's requester or the owner can stop it; ask one of them")
    running, queued = [current.id] if current else [], [turn.id for turn in waiting]
    stored = stops.freeze(tx, actor, target.id, running, queued, route, finished=isinstance(target, Turn))
    for id in queued:
        turns.end_turn(tx, id, turns.Ending())
    return stored


def steer(tx: Transaction, actor: Actor, id: str, text: str) -> Turn | Note:
    """Correct running work. In a chat that is a message; in a goal, a note that later turns read too."""
    target = events.find(tx, id)
    goal = target.id if isinstance(target, Goal) else target.goal
    if goal is not None:
        return steer_goal(tx, actor, goal, text)
    conversation = target.id if isinstance(target, Conversation) else getattr(target, "conversation", "")
    return conversations.send(tx, actor, conversation, text, steer=True)


def steer_goal(tx: Transaction, actor: Actor, goal: str, text: str) -> Note:
    actor.require("steer a goal", "steward")
    note = notes.add_note(tx, actor, goal, text, correction=True)
    for turn in turns.running_turns(tx, note.goal):
        if turn.todo:
            turns.emit(tx, EventKind.TURN_STEERING, turn, note=note.id)
    return note
