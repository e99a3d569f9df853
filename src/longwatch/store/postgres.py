"""PostgreSQL, for several machines. Commits wake other processes through LISTEN and NOTIFY."""

import asyncio
from collections.abc import AsyncGenerator, Generator, Iterable, Sequence
from contextlib import aclosing, suppress
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import msgspec
import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.json import set_json_loads

from longwatch.errors import Invalid, LongwatchError, Unavailable
from longwatch.store.postgres_link import Link, listen
from longwatch.store.transaction import Connection

# A peer that vanishes is noticed within about ten seconds, well inside a runner's lease.
_DEFAULTS = {
    "fallback_application_name": "longwatch",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}
_NOW = "date_part('epoch', clock_timestamp())"
_FORMAT = f"SELECT version, fence, {_NOW} FROM format"
# One writer at a time, as on SQLite: every rule in `core` then holds with no lock of its own.
_BEGIN_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(hashtext('longwatch'))"
_BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
_BEGIN_ASIDE = "BEGIN ISOLATION LEVEL READ COMMITTED"
# A writer that is cut off in mid-transaction must not hold up the others.
_SETTINGS = "SET idle_in_transaction_session_timeout = '15s'; SET jit = off; SET extra_float_digits = 3"
_BE_PATIENT = "SET LOCAL idle_in_transaction_session_timeout = '10min'"
_COPY_ROWS = 5000  # libpq buffers without limit whatever the server has not yet taken of one COPY


class PostgresConnection:
    def __init__(self, parameters: dict[str, Any]) -> None:
        self._parameters = parameters
        self.db = self._connect()

    def _connect(self) -> Link:
        db = Link.connect(autocommit=True, **self._parameters)
        db.parameters = self._parameters
        set_json_loads(msgspec.json.decode, db)
        db.execute(_SETTINGS)
        return db

    def begin(self, write: bool, aside: bool = False) -> tuple[int, str | None, float]:
        start = _BEGIN_ASIDE if aside else _BEGIN_WRITE if write else _BEGIN_READ
        try:
            return self._begin(start)
        except psycopg.OperationalError:
            # The server restarted since the last use. Nothing has been done yet, so trying again is safe.
            self.db.close()
            self.db = self._connect()
            return self._begin(start)

    def _begin(self, start: str) -> tuple[int, str | None, float]:
        try:
            row: tuple[int, str | None, float] = (
                self.db.execute(f"{start}; {_FORMAT}").set_result(-1).fetchall()[0]
            )
        except psycopg.errors.UndefinedTable:
            self.db.execute(f"ROLLBACK; {start}")
            # Another process may have created the store between the two transactions.
            created = self.db.execute("SELECT to_regclass('format')").fetchall()[0][0]
            row = self.db.execute(_FORMAT if created else f"SELECT 0, NULL, {_NOW}").fetchall()[0]
        return row

    def execute(self, sql: str, values: Sequence[Any]) -> psycopg.Cursor[Any]:
        return self.db.execute(_with_placeholders(sql), values)

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self.db.cursor().executemany(_with_placeholders(sql), rows)

    def load(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        rest, batches = iter(rows), 0
        for first in rest:
            batches += 1
            with self.db.cursor().copy(f"COPY {table} ({', '.join(columns)}) FROM STDIN") as copy:
                for row in chain([first], islice(rest, _COPY_ROWS - 1)):
                    copy.write_row(row)
        if batches > 1:  # or, until autovacuum came by, queries would keep their plans for a small table
            self.db.execute(f"ANALYZE {table}")

    def stream(self, sql: str, types: Sequence[str]) -> Generator[Sequence[Any], None, None]:
        self.db.execute(_BE_PATIENT)
        with self.db.cursor().copy(f"COPY ({sql}) TO STDOUT") as copy:
            copy.set_types([name.lower() for name in types])
            yield from copy.rows()

    def table_names(self) -> set[str]:
        sql = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema"
        return {name for (name,) in self.db.execute(sql)}

    def commit(self, wake: bool) -> None:
        self.db.execute("NOTIFY longwatch; COMMIT" if wake else "COMMIT", prepare=False)

    def rollback(self) -> None:
        try:
            self.db.rollback()
        except psycopg.OperationalError:
            self.db.close()  # the server rolls back for a connection that is gone

    def close(self) -> None:
        self.db.close()


@lru_cache(512)
def _with_placeholders(sql: str) -> str:
    return sql.replace("%", "%%").replace("?", "%s")


class Postgres:
    shared = True

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except (psycopg.ProgrammingError, UnicodeError):
            given = None  # the driver's own message quotes the URL, password and all
        # With an @ or a / in the password, part of it is read as one of these, which messages do show.
        if given is None or any("@" in str(given.get(part)) for part in ("host", "port", "dbname")):
            raise Invalid(
                "bad_url",
                "the database URL is malformed; write it as USER:PASSWORD@HOST/DATABASE after the scheme, "
                "with any @, / or % in the password as %40, %2F or %25",
            )
        self.parameters: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "UTF8"}
        port = f":{given['port']}" if "port" in given else ""
        self.name = f"postgresql://{given.get('host', '')}{port}/{given.get('dbname', '')}"

    def connect(self) -> PostgresConnection:
        return PostgresConnection(self.parameters)

    def run_script(self, connection: Connection, script: str) -> None:
        connection.execute(script, ())

    def compact(self, connection: Connection) -> None:
        pass

    def explain(self, error: Exception) -> LongwatchError | None:
        if not isinstance(error, psycopg.Error):
            return None
        cause = error.diag.message_primary or " ".join(str(error).split())
        if isinstance(error, psycopg.errors.DiskFull):
            return Unavailable("disk_full", f"{self.name} is out of disk space; free some and retry")
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            return Unavailable("store_forbidden", f"{self.name}: {cause}; grant the role that privilege")
        if isinstance(error, psycopg.errors.InvalidSchemaName):
            return Unavailable("store_forbidden", f"{self.name}: {cause}; give the role a schema of its own")
        if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
            return Unavailable("store_unreachable", f"{self.name} is read-only; use the primary server")
        if isinstance(error, psycopg.DataError):
            return Invalid("bad_value", f"a value can't be stored ({cause}); correct it and retry")
        if isinstance(error, psycopg.OperationalError | psycopg.errors.IdleInTransactionSessionTimeout):
            return Unavailable(
                "store_unreachable", f"can't reach {self.name}: {cause}; check the URL and the server"
            )
        return None

    async def wake_ups(self) -> AsyncGenerator[None, None]:
        while True:
            with suppress(psycopg.OperationalError):
                async with aclosing(listen(self.parameters, "longwatch")) as notifications:
                    async for _ in notifications:
                        yield
            await asyncio.sleep(0.5)
