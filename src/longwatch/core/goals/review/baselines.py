"""How each of the owner's checks did on the files without the goal's work.

These are no evidence and no door shows them, since a hidden check's counts are among them.
"""

from collections.abc import Sequence

from longwatch.core.base.model import Evidence, Goal
from longwatch.core.goals import evidence, standing
from longwatch.core.goals.evidence import HIDDEN, CheckResult
from longwatch.core.goals.review.counts import Count, count_tests
from longwatch.store.transaction import Row, Transaction

_KEY = "goal = ? AND digest = ?"
_PATIENCE = 120  # seconds; the work may have been to mend a hang


class Baseline(Row, frozen=True, kw_only=True):
    table = "baselines"
    goal: str
    digest: str
    passed: bool
    counts: tuple[dict[str, Count], ...]  # for each command, of which only the hidden checks have several


def find(tx: Transaction, goal: Goal, check: str) -> Baseline | None:
    return tx.first(Baseline, _KEY, goal.id, _digest(goal, check))


def to_run(tx: Transaction, goal: Goal, checks: Sequence[str]) -> dict[str, bool]:
    """These checks as far as the last that lacks a baseline, and whether each does: any may build for it."""
    had = set(tx.column("SELECT digest FROM baselines WHERE goal = ?", goal.id))
    lacking = {check: _digest(goal, check) not in had for check in checks}
    while lacking and not next(reversed(lacking.values())):
        lacking.popitem()
    return lacking


def time_limit(tx: Transaction, goal: Goal, check: str) -> float:
    """A check that is known to be slow gets that much longer."""
    ran = tx.first(Evidence, "goal = ? AND command = ? ORDER BY number DESC", goal.id, check)
    return min(goal.budget.check_seconds, _PATIENCE + (2 * ran.seconds if ran else 0))


def keep(tx: Transaction, goal: Goal, check: str, runs: Sequence[CheckResult | Evidence]) -> None:
    """No `runs` say that it ran out of time."""
    digest, counts = _digest(goal, check), tuple(count_tests(run.output) for run in runs)
    tx.send(f"DELETE FROM baselines WHERE {_KEY}", goal.id, digest)
    tx.insert(Baseline(goal=goal.id, digest=digest, passed=all(run.passed for run in runs), counts=counts))


def keep_survey(tx: Transaction, goal: Goal, snapshot: str, checks: Sequence[str]) -> None:
    """From the run that began the goal, or its latest round."""
    for found in filter(None, evidence.latest(tx, goal.id, snapshot, checks)):
        keep(tx, goal, found.command, [found])


def keep_from_push(tx: Transaction, goal: Goal, checks: Sequence[str]) -> bool:
    """From the run on the last round's commit, which then stands for this round's survey. False if it can't.

    It can if the round begins at that very commit, in the same sandbox, and each check passed there.
    """
    round, pushed = goal.round, goal.pull and goal.pull.pushed
    if not (round and round.footing and pushed) or round.afresh:
        return False
    if (round.footing.start, round.number - 1) != (pushed.commit, pushed.round):
        return False
    on_commit = "goal = ? AND command = ? AND snapshot = ? AND survey AND turn IS NULL ORDER BY number DESC"
    runs = (tx.first(Evidence, on_commit, goal.id, check, evidence.UNKNOWN) for check in checks)
    passed = [run for run in runs if run and run.passed and run.command in pushed.checks]
    if len(passed) < len(checks):
        return False
    for run in passed:
        keep(tx, goal, run.command, [run])
    return True


def failed_among(tx: Transaction, goal: Goal, checks: Sequence[str]) -> list[str]:
    failed = set(tx.column("SELECT digest FROM baselines WHERE goal = ? AND NOT passed", goal.id))
    return [check for check in checks if _digest(goal, check) in failed]


def _digest(goal: Goal, check: str) -> str:
    return standing.digest(f"{check}\0{goal.hidden}" if check == HIDDEN else check)
