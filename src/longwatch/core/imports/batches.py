"""Adding many todos at once: all of them, or none."""

from array import array
from collections import Counter
from collections.abc import Sequence
from itertools import starmap

from msgspec import Struct

from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Todo, TodoState
from longwatch.core.goals import dependencies, readiness, todos
from longwatch.core.imports.drafts import Draft
from longwatch.errors import Code, Invalid
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.text import one_line, require_text, storable
from longwatch.texts import Phrase

Links = dict[int, tuple[int, ...]]  # what each new todo waits for, by number
_AMBIGUOUS = 0


class Imported(Struct, frozen=True):
    goal: str
    total: int
    first: str
    last: str
    open: int = 0
    done: int = 0
    dropped: int = 0
    first_dropped: str | None = None
    remarks: tuple[str, ...] = ()  # on what was left out of the file


def import_todos(
    tx: Transaction, actor: Actor, goal_id: str, drafts: Sequence[Draft], *, remarks: tuple[str, ...] = ()
) -> Imported:
    actor.require("import todos")
    goal = readiness.unfinished_goal(tx, goal_id)
    todos.require_room(goal, len(drafts))
    first = tx.number("t", len(drafts))
    links = _links(tx, goal.id, drafts, first)
    _refuse_cycle(drafts, links, first)

    older = {needed for needs in links.values() for needed in needs if needed < first}
    stored = {number: get(tx, Todo, f"t{number}").state for number in older}

    def state(number: int) -> str:
        return drafts[number - first].state if number >= first else stored[number]

    def todo(number: int, draft: Draft) -> Todo:
        waits = draft.state == "open" and any(state(needed) != "done" for needed in links.get(number, ()))
        return _todo(tx, goal.id, draft, number, waits)

    tx.insert_many(Todo, starmap(todo, enumerate(drafts, first)))
    pairs = ((number, needed) for number, needs in links.items() for needed in needs)
    dependencies.link(tx, ((f"t{number}", f"t{needed}", state(needed) == "done") for number, needed in pairs))
    counts = Counter(draft.state for draft in drafts)
    readiness.count(tx, goal.id, **counts)
    for dropped in {needed for needs in links.values() for needed in needs if state(needed) == "dropped"}:
        readiness.flag_if_stranding(tx, f"t{dropped}")
    imported = Imported(
        goal.id,
        len(drafts),
        f"t{first}",
        f"t{first + len(drafts) - 1}",
        counts["open"],
        counts["done"],
        counts["dropped"],
        next(
            (f"t{number}" for number in range(first, first + len(drafts)) if state(number) == "dropped"), None
        ),
        remarks,
    )
    tx.emit(
        EventKind.TODO_IMPORTED, goal=goal.id, total=imported.total, first=imported.first, last=imported.last
    )
    return imported


def _todo(tx: Transaction, goal: str, draft: Draft, number: int, waits: bool) -> Todo:
    try:
        if (draft.checks or draft.check_once) and draft.state == "done":
            raise Invalid(Code.UNCHECKED, "a todo with a check is done only by passing it; remove `done`")
        return Todo(
            id=f"t{number}",
            number=number,
            goal=goal,
            title=require_text("todo", draft.title),
            details=todos.require_details(draft.details),
            state=TodoState(draft.state),
            waits="dependency" if waits else None,
            priority=todos.require_priority(draft.priority),
            checks=todos.require_both_kinds(draft.checks, draft.check_once),
            check_once=todos.require_checks(draft.check_once),
            created=tx.now,
            ended=None if draft.state == "open" else tx.now,
        )
    except Invalid as error:
        raise draft.refusal(error.message) from None


def _links(tx: Transaction, goal: str, drafts: Sequence[Draft], first: int) -> Links:
    """Resolve each draft's `after`, which holds ids or titles from the file, or ids from the goal."""
    wanted = {name for draft in drafts for name in draft.after}
    known: dict[str, int] = {}
    for field in ("title", "name"):  # an id beats a title
        found: dict[str, int] = {}
        for number, draft in enumerate(drafts, first):
            if (name := getattr(draft, field)) in wanted:
                found[name] = _AMBIGUOUS if name in found else number
        known |= found

    def resolve(name: str, draft: Draft) -> int:
        if name not in known:
            stored = "SELECT number FROM todos WHERE id = ? AND goal = ?"
            known[name] = tx.value(stored, storable(name).lower(), goal)
        if known[name] in (None, _AMBIGUOUS):
            fits = (
                Phrase("no todo") if known[name] is None else Phrase("several todos; give each its own `id`")
            )
            raise draft.refusal(Phrase("`after` names '{}', which fits {}", one_line(name, 60), fits))
        return known[name]

    return {
        number: tuple({resolve(name, draft) for name in draft.after})
        for number, draft in enumerate(drafts, first)
        if draft.after
    }


def _refuse_cycle(drafts: Sequence[Draft], links: Links, first: int) -> None:
    def name(number: int) -> str:
        return f"{one_line(drafts[number - first].title, 30)} ({drafts[number - first].place})"

    if cycle := _find_cycle(links, first, len(drafts)):
        raise dependencies.cycle_error(cycle, name)


def _find_cycle(links: Links, first: int, count: int) -> list[int] | None:
    """Search depth first for a cycle. `graphlib` takes too much memory for a million todos."""
    on_path, followed = bytearray(count), array("L", [0]) * count  # how many of each one's links
    for start in links:
        path = [start]
        while path:
            needs, at = links.get(path[-1], ()), path[-1] - first
            on_path[at] = followed[at] < len(needs)
            if not on_path[at]:
                path.pop()
                continue
            needed = needs[followed[at]]
            followed[at] += 1
            if needed >= first and on_path[needed - first]:
                return [*path[path.index(needed) :], needed]
            if needed >= first:
                path.append(needed)
    return None
