"""Each claim that a todo is done, and why it did not hold if it did not."""

from longwatch.core.base.model import Todo, Turn
from longwatch.core.turns import turns
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Row, Transaction
from longwatch.text import one_line


class Refusal(Row, frozen=True, kw_only=True):
    table = "refusals"
    id: str
    goal: str
    todo: str
    turn: str | None  # None if the todo was done, and the goal's last checks or its reviewer sent it back
    of_goal: int  # which one it is, from 1
    of_todo: int
    created: float
    summary: str  # what the agent claimed
    failure: str  # what it was told


def record_finish(tx: Transaction, turn: Turn, summary: str, failure: str | None) -> None:
    """Add an agent's finish to its turn's record. With a `failure`, it was refused."""
    tx.send("UPDATE turns SET refused = ? WHERE id = ?", failure is not None, turn.id)
    if failure is None:
        turns.emit(tx, EventKind.FINISH_ACCEPTED, turn, summary=summary)
        return
    refusal = _record(tx, str(turn.goal), str(turn.todo), turn.id, summary, failure)
    reason = one_line(failure.partition("\n")[0], 200)
    turns.emit(tx, EventKind.FINISH_REFUSED, turn, reason=reason, refusal=refusal.id)


def record_sent_back(tx: Transaction, todo: Todo, failure: str) -> None:
    _record(tx, todo.goal, todo.id, None, todo.summary or "", failure)


def latest(tx: Transaction, goal: str, limit: int) -> list[Refusal]:
    """The goal's last refusals, newest first."""
    return tx.all(Refusal, "goal = ? ORDER BY of_goal DESC LIMIT ?", goal, limit)


def earlier_failures(tx: Transaction, todo: str, turn: str, limit: int) -> list[str]:
    """What the todo's last finishes before this turn were told, newest first."""
    sql = "SELECT failure FROM refusals WHERE todo = ? AND COALESCE(turn, '') <> ? ORDER BY of_todo DESC"
    return tx.column(f"{sql} LIMIT ?", todo, turn, limit)


def count_of(tx: Transaction, todo: str) -> int:
    return tx.value("SELECT MAX(of_todo) FROM refusals WHERE todo = ?", todo) or 0


def _record(tx: Transaction, goal: str, todo: str, turn: str | None, summary: str, failure: str) -> Refusal:
    number = 1 + (tx.value("SELECT MAX(of_goal) FROM refusals WHERE goal = ?", goal) or 0)
    return tx.insert(
        Refusal(
            id=f"{goal}.{number}",
            goal=goal,
            todo=todo,
            turn=turn,
            of_goal=number,
            of_todo=count_of(tx, todo) + 1,
            created=tx.now,
            summary=summary,
            failure=failure,
        )
    )
