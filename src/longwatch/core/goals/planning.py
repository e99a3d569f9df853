"""What an agent may do to the plan from inside its turn."""

from collections.abc import Sequence

from msgspec import Struct

from longwatch.core.base.actors import AGENT
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Gate, Goal, Todo, TodoState
from longwatch.core.goals import dependencies, gates, monitors, notes, readiness, todos
from longwatch.core.turns import turns
from longwatch.errors import Code, Conflict, Forbidden, Invalid, NotFound
from longwatch.store.transaction import Transaction, last_event
from longwatch.text import one_line, require_text

_LONGEST_PLAN = 200
_LONGEST_WAIT = 30 * 86400


class Step(Struct, frozen=True, forbid_unknown_fields=True):
    """A new todo, or with `id` a change to one. `after` holds ids, or titles from the same plan."""

    title: str | None = None
    details: str | None = None
    check: str | None = None
    after: tuple[str, ...] | None = None
    id: str | None = None
    priority: int | None = None
    drop: bool = False


def plan(tx: Transaction, turn: str, steps: Sequence[Step]) -> tuple[list[Todo], bool]:
    """Apply the whole plan or none of it. Gives its todos, and whether anything changed."""
    mine = _todo_of(tx, turn)
    if not 0 < len(steps) <= _LONGEST_PLAN:
        raise Invalid(Code.BAD_PLAN, "a plan holds from 1 to {} todos; send it in parts", _LONGEST_PLAN)
    before = last_event(tx)
    planned = [_find_or_add(tx, turn, mine, step) for step in steps]
    by_title = {todo.title: todo.id for todo in planned}
    for step, todo in zip(steps, planned, strict=True):
        if step.drop and todo.id == get(tx, Goal, todo.goal).plan.todo:
            raise Forbidden(Code.FORBIDDEN, "only the owner can do without a plan; finish to show it")
        if step.drop:
            todos.drop_todo(tx, AGENT, todo.id)
            continue
        after = None if step.after is None else [by_title.get(name, name) for name in step.after]
        if after is not None and todo.author == "owner":
            after += dependencies.needs(tx, todo.id)
        checks = [step.check] if step.check else None
        todos.edit_todo(tx, AGENT, todo.id, step.title, checks, after, step.priority, details=step.details)
    for todo in planned:
        if stranded := readiness.stranded_by(tx, todo.id):
            message = "{} could never start, because it waits for {}; drop it too, or give it another `after`"
            raise Conflict(Code.BAD_PLAN, message, ", ".join(stranded), todo.id)
        is_its_own = todo.author == "agent" and get(tx, Todo, todo.id).ended is None
        if is_its_own and (dropped := readiness.dropped_needs(tx, todo.id)):
            raise Conflict(
                Code.BAD_PLAN, "{} can't wait for {}, which was dropped", todo.id, ", ".join(dropped)
            )
    return [get(tx, Todo, todo.id) for todo in planned], last_event(tx) != before


def ask_owner(tx: Transaction, turn: str, question: str, options: Sequence[str] = ()) -> Gate:
    todo = _todo_of(tx, turn)
    return gates.open_gate(tx, AGENT, todo.goal, question, [todo.id], options)


def wait(tx: Transaction, turn: str, until: float | None, command: str | None) -> None:
    if until is None and not command:
        raise Invalid(Code.BAD_WAIT, "say what to wait for: give `until` or `command`")
    if until is not None and until > tx.now + _LONGEST_WAIT:
        raise Invalid(Code.BAD_WAIT, "a wait lasts at most 30 days; ask the owner instead")
    todo = readiness.unfinished_todo(tx, _todo_of(tx, turn).id)
    monitors.park(tx, todo, until, todos.require_checks([command])[0] if command else None)


def note(tx: Transaction, turn: str, text: str) -> None:
    notes.add_note(tx, AGENT, _todo_of(tx, turn).id, text)


def _todo_of(tx: Transaction, turn: str) -> Todo:
    return get(tx, Todo, known(turns.live(tx, turn).todo))


def _find_or_add(tx: Transaction, turn: str, mine: Todo, step: Step) -> Todo:
    todo = _titled(tx, turn, mine.goal, step) if step.id is None else get(tx, Todo, step.id)
    if todo.goal != mine.goal or (todo.state is TodoState.CLAIMED and todo.id != mine.id):
        message = "{} is another goal's or another worker's; leave it as it is"
        raise Forbidden(Code.FORBIDDEN, message, todo.id)
    return todo


def _titled(tx: Transaction, turn: str, goal: str, step: Step) -> Todo:
    """Find the todo with this title, so that a repeated plan revises its todos and doesn't double them."""
    title = require_text("todo", step.title or "")
    # A whole title is too long to index, and given a bare `title = ?` SQLite passes over the index.
    same = "goal = ? AND ended IS NULL AND substr(title, 1, 100) = ? AND title || '' = ?"
    if todo := tx.first(Todo, same, goal, title[:100], title):
        return todo
    if step.drop:
        raise NotFound(Code.NOT_FOUND, 'no unfinished todo is titled "{}"; give its id', one_line(title))
    return tx.update(todos.add_todo(tx, AGENT, goal, title), planner=turn)
