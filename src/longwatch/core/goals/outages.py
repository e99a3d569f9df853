"""A model's server that is down or overloaded. That is no stall: the goal waits, longer each time."""

from itertools import takewhile

from longwatch.core.base.model import Goal
from longwatch.store.transaction import Transaction

CODES = ("rate_limit", "model_unavailable")
_GAPS = (5, 15, 45, 135, 405, 1200, 1800)  # about an hour in all


def retry_at(tx: Transaction, goal: Goal) -> float | None:
    """When the goal may try the model again, if that is not yet."""
    ends = _failures(tx, goal) if goal.spent.turns else []
    if streak := len(ends) % _patience(goal):
        moment = ends[0] + _GAPS[min((streak - 1) // goal.workers, len(_GAPS) - 1)]
        return moment if moment > tx.now else None
    return None


def outlasted(tx: Transaction, goal: Goal) -> bool:
    """Whether the failure just stored is one too many. A resumed goal gets the same patience again."""
    failures = len(_failures(tx, goal))
    return failures > 0 and failures % _patience(goal) == 0


def _patience(goal: Goal) -> int:
    # A person at a terminal whose model has never answered has more likely set it up wrongly.
    return goal.workers * (3 if goal.runner and not goal.spent.tokens else len(_GAPS) + 1)


def _failures(tx: Transaction, goal: Goal) -> list[float]:
    """When each of the latest unbroken run of such turns ended, the newest first."""
    sql = "SELECT error, ended FROM turns WHERE goal = ? AND ended IS NOT NULL ORDER BY number DESC LIMIT ?"
    recent = sorted(tx.rows(sql, goal.id, 48 * goal.workers), key=lambda row: -row[1])
    return [ended for _, ended in takewhile(lambda row: row[0] and row[0]["code"] in CODES, recent)]
