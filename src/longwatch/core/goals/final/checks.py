"""Which checks a goal's final files must pass."""

from collections.abc import Sequence

from longwatch.core.base.model import Evidence, Goal, Todo
from longwatch.core.goals import evidence, standing
from longwatch.core.goals.final import blame, luck
from longwatch.store.transaction import Transaction
from longwatch.text import one_line
from longwatch.texts import Phrase, joined


def final_checks(tx: Transaction, goal: Goal, last: Todo | None = None, most: int = 2**62) -> tuple[str, ...]:
    """Give the goal's own checks and the first `most` of its todos', each once. `last` is about to finish."""
    own = last.lasting_checks if last else ()
    checks = dict.fromkeys((*own, *evidence.goal_checks(goal), *standing.commands(tx, goal.id, most)))
    return tuple(sorted(checks, key=evidence.HIDDEN.__eq__))  # last, since each failure is a guess


def owners_checks(tx: Transaction, goal: Goal, snapshot: str | None) -> list[str]:
    """The owner's checks that vouch for these files. One that held once, before later work, does not."""
    checked = "SELECT todo FROM evidence WHERE goal = ? AND snapshot = ? ORDER BY number DESC LIMIT 100"
    once = [
        check
        for todo in tx.all(Todo, f"id IN ({checked}) AND state = 'done' ORDER BY number", goal.id, snapshot)
        if todo.check_once and evidence.all_passed(tx, goal.id, snapshot, todo.checks)
        for check in todo.checks
    ]
    return [check for check in dict.fromkeys((*once, *final_checks(tx, goal))) if check != evidence.PREMERGE]


def all_hold(tx: Transaction, goal: Goal, snapshot: str | None, last: Todo | None = None) -> bool:
    """Whether each final check has passed on these files, and not by luck."""
    checks = final_checks(tx, goal, last)
    passed = evidence.all_passed(tx, goal.id, snapshot, checks)
    return passed and not luck.unproven(tx, goal, snapshot, checks)


def with_preceding(tx: Transaction, goal: Goal, command: str, last: Todo | None = None) -> Sequence[str]:
    """Give a final check after those that the owner listed before it, which may build what it needs."""
    if command == evidence.HIDDEN:
        return final_checks(tx, goal, last)
    holder = standing.holder(tx, goal.id, command)
    lists = (
        last.lasting_checks if last else (),
        goal.always,
        goal.checks,
        holder.lasting_checks if holder else (),
    )
    return next((each[: each.index(command) + 1] for each in lists if command in each), (command,))


def describe_failure(tx: Transaction, goal: Goal, failed: Evidence) -> str:
    """Also says whose check it is, if it is a finished todo's, and what is known to have broken it."""
    holder = standing.holder(tx, goal.id, failed.command)
    whose = None
    if holder and failed.command not in evidence.goal_checks(goal):
        message = 'That is the owner\'s check of {} "{}", and it must still pass at the end of the goal.'
        whose = Phrase(message, holder.id, one_line(holder.title, 80))
    return joined("\n\n", [evidence.describe_failure(failed), whose, blame.explain(tx, failed)])
