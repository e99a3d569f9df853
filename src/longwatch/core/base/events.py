"""Reading the event log."""

from collections.abc import Collection

from longwatch.core.base.lookup import PAGE, get, window
from longwatch.core.base.model import Conversation, Goal, Todo, Turn
from longwatch.errors import Code, NotFound
from longwatch.store.transaction import Event, Transaction, last_event, marks
from longwatch.text import one_line
from longwatch.texts import Action
from longwatch.texts.actions import Do

Subject = Goal | Todo | Conversation | Turn
_KINDS: dict[str, type[Subject]] = {"g": Goal, "t": Todo, "c": Conversation, "u": Turn}


def find(tx: Transaction, id: str) -> Subject:
    """The goal, todo, conversation or turn with this id."""
    kind = _KINDS.get(id.strip().lower()[:1])
    if kind is None:
        message = "'{}' is no goal, todo, conversation or turn; {}"
        raise NotFound(
            Code.NOT_FOUND, message, one_line(id, 40), Action(Do.SEE_STATUS, "see `longwatch status`")
        )
    return get(tx, kind, id)


def concerns(event: Event, id: str) -> bool:
    return id in (event.goal, event.todo, event.conversation, event.turn)


def list_events(
    tx: Transaction,
    subject: str | None = None,
    *,
    after: int | None = None,
    before: int | None = None,
    text: bool = True,
    kinds: Collection[str] | None = None,
    limit: int | None = PAGE,
) -> list[Event]:
    """Oldest first: the first events after `after`, or else the last ones. `text` includes agents' words."""
    bounds = {"id > ?": after, "id < ?": before}
    conditions: dict[str, object] = {test: id for test, id in bounds.items() if id is not None}
    if subject is not None:
        found = find(tx, subject)
        conditions[f"{type(found).__name__.lower()} = ?"] = found.id
    where = " AND ".join([*conditions, "TRUE" if text else "kind <> 'turn.text'"])
    if kinds:
        where += f" AND kind IN ({marks(list(kinds))})"
    order = "id DESC" if after is None else "id"
    events = tx.all(Event, f"{where} ORDER BY {order} {window(limit)}", *conditions.values(), *(kinds or ()))
    return events[::-1] if after is None else events


def count_events(tx: Transaction, subject: str | None = None) -> int:
    if subject is None:
        return last_event(tx)  # ids have no gaps
    found = find(tx, subject)
    return int(tx.value(f"SELECT COUNT(*) FROM events WHERE {type(found).__name__.lower()} = ?", found.id))
