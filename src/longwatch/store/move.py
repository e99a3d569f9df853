"""Moving a store to another database, so that at no moment can both be written.

1. Back up the source, and fence it: it is `leaving`.
2. Copy it, in one transaction, to a target that is fenced from the start: that is `arriving`.
3. Compare the two, and mark the source `left`. Until then, any failure reopens it.
4. Open the target, and point the home at it.

Both stores hold their stage, so running a move again finishes it, wherever it was cut short.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from longwatch.errors import Code, Conflict, LongwatchError, Unavailable
from longwatch.home import Home
from longwatch.secrets import write_secret
from longwatch.store import schema
from longwatch.store.backup_writer import automatic_name, write_backup
from longwatch.store.database import URL_SECRET, Store, backend_at
from longwatch.store.tables import Meter, Progress, Values, clear, count_rows, digests, rows_of, tables_of
from longwatch.store.transaction import Connection, Transaction
from longwatch.texts import Phrase

_REMEDY = "move to an empty database or a new file, or share that store with `longwatch db join URL`"


class Mark(Struct, frozen=True):
    stage: Literal["open", "leaving", "arriving", "left"]
    store: str  # shared by a store's copies, so that the remains of an earlier attempt are recognised
    attempt: str = ""


class Moved(Struct, frozen=True):
    source: str
    target: str
    rows: int
    backup: str | None = None  # None if this run found the copying done


def move(
    home: Home,
    source: Store,
    url: str,
    require_idle: Callable[[Transaction], None],
    progress: Progress | None = None,
) -> Moved:
    with closing(Store(backend_at(url), home=home)) as target:
        backup = None
        if source.backend.name != target.backend.name:
            with source.transaction(write=False, fenced=True) as tx:
                mark = _mark(tx.connection)
            if mark.stage != "left":
                mark, backup = _Move(home, source, target, progress).run(require_idle)
            _open_target(source, target, mark)
        rows = target.read(lambda tx: count_rows(tx.connection, tables_of(schema.VERSION)))
        write_secret(home, URL_SECRET, url)
        return Moved(source.backend.name, target.backend.name, rows, backup)


def join(home: Home, url: str) -> str:
    """Point the home at a store that exists. Gives its name."""
    with closing(Store(backend_at(url), home=home)) as target:
        with target.connection() as connection:
            version, _, _ = connection.begin(write=False)
            connection.rollback()
        if not version:
            cause = Phrase("{} holds no longwatch store", target.backend.name)
            raise Conflict(Code.NO_STORE, "{}; check the URL, or fill it with `longwatch db move URL`", cause)
        target.read(lambda _: None)
        write_secret(home, URL_SECRET, url)
        return target.backend.name


class _Move:
    def __init__(self, home: Home, source: Store, target: Store, progress: Progress | None) -> None:
        self._home, self._source, self._target, self._progress = home, source, target, progress
        self._tables = tables_of(schema.VERSION)
        self._to = target.backend.name

    def run(self, require_idle: Callable[[Transaction], None]) -> tuple[Mark, str]:
        with self._source.transaction(write=False, fenced=True) as tx:
            mark = _mark(tx.connection)
            if mark.stage == "arriving":
                raise Unavailable(Code.STORE_MOVED, tx.value("SELECT fence FROM format"))
            require_idle(tx)
        mark = Mark("leaving", mark.store, os.urandom(8).hex())
        try:
            with self._target.connection() as connection:
                self._prepare(connection, mark)  # a rehearsal: a wrong URL or privilege disturbs nobody
                connection.rollback()
            with self._source.transaction(write=False, fenced=True) as tx:
                file = automatic_name(self._home, "move")
                backup = write_backup(tx.connection, schema.VERSION, file, self._progress)
            self._source_fence(mark, require_idle)
            self._switch(mark, self._copy(mark))
        except BaseException:
            with suppress(LongwatchError):  # if it is out of reach, its fence says what to do
                self._reopen()
            raise
        return mark, backup.file

    def _source_fence(self, mark: Mark, require_idle: Callable[[Transaction], None]) -> None:
        with self._source.transaction(write=True, fenced=True) as tx:
            if _mark(tx.connection).stage == "left":
                raise _overtaken()
            require_idle(tx)
            fence = f"the store is moving to {self._to}; wait, or if `longwatch db move` died, run it again"
            _set(tx, mark, fence)

    def _prepare(self, connection: Connection, mark: Mark) -> None:
        version, fence, _ = connection.begin(write=True)
        found = _mark(connection) if version else None
        remains = found is not None and (found.stage, found.store) == ("arriving", mark.store)
        if fence and not remains:
            message = "{} was part of another move; use an empty one or a new file"
            raise Conflict(Code.NOT_EMPTY, message, self._to)
        clear(self._target.backend, connection, version, _REMEDY, discard=remains)
        schema.migrate(connection, 0, schema.VERSION)

    def _copy(self, mark: Mark) -> int:
        with self._source.transaction(write=False, fenced=True) as tx, self._target.connection() as target:
            with self._source.explaining():
                total = count_rows(tx.connection, self._tables)
            self._prepare(target, mark)
            meter = Meter(self._progress, "Copying", total)
            for table in self._tables:
                with rows_of(tx.connection, table) as rows:
                    target.load(table.name, table.columns, meter.over(self._from_source(rows)))
            fence = f"a move from {self._source.backend.name} is unfinished; run `longwatch db move` again"
            _set(Transaction(target, tx.now), replace(mark, stage="arriving"), fence)
            target.commit(wake=True)
        return total

    def _from_source(self, rows: Iterable[Values]) -> Iterator[Values]:
        with self._source.explaining():  # or the target would get the blame
            yield from rows

    def _switch(self, mark: Mark, total: int) -> None:
        meter = Meter(self._progress, "Comparing", 2 * total)
        with self._target.transaction(write=False, fenced=True) as tx:
            arrived = digests(tx.connection, self._tables, meter)
        with self._source.transaction(write=True, fenced=True) as tx:
            if _mark(tx.connection) != mark:
                raise _overtaken()
            for table, digest in digests(tx.connection, self._tables, meter).items():
                if arrived[table] != digest:
                    cause = Phrase(
                        "the table {} differs in {} after the copy, so nothing was switched", table, self._to
                    )
                    raise Unavailable(Code.COPY_DIFFERS, "{}; check that database, and try again", cause)
            remedy = "start again; if this stays, run `longwatch db move` with that URL on this machine"
            _set(tx, replace(mark, stage="left"), f"the store has moved to {self._to}; {remedy}")

    def _reopen(self) -> None:
        with self._source.transaction(write=True, fenced=True) as tx:
            if (mark := _mark(tx.connection)).stage == "leaving":
                _set(tx, replace(mark, stage="open"), None)


def _open_target(source: Store, target: Store, mark: Mark) -> None:
    with target.connection() as connection:
        version, _, now = connection.begin(write=True)
        found = _mark(connection) if version else None
        # A target that is open may have had attempts of its own since.
        if (
            found is None
            or found.store != mark.store
            or (found.stage == "arriving" and found.attempt != mark.attempt)
        ):
            source.read(lambda _: None)  # its fence says where it went
        elif found.stage == "arriving":
            _set(Transaction(connection, now), replace(found, stage="open"), None)
        connection.commit(wake=True)


def _mark(connection: Connection) -> Mark:
    stored = connection.execute("SELECT move FROM format", ()).fetchall()[0][0]
    return msgspec.json.decode(stored, type=Mark) if stored else Mark("open", os.urandom(8).hex())


def _set(tx: Transaction, mark: Mark, fence: str | None) -> None:
    tx.run("UPDATE format SET move = ?, fence = ?", mark, fence)
    tx.emitted = True  # so that every process that follows the store hears at once


def _overtaken() -> Conflict:
    return Conflict(Code.OTHER_MOVE, "another `longwatch db move` has taken over; let that one finish")
