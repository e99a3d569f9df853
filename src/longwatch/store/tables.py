"""A store's tables, as its migrations define them, and their rows in a form that fits both databases."""

import hashlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from longwatch.errors import Code, Conflict, Unavailable
from longwatch.store import schema
from longwatch.store.backend import Backend
from longwatch.store.sqlite import Sqlite
from longwatch.store.transaction import Connection

Values = Sequence[Any]
Progress = Callable[[str, int, int], None]  # a step's name, how much of it is done, and how much there is


class Table(Struct, frozen=True):
    name: str
    columns: tuple[str, ...]
    types: tuple[str, ...]


class Meter:
    """Counts one step's rows as they pass."""

    def __init__(self, progress: Progress | None, step: str, total: int) -> None:
        self.done = 0
        self._progress, self._step, self._total = progress, step, total
        self._show()

    def over(self, rows: Iterable[Values]) -> Iterator[Values]:
        for row in rows:
            self.done += 1
            if not self.done % 5000:
                self._show()
            yield row
        self._show()

    def _show(self) -> None:
        if self._progress:
            self._progress(self._step, self.done, self._total)


@cache
def tables_of(version: int) -> Sequence[Table]:
    """A format's tables, each after those that it refers to, read from a new store in memory."""
    with closing(Sqlite(Path(":memory:")).connect()) as blank:
        schema.migrate(blank, 0, version)

        def ask(sql: str, table: str) -> list[Any]:
            return blank.execute(sql, [table]).fetchall()

        parents = {
            name: sorted(parent for (parent,) in ask('SELECT "table" FROM pragma_foreign_key_list(?)', name))
            for name in sorted(blank.table_names() - {"format"})
        }
        return [
            Table(name, *zip(*ask("SELECT name, type FROM pragma_table_info(?)", name), strict=True))
            for name in TopologicalSorter(parents).static_order()
        ]


def count_rows(connection: Connection, tables: Iterable[Table]) -> int:
    return sum(
        connection.execute(f"SELECT COUNT(*) FROM {each.name}", ()).fetchall()[0][0] for each in tables
    )


def rows_of(connection: Connection, table: Table) -> "closing[Generator[Values, None, None]]":
    """Stream a table's rows. A JSON column comes as its text, byte for byte."""
    columns = [
        f"CAST({name} AS TEXT)" if kind == "JSON" else name
        for name, kind in zip(table.columns, table.types, strict=True)
    ]
    types = [kind.replace("JSON", "TEXT") for kind in table.types]
    return closing(connection.stream(f"SELECT {', '.join(columns)} FROM {table.name}", types))


def digests(connection: Connection, tables: Iterable[Table], meter: Meter) -> dict[str, tuple[int, int]]:
    """Each table's count and digest. That is a sum of hashes, so it needs no order, and no collation."""
    found, encode = {}, msgspec.json.Encoder().encode
    for table in tables:
        before = meter.done
        with rows_of(connection, table) as rows:
            digest = sum(int.from_bytes(hashlib.sha256(encode(row)).digest()) for row in meter.over(rows))
        found[table.name] = meter.done - before, digest
    return found


def clear(backend: Backend, connection: Connection, version: int, remedy: str, discard: bool = False) -> None:
    """Drop every table of a store that has no rows, or whose rows one may `discard`. Refuse any other."""
    if version > schema.VERSION:
        raise Unavailable(Code.NEWER_STORE, "{} was written by a newer longwatch; {}", backend.name, remedy)
    ours = tables_of(version) if version else ()
    names = ["format", *(table.name for table in ours)] if version else []
    if connection.table_names() != set(names) or (
        not discard
        and any(connection.execute(f"SELECT 1 FROM {table.name} LIMIT 1", ()).fetchall() for table in ours)
    ):
        raise Conflict(Code.NOT_EMPTY, "{} holds other data, or is in use; {}", backend.name, remedy)
    for name in reversed(names):
        connection.execute(f"DROP TABLE {name}", ())
