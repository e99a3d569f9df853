"""A stop's record. Its target is frozen as it is stored, so no replay can reach a newer turn."""

from collections.abc import Sequence
from typing import Literal

from longwatch.core.base import outbox
from longwatch.core.base.actors import Actor
from longwatch.core.base.model import Route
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
    return stop if running else _complete(tx, stop)


def interrupt(tx: Transaction, actor: Actor, target: str, running: Sequence[str]) -> None:
    """Stop these turns, if there are any, as a side effect of some other change."""
    if running:
        freeze(tx, actor, target, running)


def complete_after(tx: Transaction, turn: str) -> None:
    """Complete each stop that waited only for this turn, which has ended."""
    for stop in tx.all(Stop, "ended IS NULL ORDER BY created"):
        still_running = f"SELECT 1 FROM turns WHERE id IN ({marks(stop.turns)}) AND ended IS NULL"
        if turn in stop.turns and not tx.value(still_running, *stop.turns):
            _complete(tx, stop)


def _complete(tx: Transaction, stop: Stop) -> Stop:
    stop = tx.update(stop, ended=tx.now)
    tx.emit(
        EventKind.STOP_COMPLETED, stop=stop.id, target=stop.target, result=stop.result, cleared=stop.cleared
    )
    outbox.owe(tx, stop.route, "receipt", f"receipt:{stop.id}", stop)
    return stop


def pending(tx: Transaction, target: str) -> bool:
    return bool(tx.value("SELECT 1 FROM stops WHERE ended IS NULL AND target = ?", target))
