"""Results of the checks that the service ran. Each counts for its own snapshot and no other."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import asdict, replace

from longwatch.core.base.lookup import PAGE, get, page
from longwatch.core.base.model import Evidence, Goal
from longwatch.core.base.values import Page
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.text import clip, one_line
from longwatch.texts import Phrase, joined

PREMERGE = "[premerge]"  # stands among a goal's checks for a valid `premerge` receipt
HIDDEN = "[hidden checks]"  # and for all of its hidden checks
HOLLOW = Phrase("the hidden checks ran fewer tests than they should, or passed with failures")  # their output
UNKNOWN = ""  # the snapshot of a check whose files were written while it ran
# A whole command is too long to index, and given a bare `command = ?` SQLite passes over the index.
_RUNS = "goal = ? AND snapshot = ? AND substr(command, 1, 100) = ? AND command || '' = ?"
_FLAKY = Phrase(
    "This check is flaky: it had passed on the same files. If your change or the code that it tests can be "
    "the cause, mend that. Otherwise finish again; the third time that this happens, the owner is asked."
)


class CheckResult(Struct, frozen=True):
    command: str
    passed: bool
    exit_code: int | None
    output: str
    seconds: float


def goal_checks(goal: Goal) -> tuple[str, ...]:
    """The goal's own. `final.checks.final_checks` adds those of its finished todos."""
    return tuple(
        dict.fromkeys(
            (*goal.always, *goal.checks, *[PREMERGE] * goal.premerge, *[HIDDEN] * bool(goal.hidden))
        )
    )


def record(
    tx: Transaction,
    goal: str,
    todo: str | None,
    turn: str | None,
    snapshot: str,
    result: CheckResult,
    survey: bool = False,
) -> Evidence:
    """Store a check's result. No door offers this, so nobody can submit a result of their own."""
    number = tx.number("e")
    evidence = Evidence(
        id=f"e{number}",
        number=number,
        goal=goal,
        todo=todo,
        turn=turn,
        snapshot=snapshot,
        survey=survey,
        created=tx.now,
        **asdict(result),
    )
    tx.emit(
        EventKind.CHECK_PASSED if result.passed else EventKind.CHECK_FAILED,
        goal=goal,
        todo=todo,
        turn=turn,
        evidence=evidence.id,
        command=one_line(result.command, 200),
        exit_code=result.exit_code,
        seconds=round(result.seconds, 3),
    )
    return tx.insert(evidence)


def detach(tx: Transaction, goal: str, snapshot: str, checks: Sequence[str]) -> None:
    """The last run of these checks was not on that snapshot after all."""
    for found in filter(None, latest(tx, goal, snapshot, checks)):
        tx.update(found, snapshot=UNKNOWN)


def outdate(tx: Transaction, goal: str, check: str | None = None) -> None:
    """The results of this check, or else of all, say nothing of how it would do now."""
    which, values = ("command = ?", [check]) if check else ("NOT outdated", [])
    tx.run(f"UPDATE evidence SET outdated = TRUE WHERE goal = ? AND {which}", goal, *values)


def require_new_run(tx: Transaction, goal: Goal) -> Goal:
    """Forget the last run of the final checks, after a change that no snapshot and no option shows."""
    return tx.update(goal, closing=replace(goal.closing, passed=None)) if goal.closing.passed else goal


def note_rewritten_tests(tx: Transaction, goal_id: str) -> None:
    goal = get(tx, Goal, goal_id)
    tx.update(goal, closing=replace(goal.closing, rewrote_tests=True))


def latest(tx: Transaction, goal: str, snapshot: str | None, checks: Sequence[str]) -> list[Evidence | None]:
    return [_last_run(tx, goal, snapshot, check) for check in checks]


def has_passed(tx: Transaction, goal: str, snapshot: str, check: str) -> bool:
    return snapshot != UNKNOWN and _last_run(tx, goal, snapshot, check, "AND passed") is not None


def _last_run(
    tx: Transaction, goal: str, snapshot: str | None, check: str, which: str = ""
) -> Evidence | None:
    where = f"{_RUNS} AND NOT outdated {which} ORDER BY number DESC"
    return tx.first(Evidence, where, goal, snapshot, check[:100], check)


def newest(tx: Transaction, goal: str) -> Evidence | None:
    return tx.first(Evidence, "goal = ? ORDER BY number DESC", goal)


def all_passed(tx: Transaction, goal: str, snapshot: str | None, checks: Sequence[str]) -> bool:
    return all(found and found.passed for found in latest(tx, goal, snapshot, checks))


def how_it_failed(evidence: Evidence) -> str:
    """Words that can follow a failed check's command."""
    if evidence.exit_code:
        return Phrase("failed with exit status {}", evidence.exit_code)
    return Phrase("did not finish" if evidence.exit_code is None else "does not count")


def describe_failure(evidence: Evidence) -> str:
    cause = Phrase("The check `{}` {}", clip(evidence.command, 500), how_it_failed(evidence))
    return joined(
        "\n", [Phrase("{}:", cause), clip(evidence.output, 4000), _FLAKY if evidence.flaky else None]
    )


def cut_short_in(tx: Transaction, goal: str, text: str) -> Evidence | None:
    """The last failure of which `text` quotes only a part."""
    if "bytes left out" not in text:
        return None
    failed = tx.all(Evidence, "goal = ? AND NOT passed ORDER BY number DESC LIMIT 10", goal)
    return next((each for each in failed if each.output[:500] in text and each.output not in text), None)


def list_evidence(tx: Transaction, goal: str, limit: int | None = PAGE, offset: int = 0) -> Page[Evidence]:
    """List a goal's check results, newest first."""
    return page(
        tx, Evidence, "goal = ?", get(tx, Goal, goal).id, order="number DESC", limit=limit, offset=offset
    )


def warn_if_red(tx: Transaction, goal: Goal, start: str) -> None:
    """No todo can finish while an `--always` check fails, so the owner hears if one does at the start."""
    for found in latest(tx, goal.id, start, goal.always):
        if found and not found.passed:
            tx.emit(EventKind.CHECK_RED_AT_START, goal=goal.id, command=one_line(found.command, 200))


def announce(tx: Transaction, goal: str, todo: str | None, turn: str | None, command: str) -> None:
    tx.emit(EventKind.CHECK_STARTED, goal=goal, todo=todo, turn=turn, command=one_line(command, 200))
