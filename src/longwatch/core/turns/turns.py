"""The one state machine of chat, work, review and replan turns: queued, running, then one ending."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from longwatch.core.base import outbox
from longwatch.core.base.lookup import PAGE, get, known, page
from longwatch.core.base.model import Conversation, Goal, HostSession, Runner, Turn, TurnKind, TurnState
from longwatch.core.base.money import Price
from longwatch.core.base.values import Page, Problem
from longwatch.core.turns import approvals, budgets, spending, stops
from longwatch.errors import Code, Conflict
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.texts import Phrase

# With `goal IS NOT NULL`, SQLite would go through every turn that any goal has had.
GOALS_AT_WORK = "SELECT COALESCE(goal, '') FROM turns WHERE state = 'running'"
INTERRUPTED = Problem(
    Code.INTERRUPTED, Phrase("the turn was interrupted when longwatch stopped; send it again to go on")
)


class Ending(Struct, frozen=True):
    text: str = ""
    files: tuple[str, ...] = ()
    error: Problem | None = None
    remarks: tuple[Problem, ...] = ()
    resets: float | None = None  # when a usage limit ends
    at: float | None = None  # when its runner was last seen, if that has died


class Said(Struct, frozen=True):
    """A piece of a running turn's transcript."""

    turn: Turn
    kind: EventKind
    data: dict[str, Any]


def emit(tx: Transaction, kind: EventKind, turn: Turn, /, **data: Any) -> None:
    tx.emit(kind, goal=turn.goal, todo=turn.todo, conversation=turn.conversation, turn=turn.id, **data)


def queue_turn(tx: Transaction, kind: TurnKind, **fields: Any) -> Turn:
    number = tx.number("u")
    fields.setdefault("sent", tx.now)
    return tx.insert(Turn(id=f"u{number}", number=number, kind=kind, state=TurnState.QUEUED, **fields))


def start_turn(tx: Transaction, turn: Turn, runner: Runner, folder: str | None) -> Turn:
    """Give a queued turn to a runner. No other turn may write `folder` meanwhile."""
    turn = tx.update(
        turn,
        state=TurnState.RUNNING,
        started=tx.now,
        runner=runner.id,
        machine=runner.machine,
        folder=folder,
        joins=None,
    )
    emit(tx, EventKind.TURN_STARTED, turn, kind=turn.kind, runner=runner.id)
    return turn


def live(tx: Transaction, id: str) -> Turn:
    """Give the turn if it may still act. Late output of a stopped or replaced turn is refused here."""
    turn = get(tx, Turn, id)
    if turn.state is not TurnState.RUNNING or turn.stop:
        raise Conflict(Code.TURN_ENDED, "turn {} has been stopped; do nothing more", turn.id)
    return turn


def goal_of(tx: Transaction, id: str) -> Goal:
    """The goal of a turn that may still act."""
    return get(tx, Goal, known(live(tx, id).goal))


def attach_session(tx: Transaction, id: str, session: HostSession, price: Price | None = None) -> None:
    """Record the host's own conversation. This is the last step before a prompt is sent."""
    turn = live(tx, id)
    if price is None:
        goal = get(tx, Goal, turn.goal) if turn.goal else None
        pool = (goal or get(tx, Conversation, known(turn.conversation))).pool
        budgets.require_no_cost_cap(tx, goal, pool, session.model)
    tx.update(turn, model=session.model, price=price)
    tx.run("UPDATE conversations SET session = ? WHERE id = ?", session, turn.conversation)
    emit(
        tx,
        EventKind.TURN_PROMPTED,
        turn,
        model=session.model,
        provider=session.provider,
        exact_usage=session.exact_usage,
    )


def record_said(tx: Transaction, pieces: Sequence[Said]) -> None:
    running = set(tx.column("SELECT id FROM turns WHERE state = 'running' AND stop IS NULL"))
    for piece in pieces:
        if piece.turn.id in running:
            emit(tx, piece.kind, piece.turn, **piece.data)


def end_turn(tx: Transaction, id: str, ending: Ending) -> Turn | None:
    """Store a turn's ending, once its work has ceased. None if it had ended already."""
    turn = get(tx, Turn, id)
    if turn.ended is not None:
        return None
    spending.charge(tx, id, until=ending.at)
    if turn.stop:
        state, ending = TurnState.STOPPED, Ending(remarks=ending.remarks)
    else:
        state = TurnState.FAILED if ending.error else TurnState.COMPLETED
    turn = tx.update(
        get(tx, Turn, id),
        state=state,
        text=ending.text,
        files=ending.files,
        error=ending.error,
        remarks=ending.remarks,
        ended=tx.now,
    )
    if turn.conversation and ending.error and ending.error.code == Code.USAGE_LIMIT:
        budgets.hit_usage_limit(tx, get(tx, Conversation, turn.conversation).agent, ending.resets)
    elif turn.conversation and turn.tokens and state is TurnState.COMPLETED and budgets.any_usage_limit(tx):
        budgets.lift_usage_limit(tx, get(tx, Conversation, turn.conversation).agent)
    approvals.deny_pending(tx, turn.id)
    emit(tx, EventKind.TURN_ENDED, turn, kind=turn.kind, state=state, error=ending.error, joined=turn.joins)
    outbox.owe(tx, turn.route, "answer", f"answer:{turn.id}", replace(turn, input=""))
    for correction in tx.all(
        Turn, "conversation = ? AND state = 'queued' AND joins = ?", turn.conversation, id
    ):
        leave_queued(tx, correction)
    if turn.stop:
        stops.complete_after(tx, turn.id)
    return turn


def leave_queued(tx: Transaction, turn: Turn) -> Turn:
    """Tell the sender that this message waits for a turn of its own."""
    turn = tx.update(turn, joins=None)
    emit(tx, EventKind.TURN_WAITING, turn)
    outbox.owe(tx, turn.route, "queued", f"queued:{turn.id}", replace(turn, input=""))
    return turn


def last_turns_on(tx: Transaction, todo: str, limit: int) -> list[Turn]:
    return tx.all(Turn, "todo = ? ORDER BY number DESC LIMIT ?", todo, limit)


def running_turns(tx: Transaction, goal: str | None = None) -> list[Turn]:
    if goal is None:
        return sorted(tx.all(Turn, "state = 'running'"), key=lambda turn: turn.number)
    return tx.all(Turn, "state = 'running' AND goal = ? ORDER BY number", goal)


def writer_of(tx: Transaction, machine: str, folder: str) -> str | None:
    """Find the running turn that has this folder, or one above or below it, to itself."""
    sql = "SELECT id, folder FROM turns WHERE state = 'running' AND machine = ? AND folder IS NOT NULL"
    mine = folder.rstrip("/") + "/"
    for id, other in tx.rows(sql, machine):
        theirs = other.rstrip("/") + "/"
        if mine.startswith(theirs) or theirs.startswith(mine):
            return str(id)
    return None


def require_no_writer(tx: Transaction, machine: str, folder: str) -> None:
    if writer := writer_of(tx, machine, folder):
        raise Conflict(Code.RUNNING, "turn {} is writing in {}; stop it or wait for it", writer, folder)


def list_turns(tx: Transaction, subject: str, limit: int | None = PAGE, offset: int = 0) -> Page[Turn]:
    """List a goal's or a conversation's turns, newest first."""
    column = "goal" if subject.startswith("g") else "conversation"
    return page(tx, Turn, f"{column} = ?", subject, order="number DESC", limit=limit, offset=offset)
