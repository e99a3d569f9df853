"""A stop's record. Its target is frozen as it is stored, so no replay can reach a newer turn."""

from collections.abc import Sequence
from typing import Literal

from longwatch.core.base import outbox
from longwatch.core.base.actors import Actor
from longwatch.core.base.model import Turn
from longwatch.core.base.values import Route
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Row, Transaction, marks


class Stop(Row, frozen=True, kw_only=True):
    table = "stops"
    id: str
    target: str  # what was named
    turns: tuple[str, ...]  # what was running then
    cleared: int  # how many queued messages it dropped
    result: Literal["stopped", "finished", "idle"]
    requester: str
    route: Route | None
    created: float
    ended: float | None = None  # set once every process of its turns is gone


def freeze(
    tx: Transaction,
    actor: Actor,
    target: str,
    running: Sequence[str],
    queued: Sequence[str] = (),
    route: Route | None = None,
    finished: bool = False,
) -> Stop:
    """Mark these turns so that they can end only as stopped. Their runners then end their processes."""
    stop = Stop(
        id=f"x{tx.number('x')}",
        target=target,
        turns=tuple(running),
        cleared=len(queued),
        result="stopped" if running or queued else "finished" if finished else "idle",
        requester=actor.name,
        route=route,
        created=tx.now,
    )
    tx.insert(stop)
    for turn in (*running, *queued):
        sql = "UPDATE turns SET stop = COALESCE(stop, ?) WHERE id = ? RETURNING goal, conversation"
        goal, conversation = tx.rows(sql, stop.id, turn)[0]
        tx.emit(
            EventKind.TURN_STOPPING,
            goal=goal,
            conversation=conversation,
            turn=turn,
            stop=stop.id,
            by=actor.name,
        )
    return stop if _still_runs(tx, stop) else _complete(tx, stop)


def interrupt(tx: Transaction, actor: Actor, target: str, running: Sequence[str]) -> None:
    """Stop these turns, if there are any, as a side effect of some other change."""
    if running:
        freeze(tx, actor, target, running)


def halt(tx: Transaction, turn: Turn) -> None:
    """Note that a stopped turn's processes are gone, so that no stop waits while its changes are saved."""
    if tx.value("SELECT 1 FROM turns WHERE id = ? AND stop IS NOT NULL AND ended IS NULL", turn.id):
        tx.emit(EventKind.TURN_HALTED, goal=turn.goal, conversation=turn.conversation, turn=turn.id)
        complete_after(tx, turn.id)


def complete_after(tx: Transaction, turn: str) -> None:
    """Complete each stop that waited only for this turn, which has ended or halted."""
    for stop in tx.all(Stop, "ended IS NULL ORDER BY created"):
        if turn in stop.turns and not _still_runs(tx, stop):
            _complete(tx, stop)


def _still_runs(tx: Transaction, stop: Stop) -> bool:
    halted = "SELECT 1 FROM events WHERE events.turn = turns.id AND events.kind = ?"
    sql = f"SELECT 1 FROM turns WHERE id IN ({marks(stop.turns)}) AND ended IS NULL AND NOT EXISTS ({halted})"
    return bool(stop.turns and tx.value(sql, *stop.turns, EventKind.TURN_HALTED.value))


def _complete(tx: Transaction, stop: Stop) -> Stop:
    stop = tx.update(stop, ended=tx.now)
    tx.emit(
        EventKind.STOP_COMPLETED, stop=stop.id, target=stop.target, result=stop.result, cleared=stop.cleared
    )
    outbox.owe(tx, stop.route, "receipt", f"receipt:{stop.id}", stop)
    return stop


def pending(tx: Transaction, target: str) -> bool:
    return bool(tx.value("SELECT 1 FROM stops WHERE ended IS NULL AND target = ?", target))


def unsaved(tx: Transaction, target: str) -> bool:
    """Whether a stopped turn of the target has yet to end. Its changes land before it does."""
    sql = "SELECT 1 FROM turns WHERE state = 'running' AND stop IS NOT NULL AND ? IN (id, goal, conversation)"
    return bool(tx.value(sql, target))
