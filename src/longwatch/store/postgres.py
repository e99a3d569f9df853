"""PostgreSQL, for several machines. Commits wake other processes through LISTEN and NOTIFY."""

import asyncio
from collections.abc import AsyncGenerator, Generator, Iterable, Sequence
from contextlib import aclosing, suppress
from itertools import chain, islice
from typing import Any

import msgspec
import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Conninfo
from psycopg.types.json import set_json_loads

from longwatch.errors import Code, Invalid, LongwatchError, Unavailable
from longwatch.store.postgres_pipeline import Answer, Pipeline
from longwatch.store.postgres_watchdog import WatchedConnection, listen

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
_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema"
_HAS_FORMAT = f"SELECT 'format' IN ({_TABLES})"
# One writer at a time, as on SQLite: every rule in `core` then holds with no lock of its own.
_TAKE_TURN = "SELECT pg_advisory_xact_lock(hashtext('longwatch'))"
_BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
_BEGIN_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED"
# A writer that is cut off in mid-transaction must not hold up the others.
_SETTINGS = "SET idle_in_transaction_session_timeout = '15s'; SET jit = off; SET extra_float_digits = 3"
_BE_PATIENT = "SET LOCAL idle_in_transaction_session_timeout = '10min'"
_COPY_ROWS = 5000  # libpq buffers without limit whatever the server has not yet taken of one COPY


class PostgresConnection:
    def __init__(self, parameters: dict[str, Any]) -> None:
        self._parameters = parameters
        self._connect()

    def _connect(self) -> None:
        self._db = WatchedConnection.connect(autocommit=True, prepare_threshold=None, **self._parameters)
        self._db.parameters = self._parameters
        set_json_loads(msgspec.json.decode, self._db)
        self._db.execute(_SETTINGS)
        self._pipeline = Pipeline(self._db)

    def begin(self, write: bool, aside: bool = False) -> tuple[int, str | None, float]:
        start = [_BEGIN_WRITE] if aside else [_BEGIN_WRITE, _TAKE_TURN] if write else [_BEGIN_READ]
        # The server may have restarted since the last use, or the store may be new. Nothing has been done
        # yet, so trying again is safe.
        if not self._pipeline.worn:
            with suppress(psycopg.OperationalError, psycopg.errors.UndefinedTable):
                return self._last_row(*start, _FORMAT)  # type: ignore[no-any-return]
        self.close()
        self._connect()
        (exists,) = self._last_row(*start, _HAS_FORMAT)
        return self._last_row(_FORMAT if exists else f"SELECT 0, NULL, {_NOW}")  # type: ignore[no-any-return]

    def _last_row(self, *statements: str) -> Any:
        return [self._pipeline.send(sql) for sql in statements][-1].fetchall()[0]

    def execute(self, sql: str, values: Sequence[Any]) -> Answer:
        return self._pipeline.send(sql, values)

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        for row in rows:
            self._pipeline.send(sql, row)

    def run_script(self, script: str) -> None:
        self._pipeline.flush().execute(script)

    def compact(self) -> None:
        pass

    def load(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        db, rest, batches = self._pipeline.flush(), iter(rows), 0
        for first in rest:
            batches += 1
            with db.cursor().copy(f"COPY {table} ({', '.join(columns)}) FROM STDIN") as copy:
                for row in chain([first], islice(rest, _COPY_ROWS - 1)):
                    copy.write_row(row)
        if batches > 1:  # or, until autovacuum came by, queries would keep their plans for a small table
            db.execute(f"ANALYZE {table}")

    def stream(self, sql: str, types: Sequence[str]) -> Generator[Sequence[Any], None, None]:
        self._pipeline.send(_BE_PATIENT)
        with self._pipeline.flush().cursor().copy(f"COPY ({sql}) TO STDOUT") as copy:
            copy.set_types([name.lower() for name in types])
            yield from copy.rows()

    def table_names(self) -> set[str]:
        return {name for (name,) in self._pipeline.send(_TABLES).fetchall()}

    def commit(self, wake: bool) -> None:
        if wake:
            self._pipeline.send("NOTIFY longwatch")
        self._pipeline.send("COMMIT")
        self._pipeline.flush()

    def rollback(self) -> None:
        try:
            self._pipeline.send("ROLLBACK")
            self._pipeline.flush()
        except psycopg.Error:
            self.close()  # the server rolls back for a connection that is gone

    def close(self) -> None:
        self._db.close()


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
                Code.BAD_URL,
                "the database URL is malformed; write it as USER:PASSWORD@HOST/DATABASE after the scheme, "
                "with any @, / or % in the password as %40, %2F or %25",
            )
        self.parameters: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "UTF8"}
        port = f":{given['port']}" if "port" in given else ""
        self.name = f"postgresql://{given.get('host', '')}{port}/{given.get('dbname', '')}"

    def connect(self) -> PostgresConnection:
        return PostgresConnection(self.parameters)

    def servers(self) -> list[tuple[str, int]]:
        # libpq's defaults take in PGHOST, PGPORT and PGSERVICE.
        defaults = {each.keyword.decode(): (each.val or b"").decode() for each in Conninfo.get_defaults()}

        def listed(name: str) -> list[str]:
            return str(self.parameters.get(name) or defaults[name]).split(",")

        hosts = [*filter(None, listed("hostaddr"))] or listed("host")
        ports = [int(port or 5432) for port in listed("port") if port.isdecimal() or not port]
        return [("" if host.startswith(("/", "@")) else host, port) for host in hosts for port in ports]

    def explain(self, error: Exception) -> LongwatchError | None:
        if not isinstance(error, psycopg.Error):
            return None
        cause = error.diag.message_primary or " ".join(str(error).split())
        if isinstance(error, psycopg.errors.DiskFull):
            return Unavailable(Code.DISK_FULL, "{} is out of disk space; free some and retry", self.name)
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            message = "{}: {}; grant the role that privilege"
            return Unavailable(Code.STORE_FORBIDDEN, message, self.name, cause)
        if isinstance(error, psycopg.errors.InvalidSchemaName):
            message = "{}: {}; give the role a schema of its own"
            return Unavailable(Code.STORE_FORBIDDEN, message, self.name, cause)
        if isinstance(error, psycopg.errors.DuplicateTable):
            message = "{} holds other data ({}); use an empty database"
            return Unavailable(Code.NOT_EMPTY, message, self.name, cause)
        if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
            return Unavailable(Code.STORE_UNREACHABLE, "{} is read-only; use the primary server", self.name)
        if isinstance(error, psycopg.DataError):
            return Invalid(Code.BAD_VALUE, "a value can't be stored ({}); correct it and retry", cause)
        if isinstance(error, psycopg.OperationalError | psycopg.errors.IdleInTransactionSessionTimeout):
            message = "can't reach {}: {}; check the URL and the server"
            return Unavailable(Code.STORE_UNREACHABLE, message, self.name, cause)
        return None

    async def wake_ups(self) -> AsyncGenerator[None, None]:
        while True:
            with suppress(psycopg.OperationalError):
                async with aclosing(listen(self.parameters, "longwatch")) as notifications:
                    async for _ in notifications:
                        yield
            await asyncio.sleep(0.5)
