"""Requests and replies over the standard streams of one `codex app-server`."""

import asyncio
import itertools
import time
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from longwatch.hosts.codex.messages import Envelope
from longwatch.hosts.failures import Failure, HostError
from longwatch.hosts.pipe import Pipe
from longwatch.sandbox.keeper import Keeper
from longwatch.texts import Action, Phrase, english

T = TypeVar("T")
REPLY_TIMEOUT = 60.0


class Refused(Exception):
    """Codex answered a request with an error."""


class Connection:
    def __init__(self, keeper: Keeper, receive: Callable[[Envelope], None]) -> None:
        """`receive` gets each notification and request, in order."""
        self.keeper = keeper
        self.ended: asyncio.Future[HostError] = asyncio.get_running_loop().create_future()
        self.opened = time.time()
        self.has_spoken = False
        self.receive = receive
        self._pipe = Pipe("Codex", keeper)
        self._ids = itertools.count()
        self._replies: dict[object, asyncio.Future[Envelope]] = {}
        self._reading = asyncio.create_task(self._read())

    @property
    def log(self) -> str:
        """The end of Codex's standard error."""
        return self._pipe.last_words

    def send(self, **message: object) -> None:
        """Send a message without waiting, since a Codex that has stopped reading must not hold up a stop."""
        if not self.keeper.stdin.is_closing():
            self.keeper.stdin.write(msgspec.json.encode(message, enc_hook=english) + b"\n")

    def tell(self, method: str, params: dict[str, Any]) -> None:
        """Send a request, and ignore its reply."""
        self.send(id=next(self._ids), method=method, params=params)

    async def request(self, method: str, params: dict[str, Any], kind: type[T]) -> T:
        number = next(self._ids)
        reply = self._replies[number] = asyncio.get_running_loop().create_future()
        self.send(id=number, method=method, params=params)
        try:
            await self.wait(reply, timeout=REPLY_TIMEOUT)
        finally:
            del self._replies[number]
        if not reply.done():
            raise self.crash(Phrase("did not answer {} within {:g} seconds", method, REPLY_TIMEOUT))
        if error := reply.result().error:
            raise Refused(error.message)
        try:
            return msgspec.convert(reply.result().result, kind)
        except msgspec.ValidationError as error:
            raise self.crash(Phrase("sent nonsense ({})", error)) from None

    async def wait(self, *futures: asyncio.Future[Any], timeout: float | None = None) -> None:
        """Wait until one of the futures is done, or the connection ends."""
        await asyncio.wait([*futures, self.ended], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)

    def end(self, reason: HostError) -> HostError:
        """End the connection. The first reason stands, and every later request fails with it."""
        if not self.ended.done():
            self.ended.set_result(reason)
        return self.ended.result()

    def crash(self, what: str) -> HostError:
        return self.end(
            HostError(
                Failure.CRASHED, "Codex {}; try again{}", what, Action(None, ", or run `longwatch doctor`")
            )
        )

    async def close(self) -> None:
        await self._pipe.close()
        await asyncio.wait([self._reading])

    async def _read(self) -> None:
        try:
            while (data := await self._pipe.receive()) is not None:
                self.has_spoken = True
                message = msgspec.convert(data, Envelope)
                if message.method:
                    self.receive(message)
                elif (reply := self._replies.get(message.id)) and not reply.done():
                    reply.set_result(message)
        except msgspec.ValidationError as error:
            self.crash(Phrase("sent nonsense ({})", error))
        finally:
            self.end(self._pipe.failure or self.crash(Phrase("could not be read")))
