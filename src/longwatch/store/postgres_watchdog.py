"""Connections to PostgreSQL that never wait for good on a peer that has fallen silent.

TCP's own keepalives are not enough: a proxy or a frozen server goes on answering them.
"""

import asyncio
import time
from collections.abc import AsyncGenerator
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen

T = TypeVar("T")
_SILENCE_SECONDS = 3
_AT_WORK = (
    "SELECT 1 FROM pg_stat_activity "
    "WHERE pid = %s AND state = 'active' AND wait_event_type IS DISTINCT FROM 'Client'"
)


class WatchedConnection(psycopg.Connection[Any]):
    """Gives up on a silent server, unless a second connection sees it working on the statement."""

    parameters: dict[str, Any] | None = None  # for that second connection, which has none itself

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        return super().wait(self._watched(gen), *args, **kwargs)

    def _watched(self, exchange: PQGen[T]) -> PQGen[T]:
        try:
            wanted, heard, doubted = next(exchange), time.monotonic(), False
            while True:
                if ready := (yield wanted):
                    heard, doubted = time.monotonic(), False
                elif doubted:  # one wait later, since the answer may have come while we were asking
                    self.close()
                    raise psycopg.OperationalError("the server has stopped answering")
                elif time.monotonic() - heard > _SILENCE_SECONDS:
                    doubted, heard = not self._at_work(), time.monotonic()
                wanted = exchange.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result

    def _at_work(self) -> bool:
        if self.parameters is None:
            return False
        try:
            with WatchedConnection.connect(autocommit=True, **self.parameters) as second:
                return bool(second.execute(_AT_WORK, [self.info.backend_pid]).fetchall())
        except psycopg.OperationalError:
            return False


async def listen(parameters: dict[str, Any], channel: str) -> AsyncGenerator[None, None]:
    """Yield whenever listening has begun, and for each notification. Ends if the connection does.

    It drives libpq itself, because cancelling one of psycopg's queries waits for the server's answer.
    """
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    db = await psycopg.AsyncConnection.connect(autocommit=True, **parameters)
    wire, socket, command = db.pgconn, db.fileno(), f"LISTEN {channel}".encode()
    loop.add_reader(socket, readable.set)
    try:
        wire.send_query(command)
        asked, listening = True, False
        while True:
            try:
                async with asyncio.timeout(_SILENCE_SECONDS if asked else 2 * _SILENCE_SECONDS):
                    await readable.wait()
            except TimeoutError:
                if asked:
                    return
                wire.send_query(command)  # saying it again does nothing but draw an answer
                asked = True
                continue
            readable.clear()
            wire.consume_input()
            while asked and not wire.is_busy():
                asked = wire.get_result() is not None
            if list(iter(wire.notifies, None)) or not (listening or asked):
                listening = True
                yield
    finally:
        loop.remove_reader(socket)
        await db.close()
