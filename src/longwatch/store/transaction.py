"""One transaction, and the mapping between rows and structs. SQL is written once, with `?` for values."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Protocol, TypeVar

import msgspec
from msgspec import Struct


class Row(Struct, frozen=True, kw_only=True):
    """Each field is a column of `table`. Structs, tuples and dicts are kept in JSON columns."""

    table: ClassVar[str]


R = TypeVar("R", bound=Row)


class Event(Row, frozen=True, kw_only=True):
    """One change. Writers take turns, so ids rise in commit order and a reader never skips one."""

    table = "events"
    id: int
    at: float
    kind: str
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
    def begin(self, write: bool) -> tuple[int, str | None, float]:
        """Start a transaction; a write waits its turn. Gives the format, any fence, and the time."""

    def execute(self, sql: str, values: Sequence[Any]) -> Cursor: ...

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    def commit(self, wake: bool) -> None: ...

    def rollback(self) -> None: ...

    def close(self) -> None: ...


def _bound(values: Iterable[Any]) -> list[Any]:
    return [
        msgspec.json.encode(value).decode() if isinstance(value, Struct | tuple | list | dict) else value
        for value in values
    ]


def _insert(kind: type[Row]) -> str:
    fields = kind.__struct_fields__
    return f"INSERT INTO {kind.table} ({', '.join(fields)}) VALUES ({marks(fields)})"


def marks(values: Sequence[object]) -> str:
    """The `?, ?` for an IN list."""
    return ", ".join("?" * len(values))


class Transaction:
    def __init__(self, connection: Connection, now: float) -> None:
        self.connection = connection
        self.now = now
        self.emitted = False

    def run(self, sql: str, *values: Any) -> int:
        """Run a statement, and count the rows that it changed."""
        return self.connection.execute(sql, _bound(values)).rowcount

    def run_many(self, sql: str, rows: Iterable[Iterable[Any]]) -> None:
        self.connection.execute_many(sql, map(_bound, rows))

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
        rows = self.rows(f"SELECT {', '.join(fields)} FROM {kind.table} WHERE {where}", *values)
        return [msgspec.convert(dict(zip(fields, row, strict=True)), kind) for row in rows]

    def first(self, kind: type[R], where: str, *values: Any) -> R | None:
        return next(iter(self.all(kind, f"{where} LIMIT 1", *values)), None)

    def insert(self, row: R) -> R:
        self.run(_insert(type(row)), *msgspec.structs.astuple(row))
        return row

    def insert_many(self, kind: type[R], rows: Iterable[R]) -> None:
        self.run_many(_insert(kind), map(msgspec.structs.astuple, rows))

    def update(self, row: R, **changes: Any) -> R:
        """Write just these columns of the row with this `id`."""
        columns = ", ".join(f"{name} = ?" for name in changes)
        self.run(f"UPDATE {row.table} SET {columns} WHERE id = ?", *changes.values(), row.id)  # type: ignore[attr-defined]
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

    def emit(
        self,
        kind: str,
        /,
        *,
        goal: str | None = None,
        todo: str | None = None,
        conversation: str | None = None,
        turn: str | None = None,
        **data: Any,
    ) -> None:
        """Append an event. Its commit wakes every process that follows the store."""
        self.run(
            "INSERT INTO events (id, at, kind, goal, todo, conversation, turn, data) "
            "VALUES ((SELECT COALESCE(MAX(id), 0) + 1 FROM events), ?, ?, ?, ?, ?, ?, ?)",
            *(self.now, kind, goal, todo, conversation, turn, data),
        )
        self.emitted = True


def last_event(tx: Transaction) -> int:
    return int(tx.value("SELECT COALESCE(MAX(id), 0) FROM events"))
