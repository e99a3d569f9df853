"""Turns that change nothing, and results that are refused alike: three get one replan, and then a gate."""

from longwatch.core.base.actors import SERVICE
from longwatch.core.base.model import Todo
from longwatch.core.goals import gates, monitors
from longwatch.core.goals.progress.failures import is_nearer, is_same
from longwatch.core.goals.progress.patience import PATIENCE
from longwatch.store.transaction import Transaction
from longwatch.text import clip, one_line
from longwatch.texts import Phrase, joined


def is_stalled(todo: Todo) -> bool:
    return max(todo.idle_turns, todo.same_failures) >= PATIENCE


def tally(tx: Transaction, todo: Todo, changed: bool, failure: str | None) -> Todo:
    """Count a turn: `changed` if it made a new snapshot or changed the plan. `headway` judges those."""
    if changed:
        return tx.update(todo, idle_turns=0, **({"failure": failure, "same_failures": 1} if failure else {}))
    return tx.update(todo, idle_turns=todo.idle_turns + 1, **_repeats(todo, failure))


def declare(tx: Transaction, todo: Todo) -> None:
    """Have the todo's next turn replan it, or go to a fallback."""
    tx.update(todo, same_failures=PATIENCE)


def forgive(tx: Transaction, todo: Todo) -> Todo:
    return tx.update(todo, idle_turns=0, same_failures=0)


def try_again(tx: Transaction, todo: Todo, replanned: bool, changed: bool) -> None:
    """Space out the next try of a todo that its turn left open, or ask the owner after a futile replan."""
    if replanned:
        forgive(tx, todo)
        if not changed:
            _ask(tx, todo)
    elif streak := max(todo.idle_turns, todo.same_failures - 1):
        monitors.park(tx, todo, tx.now + 0.5 * 2 ** (streak - 1))


def send_back(tx: Transaction, todo: Todo, failure: str) -> None:
    """Count a refusal of a finished todo by the goal's checks or reviewer, and ask the owner after many."""
    todo = tx.update(todo, **_repeats(todo, failure))
    if max(todo.idle_turns, todo.same_failures) > PATIENCE:  # its replan is behind it
        _ask(tx, forgive(tx, todo))


def _repeats(todo: Todo, failure: str | None) -> dict[str, object]:
    if failure is None:
        return {}
    same = is_same(failure, todo.failure or "") and not is_nearer(failure, [todo.failure or ""])
    return {"failure": failure, "same_failures": todo.same_failures + 1 if same else 1}


def _ask(tx: Transaction, todo: Todo) -> None:
    question = Phrase(
        '{} "{}" is stalled, and replanning did not help. How should it go on?', todo.id, one_line(todo.title)
    )
    last = Phrase("\n\nThe last failure:\n{}", Phrase(clip(todo.failure, 1500))) if todo.failure else ""
    gates.open_gate(tx, SERVICE, todo.goal, joined("", [question, last]), [todo.id], stall=True)
