"""Finding things by id, and listing them a page at a time."""

import re
from typing import Any, TypeVar

from longwatch.core.base.values import Page
from longwatch.errors import Code, Invalid, NotFound
from longwatch.store.transaction import Row, Transaction
from longwatch.text import one_line, storable
from longwatch.texts import Action, Phrase
from longwatch.texts.actions import Do

R = TypeVar("R", bound=Row)
T = TypeVar("T")
PAGE = 50
_WHERE_TO_LOOK = {
    "Goal": (Do.SEE_GOALS, "goal list"),
    "Todo": (Do.SEE_GOALS, "todo list GOAL"),
    "Gate": (Do.SEE_STATUS, "gate list"),
    "Conversation": (Do.SEE_CONVERSATIONS, "conversation list"),
    "Workspace": (Do.SEE_WORKSPACES, "workspace list"),
    "Schedule": (Do.SEE_SCHEDULES, "schedule list"),
}


def get(tx: Transaction, kind: type[R], id: str) -> R:
    if found := get_if(tx, kind, id, "TRUE"):
        return found
    noun = Phrase(kind.__name__.lower())
    where, command = _WHERE_TO_LOOK.get(kind.__name__, (Do.SEE_STATUS, "status"))
    raise NotFound(
        Code.NOT_FOUND,
        "there is no {} '{}'; {}",
        noun,
        one_line(id, 40),
        Action(where, "see `longwatch {}`", command),
    )


def get_if(tx: Transaction, kind: type[R], id: str, where: str, *values: Any) -> R | None:
    """The row with this id, however it was typed, if it also meets the condition."""
    return tx.first(kind, f"id = ? AND {where}", id.strip().lower(), *values)


def known(value: T | None) -> T:
    """Assert that an optional field is set, as a work turn's todo always is."""
    assert value is not None
    return value


def window(limit: int | None, offset: int = 0) -> str:
    """The LIMIT clause; None asks for everything."""
    if not (0 <= offset < 2**62 and 0 <= (limit or 0) < 2**62):
        raise Invalid(Code.BAD_PAGE, "the limit and offset must be whole numbers from 0 up; correct them")
    return f"LIMIT {2**62 if limit is None else limit:d} OFFSET {offset:d}"


def containing(column: str, search: str) -> tuple[str, list[str]]:
    """A condition that a column has every word of `search`, with its values. A word stays text."""
    conditions, patterns = [], []
    for word in storable(search[:200]).split()[:10]:
        # SQLite lowers only ASCII, and so does PostgreSQL in some locales.
        cases = {word} if word.isascii() else {word, word.lower(), word.upper(), word.capitalize()}
        conditions.append(" OR ".join([f"LOWER({column}) LIKE LOWER(?) ESCAPE '!'"] * len(cases)))
        patterns += ["%" + re.sub("[%_!]", r"!\g<0>", each) + "%" for each in cases]
    return " AND ".join(f"({each})" for each in conditions) or "TRUE", patterns


def page(
    tx: Transaction, kind: type[R], where: str, *values: Any, order: str, limit: int | None, offset: int
) -> Page[R]:
    items = tx.all(kind, f"{where} ORDER BY {order} {window(limit, offset)}", *values)
    return Page(items, tx.value(f"SELECT COUNT(*) FROM {kind.table} WHERE {where}", *values))
