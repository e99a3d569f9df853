"""Which checks a goal's final files must pass."""

from collections.abc import Sequence

from longwatch.core.base.model import Evidence, Goal, Todo
from longwatch.core.goals import evidence, standing
from longwatch.core.goals.final import blame
from longwatch.store.transaction import Transaction
from longwatch.text import one_line
from longwatch.texts import Phrase, joined


def final_checks(tx: Transaction, goal: Goal, last: Todo | None = None, most: int = 2**62) -> tuple[str, ...]:
    """Give the goal's own checks and the first `most` of its todos', each once. `last` is about to finish."""
    own = last.lasting_checks if last else ()
    checks = dict.fromkeys((*evidence.goal_checks(goal), *standing.commands(tx, goal.id, most), *own))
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


def listed_checks(goal: Goal) -> tuple[str, ...]:
    """The goal's own commands, in the order in which one may build for the next."""
    return tuple(dict.fromkeys((*goal.always, *goal.checks)))


def with_preceding(tx: Transaction, goal: Goal, command: str, last: Todo | None = None) -> Sequence[str]:
    """Give a check after those that may build for it: the goal's own, and those before it in a todo."""
    if command == evidence.HIDDEN:
        return final_checks(tx, goal, last)
    listed = listed_checks(goal)

    def in_its_todos(check: str) -> list[str]:
        todos = filter(None, (standing.holder(tx, goal.id, check), last))
        earlier = [each for todo in todos for each in _up_to(todo.lasting_checks, check)]
        return [*(each for each in earlier if each not in listed and check not in goal.always), check]

    wanted = _up_to(listed, command) or (*listed, command)
    return tuple(dict.fromkeys(each for check in wanted for each in in_its_todos(check)))


def in_order(tx: Transaction, goal: Goal, checks: Sequence[str], last: Todo | None = None) -> list[str]:
    """These checks, each after those that may build for it."""
    return list(dict.fromkeys(each for check in checks for each in with_preceding(tx, goal, check, last)))


def for_other_files(tx: Transaction, goal: Goal, last: Todo | None = None) -> list[str]:
    """The final checks in order, for a baseline or a merge. A receipt is only of the goal's own change."""
    ordered = in_order(tx, goal, final_checks(tx, goal, last), last)
    return [check for check in ordered if check != evidence.PREMERGE]


def _up_to(checks: Sequence[str], command: str) -> Sequence[str]:
    return checks[: checks.index(command) + 1] if command in checks else ()


def describe_failure(tx: Transaction, goal: Goal, failed: Evidence) -> str:
    """Also says whose check it is, if it is a finished todo's, and what is known to have broken it."""
    holder = standing.holder(tx, goal.id, failed.command)
    whose = None
    if holder and failed.command not in evidence.goal_checks(goal):
        message = 'That is the owner\'s check of {} "{}", and it must still pass at the end of the goal.'
        whose = Phrase(message, holder.id, one_line(holder.title, 80))
    return joined("\n\n", [evidence.describe_failure(failed), whose, blame.explain(tx, failed)])
