"""PostgreSQL, for several machines. Commits wake other processes through LISTEN and NOTIFY."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Sequence
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from longwatch.errors import Invalid, LongwatchError, Unavailable
from longwatch.store.transaction import Connection

# A peer that vanishes is noticed within about ten seconds, well inside a runner's lease.
_LIVENESS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}
_FORMAT = "SELECT version, fence, date_part('epoch', clock_timestamp()) FROM format"
# One writer at a time, as on SQLite: every rule in `core` then holds with no lock of its own.
_BEGIN_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(hashtext('longwatch'))"
_BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"


class PostgresConnection:
    def __init__(self, parameters: dict[str, Any]) -> None:
        self._parameters = parameters
        self.db = self._connect()

    def _connect(self) -> psycopg.Connection[Any]:
        db = psycopg.connect(autocommit=True, **self._parameters)
        # A writer that is cut off in mid-transaction must not hold up the others.
        db.execute("SET idle_in_transaction_session_timeout = '15s'")
        return db

    def begin(self, write: bool) -> tuple[int, str | None, float]:
        start = _BEGIN_WRITE if write else _BEGIN_READ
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
            row = self.db.execute(_FORMAT).fetchall()[0] if created else (0, None, 0.0)
        return row

    def execute(self, sql: str, values: Sequence[Any]) -> psycopg.Cursor[Any]:
        return self.db.execute(_with_placeholders(sql), values)

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self.db.cursor().executemany(_with_placeholders(sql), rows)

    def commit(self, wake: bool) -> None:
        self.db.execute("NOTIFY longwatch; COMMIT" if wake else "COMMIT", prepare=False)

    def rollback(self) -> None:
        try:
            self.db.rollback()
        except psycopg.OperationalError:
            self.db.close()  # the server rolls back for a connection that is gone

    def close(self) -> None:
        self.db.close()


def _with_placeholders(sql: str) -> str:
    return sql.replace("%", "%%").replace("?", "%s")


class Postgres:
    shared = True

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            # The driver's own message quotes the URL, password and all.
            example = "postgresql://USER:PASSWORD@HOST/DATABASE"
            raise Invalid("bad_url", f"the database URL is malformed; write it like {example}") from None
        self.parameters: dict[str, Any] = {**_LIVENESS, **given, "client_encoding": "UTF8"}
        port = f":{given['port']}" if "port" in given else ""
        self.name = f"postgresql://{given.get('host', '')}{port}/{given.get('dbname', '')}"

    def connect(self) -> PostgresConnection:
        return PostgresConnection(self.parameters)

    def run_script(self, connection: Connection, script: str) -> None:
        connection.execute(script, ())

    def explain(self, error: Exception) -> LongwatchError | None:
        cause = " ".join(str(error).split())
        if isinstance(error, psycopg.errors.DiskFull):
            return Unavailable("disk_full", f"{self.name} is out of disk space; free some and retry")
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            return Unavailable("store_forbidden", f"{self.name}: {cause}; grant the role that privilege")
        if isinstance(error, psycopg.DataError):
            return Invalid("bad_value", f"a value can't be stored ({cause}); correct it and retry")
        if isinstance(error, psycopg.OperationalError | psycopg.errors.IdleInTransactionSessionTimeout):
            return Unavailable(
                "store_unreachable", f"can't reach {self.name}: {cause}; check the URL and the server"
            )
        return None

    async def wake_ups(self) -> AsyncGenerator[None, None]:
        while True:
            try:
                async with await psycopg.AsyncConnection.connect(autocommit=True, **self.parameters) as db:
                    await db.execute("LISTEN longwatch")
                    yield
                    async for _ in db.notifies():
                        yield
            except psycopg.OperationalError:
                await asyncio.sleep(1)
