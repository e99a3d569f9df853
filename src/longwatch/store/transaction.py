"""One transaction, and the mapping between rows and structs. SQL is written once, with `?` for values."""

from collections.abc import Callable, Generator, Iterable, Sequence
from functools import cache, lru_cache
from typing import Any, ClassVar, Protocol, TypeVar

import msgspec
from msgspec import Struct

from longwatch.store.kinds import EventKind
from longwatch.texts import Phrase, english


class Row(Struct, frozen=True, kw_only=True):
    """A struct with a field for each column of `table`. Structs, tuples and dicts are kept as JSON."""

    table: ClassVar[str]


R = TypeVar("R", bound=Row)


class Event(Row, frozen=True, kw_only=True):
    """One change. Writers take turns, so ids rise in commit order and a reader never skips one."""

    table = "events"
    id: int
    at: float
    kind: EventKind
    goal: str | None = None
    todo: str | None = None
    conversation: str | None = None
    turn: str | None = None
    data: dict[str, Any] = {}


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...

    def fetchall(self) -> list[Any]: ...


class Connection(Protocol):
    def begin(self, write: bool, aside: bool = False) -> tuple[int, str | None, float]:
        """Start a transaction. Gives the format, any fence, and the time.

        A write waits its turn; one made `aside` does so only where the database insists.
        """

    def execute(self, sql: str, values: Sequence[Any]) -> Cursor: ...

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    def run_script(self, script: str) -> None:
        """Run a migration's statements inside the open transaction."""

    def compact(self) -> None:
        """Give back the space of deleted rows, where the database does not see to that itself."""

    def load(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        """Insert any number of rows, the quickest way."""

    def stream(self, sql: str, types: Sequence[str]) -> Generator[Sequence[Any], None, None]:
        """A query's rows, of any number, whose columns have these SQL types."""

    def table_names(self) -> set[str]: ...

    def commit(self, wake: bool) -> None: ...

    def rollback(self) -> None: ...

    def close(self) -> None: ...


_PLAIN = frozenset([str, int, float, bool, type(None)])  # most values, told apart by one look-up
_JSON = (tuple, dict, list, Struct)


def _bound(values: Iterable[Any], keep: Callable[[Any], str] = english) -> list[Any]:
    return [value if type(value) in _PLAIN else _encode(value, keep) for value in values]


def _encode(value: Any, keep: Callable[[Any], str]) -> Any:
    if isinstance(value, _JSON):
        return msgspec.json.encode(value, enc_hook=keep).decode()
    return keep(value) if isinstance(value, Phrase) else value


def _digest(text: str) -> str:
    from hashlib import sha256  # most commands store no phrase

    return sha256(text.encode(errors="replace")).hexdigest()


@cache
def insert_sql(table: str, columns: tuple[str, ...]) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks(columns)})"


@lru_cache(512)
def _select_sql(kind: type[Row], where: str) -> str:
    return f"SELECT {', '.join(kind.__struct_fields__)} FROM {kind.table} WHERE {where}"


def marks(values: Sequence[object]) -> str:
    """The `?, ?` for an IN list."""
    return ", ".join("?" * len(values))


class Transaction:
    def __init__(self, connection: Connection, now: float) -> None:
        self.connection = connection
        self.now = now
        self.emitted = False
        self.withdrawn: list[tuple[str, ...]] = []

    def run(self, sql: str, *values: Any) -> int:
        """Run a statement, and count the rows that it changed."""
        return self.connection.execute(sql, _bound(values, self._keep)).rowcount

    def run_many(self, sql: str, rows: Iterable[Iterable[Any]]) -> None:
        self.connection.execute_many(sql, map(_bound, rows))

    def send(self, sql: str, *values: Any) -> None:
        """Run a statement without waiting for it. Its error may come out as late as the commit."""
        self.connection.execute(sql, _bound(values, self._keep))

    def _keep(self, phrase: Phrase) -> str:
        """Store a phrase's parts, and give the English that takes its place in the row."""
        text = english(phrase)
        # One without values may be a stored text on its way back, whose parts must not be lost.
        again = "UPDATE SET parts = excluded.parts" if phrase.values or phrase.named else "NOTHING"
        sql = f"INSERT INTO phrases (digest, parts) VALUES (?, ?) ON CONFLICT (digest) DO {again}"
        self.send(sql, _digest(text), phrase.parts())
        return text

    def recall(self, text: str) -> Phrase | None:
        """Find the phrase that was stored as this text, if it was one."""
        parts = self.value("SELECT parts FROM phrases WHERE digest = ?", _digest(text))
        return Phrase.from_parts(parts) if parts else None

    def rows(self, sql: str, *values: Any) -> list[Any]:
        return self.connection.execute(sql, _bound(values)).fetchall()

    def column(self, sql: str, *values: Any) -> list[Any]:
        return [row[0] for row in self.rows(sql, *values)]

    def value(self, sql: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, *values)
        return rows[0][0] if rows else None

    def all(self, kind: type[R], where: str, *values: Any) -> list[R]:
        fields = kind.__struct_fields__
        rows = self.connection.execute(_select_sql(kind, where), _bound(values)).fetchall()
        return [msgspec.convert(dict(zip(fields, row, strict=True)), kind) for row in rows]

    def first(self, kind: type[R], where: str, *values: Any) -> R | None:
        found = self.all(kind, f"{where} LIMIT 1", *values)
        return found[0] if found else None

    def insert(self, row: R) -> R:
        self.send(insert_sql(row.table, row.__struct_fields__), *msgspec.structs.astuple(row))
        return row

    def insert_many(self, kind: type[R], rows: Iterable[R]) -> None:
        self.connection.load(
            kind.table, kind.__struct_fields__, map(_bound, map(msgspec.structs.astuple, rows))
        )

    def update(self, row: R, **changes: Any) -> R:
        """Write just these columns of the row with this `id`."""
        columns = ", ".join(f"{name} = ?" for name in changes)
        self.send(f"UPDATE {row.table} SET {columns} WHERE id = ?", *changes.values(), row.id)  # type: ignore[attr-defined]
        return msgspec.structs.replace(row, **changes)

    def number(self, prefix: str, count: int = 1) -> int:
        """Reserve `count` numbers for ids with this prefix, and give the first. None is ever used twice."""
        last: int = self.value(
            "INSERT INTO counters (prefix, last) VALUES (?, ?) "
            "ON CONFLICT (prefix) DO UPDATE SET last = counters.last + excluded.last RETURNING last",
            prefix,
            count,
        )
        return last - count + 1

    def withdraw(self, *grant: str) -> None:
        """Say that a grant is being taken back, so that a restore does not give it again."""
        self.withdrawn.append(grant)

    def emit(
        self,
        kind: EventKind,
        /,
        *,
        goal: str | None = None,
        todo: str | None = None,
        conversation: str | None = None,
        turn: str | None = None,
        **data: Any,
    ) -> None:
        """Append an event. Its commit wakes every process that follows the store."""
        self.send(
            "INSERT INTO events (id, at, kind, goal, todo, conversation, turn, data) "
            "VALUES ((SELECT COALESCE(MAX(id), 0) + 1 FROM events), ?, ?, ?, ?, ?, ?, ?)",
            *(self.now, kind, goal, todo, conversation, turn, data),
        )
        self.emitted = True


def last_event(tx: Transaction) -> int:
    return int(tx.value("SELECT COALESCE(MAX(id), 0) FROM events"))
