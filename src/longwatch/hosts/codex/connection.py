"""Requests and replies over the standard streams of one `codex app-server`."""

import asyncio
import itertools
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from longwatch.hosts.codex.messages import Envelope
from longwatch.hosts.protocol import Failure, HostError
from longwatch.sandbox.keeper import Keeper
from longwatch.text import one_line

T = TypeVar("T")
REPLY_TIMEOUT = 60.0


class Refused(Exception):
    """Codex answered a request with an error."""


class Connection:
    def __init__(self, keeper: Keeper, receive: Callable[[Envelope], None]) -> None:
        """`receive` gets each notification and request, in order."""
        self.keeper = keeper
        self.ended: asyncio.Future[HostError] = asyncio.get_running_loop().create_future()
        self._receive = receive
        self._ids = itertools.count()
        self._replies: dict[object, asyncio.Future[Envelope]] = {}
        self._complaints = b""
        self._stderr = asyncio.create_task(self._read_stderr())
        self._stdout = asyncio.create_task(self._read_stdout())

    def send(self, **message: object) -> None:
        if not self.keeper.stdin.is_closing():
            self.keeper.stdin.write(msgspec.json.encode(message) + b"\n")

    async def request(self, method: str, params: dict[str, Any], kind: type[T]) -> T:
        number = next(self._ids)
        reply = self._replies[number] = asyncio.get_running_loop().create_future()
        self.send(id=number, method=method, params=params)
        try:
            await asyncio.wait([reply, self.ended], timeout=REPLY_TIMEOUT, return_when="FIRST_COMPLETED")
        finally:
            del self._replies[number]
        if not reply.done():
            raise self.crash(f"did not answer {method} within {REPLY_TIMEOUT:g} seconds")
        if error := reply.result().error:
            raise Refused(error.message)
        try:
            return msgspec.json.decode(reply.result().result, type=kind)
        except ValueError as error:
            raise self.crash(f"sent nonsense ({error})") from None

    def end(self, reason: HostError) -> HostError:
        """The first reason stands, and is what every later request fails with."""
        if not self.ended.done():
            self.ended.set_result(reason)
        return self.ended.result()

    def crash(self, what: str) -> HostError:
        return self.end(HostError(Failure.CRASHED, f"Codex {what}; try again, or run `longwatch doctor`"))

    async def close(self) -> None:
        await self.keeper.close()
        await asyncio.wait([self._stdout, self._stderr])

    async def _read_stdout(self) -> None:
        try:
            while (line := await self.keeper.stdout.readline()).endswith(b"\n"):
                message = msgspec.json.decode(line, type=Envelope)
                if message.method:
                    self._receive(message)
                elif (reply := self._replies.get(message.id)) and not reply.done():
                    reply.set_result(message)
        except (ValueError, RecursionError) as error:
            self.crash(f"sent nonsense ({one_line(str(error))})")
        else:
            code = await self.keeper.wait()
            await self._stderr
            last_words = " ".join(self._complaints.decode(errors="replace").strip().splitlines()[-6:])
            self.crash(
                f"exited with status {code}" + (f" ({one_line(last_words, 400)})" if last_words else "")
            )

    async def _read_stderr(self) -> None:
        while chunk := await self.keeper.stderr.read(2**16):
            self._complaints = (self._complaints + chunk)[-2000:]
