"""A model's server that is out of reach, down or overloaded. The goal waits, longer each time."""

from collections.abc import Iterator
from itertools import takewhile

from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal, Turn
from longwatch.errors import Code
from longwatch.store.transaction import Transaction

_CODES = (Code.RATE_LIMIT, Code.MODEL_UNAVAILABLE)
_GAPS = (5, 15, 45, 135, 405, 1200, 1800)  # about an hour in all
_SPELL = 600  # seconds of work after which a failure is a new outage, and not the last one going on


def met_one(turn: Turn) -> bool:
    return turn.error is not None and turn.error.code in _CODES


def retry_at(tx: Transaction, goal: Goal) -> float | None:
    """When the goal may try the model again, if that is not yet."""
    if failed := _failures(tx, goal):
        moment = (failed[0].ended or 0) + _GAPS[min((len(failed) - 1) // goal.workers, len(_GAPS) - 1)]
        return moment if moment > tx.now else None
    return None


def outlasted(tx: Transaction, goal: Goal) -> bool:
    """Whether the failure just stored is one too many."""
    failed = _failures(tx, goal)
    # A person at a terminal whose model has never answered has more likely set it up wrongly. A turn with
    # no model failed before that could matter, on the way to the account.
    doubtful = goal.runner and not goal.spent.tokens and all(turn.model for turn in failed)
    return len(failed) >= goal.workers * (3 if doubtful else len(_GAPS) + 1)


def ended_since_resume(tx: Transaction, goal: str, limit: int) -> Iterator[Turn]:
    """The goal's latest turns to end, the last first, back to when it was last resumed."""
    events = tx.column(
        "SELECT turn FROM events WHERE goal = ? AND kind IN ('turn.ended', 'goal.resumed') "
        "ORDER BY id DESC LIMIT ?",
        goal,
        limit,
    )
    return (get(tx, Turn, id) for id in takewhile(bool, events))


def _failures(tx: Transaction, goal: Goal) -> list[Turn]:
    """The turns that the present outage has ended, the newest first. A resumed goal starts anew."""
    sql = "SELECT ended, error FROM turns WHERE goal = ? AND ended IS NOT NULL ORDER BY number DESC LIMIT ?"
    recent = tx.rows(sql, goal.id, 48 * goal.workers)
    _, error = max(recent, key=lambda row: row[0], default=(0, None))
    if not error or error["code"] not in _CODES:  # as nearly always, so the events are spared
        return []
    failed = []
    for turn in takewhile(met_one, ended_since_resume(tx, goal.id, 48 * goal.workers)):
        failed.append(turn)
        if turn.tokens and turn.seconds > _SPELL:
            break
    return failed
