"""The store: runs each operation in a transaction of its own."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from longwatch.errors import Code, Invalid, Unavailable
from longwatch.home import Home
from longwatch.secrets import read_secrets
from longwatch.store import schema
from longwatch.store.backend import Backend
from longwatch.store.sqlite import Sqlite
from longwatch.store.transaction import Connection, Transaction

if TYPE_CHECKING:
    from concurrent.futures import Executor

P = ParamSpec("P")
T = TypeVar("T")
Operation = Callable[Concatenate[Transaction, P], T]
_THREADS = {"read": 3, "write": 1, "aside": 1}
URL_VARIABLE, URL_SECRET = "LONGWATCH_DATABASE_URL", "database_url"


class Store:
    """Runs operations in transactions, from any thread. `clock` replaces the database's own time."""

    def __init__(
        self, backend: Backend, clock: Callable[[], float] | None = None, home: Home | None = None
    ) -> None:
        self.backend = backend
        self._home = home  # where a backup goes before a migration, and withdrawals are noted
        self._clock = clock
        self._idle: list[Connection] = []

    def read(self, operation: Operation[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        with self.transaction(write=False) as tx:
            return operation(tx, *args, **kwargs)

    def write(self, operation: Operation[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        with self.transaction(write=True) as tx:
            return operation(tx, *args, **kwargs)

    async def aread(self, operation: Operation[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await _run_in(self._threads[0], partial(self.read, operation, *args, **kwargs))

    async def awrite(self, operation: Operation[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Write in a thread, in the order of the calls. A write that has begun outlives a cancellation."""
        return await _run_in(self._threads[1], partial(self.write, operation, *args, **kwargs))

    async def awrite_aside(self, operation: Operation[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Write without waiting for PostgreSQL's other writers, so that a lease is renewed in time.

        So the operation must be one statement, which is right whatever they do, and must add no event.
        """

        def write() -> T:
            with self.transaction(write=True, aside=True) as tx:
                return operation(tx, *args, **kwargs)

        return await _run_in(self._threads[2], write)

    @cached_property
    def _threads(self) -> list["Executor"]:
        """Threads of its own, so that a stop never queues behind slow work in the loop's default pool."""
        from concurrent.futures import ThreadPoolExecutor

        return [ThreadPoolExecutor(size, f"store-{use}") for use, size in _THREADS.items()]

    @contextmanager
    def transaction(self, write: bool, aside: bool = False, fenced: bool = False) -> Iterator[Transaction]:
        """Open a transaction, upgrading the store if need be. Only a move may pass a fence."""
        with self.connection() as connection:
            version, fence, now = connection.begin(write, aside)
            if version < schema.VERSION and (fenced or not fence):
                connection.rollback()
                self._upgrade(connection)
                version, fence, now = connection.begin(write, aside)
            if version > schema.VERSION:
                message = "{} was written by a newer longwatch; upgrade this one"
                raise Unavailable(Code.NEWER_STORE, message, self.backend.name)
            if fence and not fenced:
                raise Unavailable(Code.STORE_MOVED, fence)
            tx = Transaction(connection, self._clock() if self._clock else now)
            yield tx
            if tx.withdrawn and self._home:
                from longwatch.store.withdrawals import note_withdrawals

                note_withdrawals(self._home, tx.now, tx.withdrawn)
            connection.commit(wake=tx.emitted)

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """Lend a connection. Any error rolls back."""
        with self.explaining():
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self.backend.connect()
            try:
                yield connection
            except BaseException:
                connection.rollback()
                raise
            finally:
                self._idle.append(connection)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn the driver's errors into ones that a person can act on, where possible."""
        try:
            yield
        except UnicodeEncodeError:
            raise Invalid(Code.BAD_TEXT, "some text is not valid UTF-8; convert it and try again") from None
        except Exception as error:
            if explained := self.backend.explain(error):
                if explained.code == Code.DISK_FULL and self._home:
                    self._home.spend_reserve()  # so that the next try works
                raise explained from error
            raise

    def _upgrade(self, connection: Connection) -> None:
        version, _, _ = connection.begin(write=True)
        if 0 < version < schema.VERSION:
            from longwatch.store.backup_writer import automatic_name, write_backup

            file = automatic_name(self._home or Home.open(), f"format-{version}")
            write_backup(connection, version, file)
        if version < schema.VERSION:
            schema.migrate(connection, version, schema.VERSION)
        connection.commit(wake=False)

    def close(self) -> None:
        for threads in self.__dict__.pop("_threads", ()):
            threads.shutdown()
        while self._idle:
            self._idle.pop().close()


async def _run_in(threads: "Executor", call: Callable[[], T]) -> T:
    import asyncio  # 40 ms that a plain command never needs

    return await asyncio.get_running_loop().run_in_executor(threads, call)


def backend_at(url: str) -> Backend:
    if url.startswith("sqlite:///"):
        return Sqlite(Path(url.removeprefix("sqlite://")))
    if not url.startswith(("postgresql://", "postgres://")):
        message = "the database URL must start with postgresql:// or sqlite:///; correct it"
        raise Invalid(Code.BAD_URL, message)
    from longwatch import deferred

    deferred.add("postgres")
    try:
        from longwatch.store.postgres import Postgres
    except ImportError:
        message = "PostgreSQL needs the `postgres` extra; install longwatch with it"
        raise Unavailable(Code.NO_DRIVER, message) from None
    return Postgres(url)


def home_url(home: Home) -> str:
    """Where the home's store is, unless the environment names another."""
    return read_secrets(home).get(URL_SECRET) or f"sqlite://{home.database}"


def store_url(home: Home) -> str:
    return os.environ.get(URL_VARIABLE) or home_url(home)


def store_files(home: Home) -> list[Path]:
    """The files of a SQLite store, wherever the owner keeps it."""
    url = store_url(home)
    if not url.startswith("sqlite:///"):
        return []
    file = Path(url.removeprefix("sqlite://")).resolve()
    return [file.with_name(file.name + ending) for ending in ("", "-wal", "-shm", "-wake")]


def store_servers(home: Home) -> list[tuple[str, int]]:
    return backend_at(store_url(home)).servers()


def open_store(home: Home) -> Store:
    home.spend_reserve()
    return Store(backend_at(store_url(home)), home=home)
