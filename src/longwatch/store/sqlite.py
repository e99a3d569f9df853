"""SQLite, for one machine. Commits wake other processes through named pipes."""

import errno
import fcntl
import os
import sqlite3
import stat
import time
from collections.abc import AsyncGenerator, Generator, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgspec

from longwatch.errors import Code, Invalid, LongwatchError, Unavailable
from longwatch.store.transaction import insert_sql
from longwatch.texts import Action, Phrase

sqlite3.register_converter("JSON", msgspec.json.decode)
sqlite3.register_converter("BOOLEAN", lambda stored: stored != b"0")
_SETTINGS = """PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON;
PRAGMA journal_size_limit = 16000000"""


class SqliteConnection:
    def __init__(self, path: Path, pipes: Path) -> None:
        self._pipes = pipes
        self.db = sqlite3.connect(
            path,
            timeout=120,
            isolation_level=None,
            detect_types=sqlite3.PARSE_DECLTYPES,
            check_same_thread=False,
        )
        self.db.executescript(_SETTINGS)
        if self.db.execute("PRAGMA journal_mode").fetchone()[0] != "wal":
            self._switch_to_wal(path)

    def _switch_to_wal(self, path: Path) -> None:
        # The switch ignores the busy timeout, so processes that create a store together queue for it.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            self.db.execute("PRAGMA journal_mode = WAL")
        finally:
            os.close(folder)

    def begin(self, write: bool, aside: bool = False) -> tuple[int, str | None, float]:
        self.db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        try:
            version, fence = self.db.execute("SELECT version, fence FROM format").fetchone()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
                raise
            version, fence = 0, None  # no such table: the store is new
        return version, fence, time.time()

    def execute(self, sql: str, values: Sequence[Any]) -> sqlite3.Cursor:
        return self.db.execute(sql, values)

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self.db.executemany(sql, rows)

    def run_script(self, script: str) -> None:
        # `executescript` would commit first. Only a key spelt INTEGER becomes the row id.
        for statement in script.replace("BIGINT PRIMARY KEY", "INTEGER PRIMARY KEY").split(";\n"):
            self.db.execute(statement)

    def compact(self) -> None:
        sql = "SELECT 4 * freelist_count > page_count FROM pragma_freelist_count, pragma_page_count"
        if self.db.execute(sql).fetchall()[0][0]:  # it rewrites the whole store, in place
            self.db.execute("VACUUM")
            self.db.execute("PRAGMA wal_checkpoint").fetchall()

    def load(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        self.db.executemany(insert_sql(table, tuple(columns)), rows)

    def stream(self, sql: str, types: Sequence[str]) -> Generator[Sequence[Any], None, None]:
        with closing(self.db.execute(sql)) as rows:
            yield from rows

    def table_names(self) -> set[str]:
        sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
        return {name for (name,) in self.db.execute(sql)}

    def commit(self, wake: bool) -> None:
        self.db.commit()
        if wake and self._pipes.exists():
            for pipe in os.scandir(self._pipes):
                if not pipe.name.startswith("."):
                    _knock(pipe.path)

    def rollback(self) -> None:
        self.db.rollback()

    def close(self) -> None:
        self.db.close()


def _knock(pipe: str) -> None:
    """Wake the process behind this pipe. This never fails, since the commit has already happened."""
    try:
        with open(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as listener:
            listener.write(b"!")
    except OSError as error:
        if error.errno == errno.ENXIO:  # its reader has died
            Path(pipe).unlink(missing_ok=True)


class Sqlite:
    shared = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = str(path)
        self._pipes = path.with_name(path.name + "-wake")

    def connect(self) -> SqliteConnection:
        if self.path.is_absolute() and not self.path.exists():
            # Not by opening it: closing any descriptor of the file would drop this process's locks on it.
            with suppress(OSError):
                os.mknod(self.path, 0o600 | stat.S_IFREG)
        return SqliteConnection(self.path, self._pipes)

    def servers(self) -> list[tuple[str, int]]:
        return []

    def explain(self, error: Exception) -> LongwatchError | None:
        if isinstance(error, OverflowError):
            return Invalid(Code.TOO_LARGE, "a number is too large to store; use a smaller one")
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            message = "can't write {} ({}); free some disk space and retry"
            return Unavailable(Code.DISK_FULL, message, self.name, error)
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            remedy = Phrase(
                "stop longwatch, move it and its -wal file aside, and {}",
                Action(Phrase("restore a backup"), "run `longwatch db restore FILE`"),
            )
            return Unavailable(Code.STORE_DAMAGED, "{} is damaged ({}); {}", self.name, error, remedy)
        if code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM):
            message = "can't use {} ({}); check its folder and permissions"
            return Unavailable(Code.STORE_UNREACHABLE, message, self.name, error)
        if code == sqlite3.SQLITE_BUSY:
            message = "another process has held {} for minutes; end it and retry"
            return Unavailable(Code.STORE_BUSY, message, self.name)
        return None

    async def wake_ups(self) -> AsyncGenerator[None, None]:
        import asyncio

        self._pipes.mkdir(exist_ok=True)
        pipe = self._pipes / os.urandom(8).hex()
        # Writers remove a pipe that has no reader, so it gets its name only once it is open.
        hidden = pipe.with_name("." + pipe.name)
        os.mkfifo(hidden, 0o600)
        reader = os.open(hidden, os.O_RDWR | os.O_NONBLOCK)
        hidden.rename(pipe)
        knocked = asyncio.Event()

        def drain() -> None:
            os.read(reader, 65536)
            knocked.set()

        loop = asyncio.get_running_loop()
        loop.add_reader(reader, drain)
        try:
            while True:
                yield
                await knocked.wait()
                knocked.clear()
        finally:
            loop.remove_reader(reader)
            pipe.unlink(missing_ok=True)
            os.close(reader)
