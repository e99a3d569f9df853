"""Whose work broke a final check that used to pass."""

from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from longwatch.core.base.goal_parts import Blame
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Evidence, Goal, Todo
from longwatch.core.goals import evidence, standing
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.text import one_line
from longwatch.texts import Phrase

_OUTSIDE = Phrase(
    "It passed earlier, and now fails even without the work that was done since. So the cause may be an edit "
    "of the owner's, or the machine. Keep the owner's edits: mend around them, or ask."
)


class Suspect(Struct, frozen=True):
    """What one todo wrote with no other's work in between. An undo has no todo."""

    todo: str | None
    spans: list[tuple[str, str]]


def needs_tracing(tx: Transaction, goal: Goal, failed: Evidence) -> bool:
    """Only a command can be tried on other files, and a flaky one says nothing of them."""
    is_command = failed.command in (*goal.checks, *goal.always) or standing.holder(
        tx, goal.id, failed.command
    )
    return bool(is_command) and not failed.flaky and recall(tx, failed) is None


def last_pass(tx: Transaction, failed: Evidence) -> Evidence | None:
    where = "goal = ? AND passed AND snapshot <> ? AND command = ? ORDER BY number DESC"
    return tx.first(Evidence, where, failed.goal, evidence.UNKNOWN, failed.command)


def suspects(tx: Transaction, goal: Goal, passed: Evidence) -> list[Suspect]:
    """Give the work that has landed since this pass, oldest first."""
    rows = tx.rows(
        "SELECT spans.turn, turns.id, turns.todo, turns.ended, first, last FROM spans "
        "LEFT JOIN turns ON turns.id = spans.turn "
        "WHERE spans.goal = ? AND spans.folder = ? AND last IS NOT NULL ORDER BY spans.number",
        goal.id,
        goal.folder,
    )
    later: list[tuple[str | None, tuple[str, str]]] = []
    for author, turn, todo, ended, first, last in rows:  # an outside worker's span names its todo
        if (author and author == (passed.turn or passed.todo)) or (ended and ended < passed.created):
            later.clear()
        else:
            later.append((todo if turn else author, (first, last)))
    return [Suspect(todo, [span for _, span in own]) for todo, own in groupby(later, lambda each: each[0])]


def record(tx: Transaction, goal_id: str, found: Blame) -> None:
    goal = get(tx, Goal, goal_id)
    tx.update(goal, closing=replace(goal.closing, blame=found))
    if found.todo:
        tx.emit(EventKind.CHECK_BROKEN, goal=goal.id, todo=found.todo, command=one_line(found.command, 200))


def recall(tx: Transaction, failed: Evidence) -> Blame | None:
    """What was found for this failure. It holds until the check passes again."""
    found = get(tx, Goal, failed.goal).closing.blame
    if found is None or found.command != failed.command or failed.flaky:
        return None
    passed = last_pass(tx, failed)
    return found if passed and passed.id == found.since else None


def to_give_back(tx: Transaction, failed: Evidence) -> Todo | None:
    """The finished todo that broke this check."""
    found = recall(tx, failed)
    return tx.first(Todo, "id = ? AND state = 'done'", found.todo) if found else None


def explain(tx: Transaction, failed: Evidence) -> str | None:
    if (found := recall(tx, failed)) is None:
        return None
    if found.todo is None:
        return _OUTSIDE
    message = (
        "It passes on the files from before the work on {}, and fails after it. That work changed: {}. "
        "Make the check pass without giving up what that work was for."
    )
    return Phrase(message, found.todo, ", ".join(one_line(path, 200) for path in found.files))
