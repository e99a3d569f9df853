"""A goal that has met a full disk. It waits, and its runner, which alone can see the disk, ends the wait."""

from itertools import takewhile

from longwatch.core.base import attention
from longwatch.core.base.model import Goal, Turn
from longwatch.core.base.values import Problem
from longwatch.core.goals.agents.outages import ended_since_resume
from longwatch.errors import Code
from longwatch.store.transaction import Transaction
from longwatch.texts import Phrase

LOOK_SECONDS = 2
_LONGEST_GAP = 1800


def met_one(turn: Turn) -> bool:
    return turn.error is not None and turn.error.code == Code.DISK_FULL


def begin_wait(tx: Transaction, goal: Goal, cause: Problem) -> None:
    text = Phrase("{} goes on by itself once there is room: {}", goal.id, Phrase(cause.message))
    attention.raise_item(tx, "disk", goal.id, text, goal=goal.id)


def why_waiting(tx: Transaction, goal: Goal) -> str | None:
    text: str | None = tx.value("SELECT text FROM attention WHERE id = ?", f"disk:{goal.id}")
    return text


def found_room(tx: Transaction, goal: Goal) -> bool:
    """Go on, but later each time in a row: a quota, or a disk that no runner sees, may still be full."""
    failed = list(takewhile(met_one, ended_since_resume(tx, goal.id, 12 * goal.workers)))
    repeats = (len(failed) - 1) // goal.workers
    if repeats > 0 and tx.now < (failed[0].ended or 0) + min(2**repeats, _LONGEST_GAP):
        return False
    end_wait(tx, goal)
    return True


def end_wait(tx: Transaction, goal: Goal) -> None:
    attention.clear(tx, "disk", goal.id)
