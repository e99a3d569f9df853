"""Short memories that later turns of a goal read."""

from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import PAGE, get, page
from longwatch.core.base.model import Goal, Todo
from longwatch.core.base.values import Page
from longwatch.core.goals import readiness
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Event, Row, Transaction
from longwatch.text import one_line, require_text


class Note(Row, frozen=True, kw_only=True):
    table = "notes"
    id: str
    number: int
    goal: str
    todo: str | None
    author: str  # a role
    text: str
    created: float


def add_note(tx: Transaction, actor: Actor, subject: str, text: str, *, correction: bool = False) -> Note:
    """Leave a note on `subject`, a goal or a todo. A `correction` must be heard before the goal ends."""
    actor.require("leave a note", "steward", "worker", "agent", "service")
    todo = get(tx, Todo, subject) if subject.strip().lower().startswith("t") else None
    goal = readiness.unfinished_goal(tx, todo.goal if todo else subject)
    number = tx.number("n")
    note = Note(
        id=f"n{number}",
        number=number,
        goal=goal.id,
        todo=todo.id if todo else None,
        author=actor.role,
        text=require_text("note", text),
        created=tx.now,
    )
    said = {"by": actor.name, "text": one_line(text, 300)} | ({"correction": note.id} if correction else {})
    tx.emit(EventKind.NOTE_ADDED, goal=goal.id, todo=note.todo, **said)
    return tx.insert(note)


def unheard_corrections(tx: Transaction, goal: str) -> list[Note]:
    """Those that came after the last worker was briefed, and reached no worker's turn. Oldest first."""
    last_claim = "SELECT id FROM events WHERE goal = ? AND kind = ? ORDER BY id DESC LIMIT 1"
    briefed = tx.value(last_claim, goal, EventKind.TODO_CLAIMED) or 0

    def since(kind: EventKind, field: str) -> list[str | None]:
        found = tx.all(Event, "goal = ? AND id > ? AND kind = ? ORDER BY id", goal, briefed, kind)
        return [event.data.get(field) for event in found]

    heard = since(EventKind.TURN_STEERED, "by")
    return [get(tx, Note, id) for id in since(EventKind.NOTE_ADDED, "correction") if id and id not in heard]


def list_notes(tx: Transaction, goal: str, limit: int | None = PAGE, offset: int = 0) -> Page[Note]:
    """List notes, newest first."""
    return page(tx, Note, "goal = ?", get(tx, Goal, goal).id, order="number DESC", limit=limit, offset=offset)
