"""The one run that can verify a goal: all of its final checks, in order and with their repeats.

No other pass counts. It may have come before its build, after a command that is no final check, or in
another sandbox. So the goal keeps a digest of all that the run depended on, and compares it at its end.
"""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal, Todo
from longwatch.core.goals import evidence, standing
from longwatch.core.goals.final.checks import final_checks, in_order
from longwatch.store.transaction import Transaction


def record(tx: Transaction, goal: Goal, snapshot: str, ran: Sequence[str], last: Todo | None = None) -> None:
    """`goal` is as the run found it. It is void if other commands are now due, or another order."""
    now = get(tx, Goal, goal.id)
    checks = final_checks(tx, now, last)
    if list(ran) == in_order(tx, now, checks, last):
        tx.update(now, closing=replace(now.closing, passed=_terms(goal, snapshot, checks)))


def all_hold(tx: Transaction, goal_id: str, snapshot: str | None, last: Todo | None = None) -> bool:
    """Whether the goal as it now is has had that run on these files. `last` is about to finish."""
    goal = get(tx, Goal, goal_id)
    if not (checks := final_checks(tx, goal, last)):
        return True
    is_same = goal.closing.passed == _terms(goal, snapshot, checks)
    return is_same and evidence.all_passed(tx, goal.id, snapshot, checks)


def _terms(goal: Goal, snapshot: str | None, checks: Sequence[str]) -> str:
    sandbox = goal.machine, goal.dir, goal.access, goal.protect, goal.hide
    return standing.digest(msgspec.json.encode([snapshot, checks, goal.hidden, sandbox]).decode())
