"""One worker's hold on a todo. Every claim has a new token, which fences out each earlier holder."""

import os

from msgspec import Struct
from msgspec.structs import replace

from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get, get_if
from longwatch.core.base.model import Goal, Todo, TodoState
from longwatch.core.goals import decision, readiness
from longwatch.core.goals.decision import Reason
from longwatch.errors import Code, Conflict, Invalid
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.text import one_line, require_text
from longwatch.texts import Phrase

DEFAULT_SECONDS = 1800.0
_LONGEST = 86400


class Claim(Struct, frozen=True):
    todo: Todo | None
    reason: Reason
    detail: str
    lease: str | None = None
    expires: float | None = None


def claim(
    tx: Transaction, actor: Actor, goal_id: str, seconds: float = DEFAULT_SECONDS, name: str | None = None
) -> Claim:
    """Take the next ready todo, or learn why there is none."""
    actor.require("claim a todo", "worker")
    _require_length(seconds)
    holder = one_line(require_text("worker's name", name or actor.name), 80)
    goal = get(tx, Goal, goal_id)
    if goal.measure:
        raise Conflict(Code.BAD_MEASURE, "goal {} has a measure, so only a runner can work on it", goal.id)
    if goal.access.repository_only:
        message = "goal {} works on GitHub's text, so only a runner can work on it, in its sandbox"
        raise Conflict(Code.FORBIDDEN, message, goal.id)
    if goal.planning:
        raise Conflict(
            Code.NOT_APPROVED, "the plan of goal {} is not approved yet; claim a todo after that", goal.id
        )
    expire(tx, goal)
    decided = decision.decide(tx, goal, expired=True)
    if decided.todo is None:
        return Claim(None, decided.reason, decided.detail)
    if goal.protect and goal.start is None:
        message = "no runner has recorded {}'s protected files yet; start one, or use a manual goal"
        raise Conflict(Code.NO_START, message, goal.id)
    if not goal.roster.outside_workers:
        tx.update(goal, roster=replace(goal.roster, outside_workers=True))
    token = os.urandom(12).hex()
    todo = grant(tx, decided.todo, holder, token, seconds)
    if actor.role == "worker":
        tx.send("UPDATE leases SET worker = ? WHERE todo = ?", actor.name, todo.id)
    return Claim(todo, Reason.READY, f"{todo.id} is yours", token, tx.now + seconds)


def renew(tx: Transaction, actor: Actor, id: str, token: str, seconds: float | None = None) -> Claim:
    """Start the lease's time again; by default, for as long as it was claimed."""
    todo = held(tx, actor, id, token)
    if seconds is None:
        seconds = float(tx.value("SELECT seconds FROM leases WHERE todo = ?", todo.id))
    _require_length(seconds)
    tx.run("UPDATE leases SET seconds = ?, expires = ? WHERE todo = ?", seconds, tx.now + seconds, todo.id)
    tx.emit(EventKind.TODO_RENEWED, goal=todo.goal, todo=todo.id, expires=tx.now + seconds)
    return Claim(todo, Reason.READY, f"{todo.id} is still yours", token, tx.now + seconds)


def release(tx: Transaction, actor: Actor, id: str, token: str) -> Todo:
    return readiness.move(tx, held(tx, actor, id, token), TodoState.OPEN, EventKind.TODO_RELEASED)


def held(tx: Transaction, actor: Actor, id: str, token: str) -> Todo:
    """Give the todo, or refuse if this token is not its live lease."""
    actor.require("work on a todo", "worker")
    live = "EXISTS (SELECT 1 FROM leases WHERE todo = todos.id AND token = ? AND expires > ?)"
    if todo := get_if(tx, Todo, id, live, token, tx.now):
        return todo
    todo = get(tx, Todo, id)
    if todo.ended is not None:
        message = "todo {} is {} already; claim the next one"
        raise Conflict(Code.LEASE_LOST, message, todo.id, Phrase(todo.state))
    readiness.unfinished_goal(tx, todo.goal)
    message = "that lease on {} has expired or was replaced; claim the todo again"
    raise Conflict(Code.LEASE_LOST, message, todo.id)


def grant(tx: Transaction, todo: Todo, holder: str, token: str, seconds: float | None = None) -> Todo:
    """Lease the todo. With no `seconds`, the token is a turn's id and lasts as long as its runner's lease."""
    tx.send(
        "INSERT INTO leases (todo, goal, token, seconds, expires) VALUES (?, ?, ?, ?, ?)",
        *(todo.id, todo.goal, token, seconds, seconds and tx.now + seconds),
    )
    return readiness.move(tx, todo, TodoState.CLAIMED, EventKind.TODO_CLAIMED, holder=holder)


def expire(tx: Transaction, goal: Goal) -> None:
    for todo in readiness.lapsed(tx, goal):
        readiness.move(tx, get(tx, Todo, todo.id), TodoState.OPEN, EventKind.TODO_EXPIRED)


def revoke_outside(tx: Transaction, goal: Goal) -> None:
    """Take todos back from outside workers, who may never give them back as a turn does."""
    outside = "id IN (SELECT todo FROM leases WHERE goal = ? AND expires IS NOT NULL)"
    for todo in tx.all(Todo, outside, goal.id):
        readiness.move(tx, todo, TodoState.OPEN, EventKind.TODO_RELEASED)


def _require_length(seconds: float) -> None:
    if not 0 < seconds <= _LONGEST:
        raise Invalid(Code.BAD_LEASE, "a lease lasts at most 24 hours; ask for less, and renew it")
