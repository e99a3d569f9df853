"""Adding many todos at once: all of them, or none."""

from collections import Counter
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

from msgspec import Struct

from longwatch.core import dependencies, readiness, todos
from longwatch.core.actors import Actor
from longwatch.core.model import Todo, TodoState
from longwatch.core.todo_files import Draft, at_line
from longwatch.errors import Invalid
from longwatch.store.transaction import Transaction
from longwatch.text import one_line, require_text


class Imported(Struct, frozen=True):
    goal: str
    total: int
    first: str
    last: str


def import_todos(tx: Transaction, actor: Actor, goal_id: str, drafts: Sequence[Draft]) -> Imported:
    actor.require("import todos")
    goal = readiness.unfinished_goal(tx, goal_id)
    todos.require_room(goal, len(drafts))
    first = tx.number("t", len(drafts))
    links = _links(tx, goal.id, drafts, first)
    tx.insert_many(Todo, (_todo(tx, goal.id, draft, number) for number, draft in enumerate(drafts, first)))
    pairs = ((todo, needed) for todo, needs in links.items() for needed in needs)
    tx.run_many("INSERT INTO dependencies (todo, needs) VALUES (?, ?)", pairs)
    readiness.refresh(tx, *links)
    readiness.count(tx, goal.id, **Counter(draft.state for draft in drafts))
    for dropped in (
        tx.column("SELECT id FROM todos WHERE goal = ? AND state = 'dropped'", goal.id) if links else ()
    ):
        readiness.flag_if_stranding(tx, dropped)
    imported = Imported(goal.id, len(drafts), f"t{first}", f"t{first + len(drafts) - 1}")
    tx.emit("todo.imported", goal=goal.id, total=imported.total, first=imported.first, last=imported.last)
    return imported


def _todo(tx: Transaction, goal: str, draft: Draft, number: int) -> Todo:
    try:
        if draft.checks and draft.state == "done":
            raise Invalid("unchecked", "a todo with a check is done only by passing it; remove `done`")
        return Todo(
            id=f"t{number}",
            number=number,
            goal=goal,
            title=require_text("todo", draft.title),
            state=TodoState(draft.state),
            priority=todos.require_priority(draft.priority),
            checks=todos.require_checks(draft.checks),
            created=tx.now,
            ended=None if draft.state == "open" else tx.now,
        )
    except Invalid as error:
        raise at_line(draft.line, error.message) from None


def _links(tx: Transaction, goal: str, drafts: Sequence[Draft], first: int) -> dict[str, set[str]]:
    """What each new todo waits for. `after` holds ids or titles from the file, or ids from the goal."""
    wanted = {name for draft in drafts for name in draft.after}
    known: dict[str, list[str]] = {}
    for field in ("title", "name"):  # an id beats a title
        found: dict[str, list[str]] = {}
        for number, draft in enumerate(drafts, first):
            if (name := getattr(draft, field)) in wanted:
                found.setdefault(name, []).append(f"t{number}")
        known |= found

    def resolve(draft: Draft) -> Iterator[str]:
        for name in draft.after:
            ids = known.get(name) or tx.column("SELECT id FROM todos WHERE id = ? AND goal = ?", name, goal)
            if len(ids) != 1:
                raise at_line(
                    draft.line, f"`after` names '{one_line(name, 60)}', which fits {len(ids)} todos"
                )
            yield ids[0]

    links = {f"t{number}": set(resolve(draft)) for number, draft in enumerate(drafts, first) if draft.after}
    try:
        TopologicalSorter(links).prepare()
    except CycleError as error:
        cycle = (drafts[int(id[1:]) - first] for id in reversed(error.args[1]))
        raise dependencies.cycle_error([f"{one_line(d.title, 30)} (line {d.line})" for d in cycle]) from None
    return links
