"""The stretches between two snapshots in which an agent had the files.

What changes outside them is the owner's or a check's doing: no progress, and not for `goal undo` to revert.
"""

from itertools import takewhile

from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Goal, GoalState, Turn
from longwatch.core.turns import turns
from longwatch.errors import Code, Conflict
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Row, Transaction

# Two machines may each have a folder at the same path.
_OPEN = """folder = ? AND last IS NULL AND (SELECT machine FROM goals WHERE id = spans.goal)
    = (SELECT machine FROM goals WHERE id = ?)"""


class Span(Row, frozen=True, kw_only=True):
    table = "spans"
    id: str
    number: int
    goal: str
    turn: str | None  # None for an undo
    folder: str
    first: str
    last: str | None = None  # None while the agent is at work, or if its runner died
    doubtful: bool = (
        False  # made after a crash, by nobody knows whom: judged as the agent's, but never undone
    )


def open_span(
    tx: Transaction, goal: str, turn: str | None, folder: str, snapshot: str, doubtful: bool = False
) -> None:
    close_span(tx, folder, snapshot, goal)
    n = tx.number("span")
    tx.insert(
        Span(id=f"span{n}", number=n, goal=goal, turn=turn, folder=folder, first=snapshot, doubtful=doubtful)
    )


def close_span(tx: Transaction, folder: str, snapshot: str, goal: str) -> None:
    """Close whichever span is open in this goal's folder."""
    tx.run(f"DELETE FROM spans WHERE {_OPEN} AND first = ?", folder, goal, snapshot)
    tx.run(f"UPDATE spans SET last = ? WHERE {_OPEN}", snapshot, folder, goal)


def discard_span(tx: Transaction, folder: str, goal: str) -> None:
    """What changed in the open span was not the agent's doing: a check's, or a switch of branch."""
    tx.run(f"DELETE FROM spans WHERE {_OPEN}", folder, goal)


def record_span(tx: Transaction, goal: str, turn: str | None, folder: str, first: str, last: str) -> None:
    open_span(tx, goal, turn, folder, first)
    close_span(tx, folder, last, goal)


def abandoned(tx: Transaction, folder: str, goal: str) -> tuple[Span, float] | None:
    """The span that any goal's dead runner left open in this folder, and how long ago it was last heard."""
    span = tx.first(Span, _OPEN, folder, goal)
    turn = span and tx.first(Turn, "id = ? AND ended IS NOT NULL", span.turn)
    return (span, tx.now - (turn.started or 0) - turn.seconds) if span and turn else None


def close_abandoned(tx: Transaction, span: Span, heard: str, present: str) -> None:
    """`heard` holds the changes that were made while the runner was known to be alive."""
    if tx.first(Span, "id = ? AND last IS NULL", span.id):
        open_span(tx, span.goal, span.turn, span.folder, heard, doubtful=True)
        close_span(tx, span.folder, present, span.goal)


def list_spans(tx: Transaction, goal: str, folder: str | None) -> list[Span]:
    return tx.all(Span, "goal = ? AND folder = ? ORDER BY number", goal, folder)


def is_new(tx: Transaction, goal: Goal, turn: str, snapshot: str) -> bool:
    """Whether the turn changed the files, to a state that the goal has not been in before."""
    if goal.start and snapshot == goal.start.snapshot:
        return False
    reached_by = tx.column("SELECT DISTINCT turn FROM spans WHERE goal = ? AND last = ?", goal.id, snapshot)
    return reached_by == [turn]


def is_undone(spans: list[Span]) -> bool:
    """A redo is recorded as the undo of an undo."""
    return len(list(takewhile(lambda span: span.turn is None, reversed(spans)))) % 2 == 1


def to_undo(tx: Transaction, actor: Actor, goal_id: str, redo: bool | None = None) -> tuple[Goal, list[Span]]:
    """What an undo reverts: the last undo if nothing has happened since, else all the goal's work.

    A caller that may retry says which it means with `redo`, so that a repeat is refused.
    """
    actor.require("undo a goal")
    goal = get(tx, Goal, goal_id)
    if goal.worktree:
        message = "goal {} never touched your folder; delete its branch to discard it"
        raise Conflict(Code.ON_BRANCH, message, goal.id)
    if goal.state is GoalState.ACTIVE and not goal.manual and turns.running_turns(tx, goal.id):
        message = "goal {} is at work; stop it first with `longwatch stop {}`"
        raise Conflict(Code.RUNNING, message, goal.id, goal.id)
    if goal.machine and goal.dir and (writer := turns.writer_of(tx, goal.machine, goal.dir)):
        raise Conflict(Code.RUNNING, "turn {} is writing in {}; stop it or wait for it", writer, goal.dir)
    spans = list_spans(tx, goal.id, goal.folder)
    if redo is False and is_undone(spans):
        raise Conflict(Code.UNDONE, "goal {} is undone already; to take that back, redo it", goal.id)
    if redo and not is_undone(spans):
        raise Conflict(Code.NOT_UNDONE, "goal {} is not undone; there is nothing to redo", goal.id)
    certain = [span for span in spans if not span.doubtful]
    return goal, spans[-1:] if spans and spans[-1].turn is None else certain


def record_undo(tx: Transaction, goal: Goal, first: str, last: str) -> None:
    record_span(tx, goal.id, None, known(goal.folder), first, last)
    tx.emit(EventKind.GOAL_UNDONE, goal=goal.id)
