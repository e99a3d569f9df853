"""JSON lines to and from an agent program under its keeper."""

import asyncio
from contextlib import suppress
from typing import Any

import msgspec

from longwatch.hosts.failures import Failure, HostError
from longwatch.sandbox.keeper import Keeper
from longwatch.text import one_line
from longwatch.texts import Action, Phrase, english

Json = dict[str, Any]
_NOISE_LIMIT = 100  # lines in a row that are not messages; a banner or a stray log line is forgiven
_STDERR_KEPT = 4096


class Pipe:
    def __init__(self, name: str, keeper: Keeper) -> None:
        self.keeper = keeper
        self.heard = asyncio.get_running_loop().time()
        self.failure: HostError | None = None  # why no more messages will come
        self._name = name
        self._stderr = b""
        self._draining = asyncio.create_task(self._drain())

    @property
    def last_words(self) -> str:
        """The end of the program's standard error."""
        return self._stderr.decode(errors="replace").strip()

    async def write(self, line: bytes) -> None:
        with suppress(ConnectionError):  # the program has ended, and `receive` says why
            self.keeper.stdin.write(line)
            await self.keeper.stdin.drain()

    async def send(self, message: Json) -> None:
        await self.write(msgspec.json.encode(message, enc_hook=english) + b"\n")

    async def receive(self) -> Json | None:
        """The next message, or None once `failure` is set."""
        for _ in range(_NOISE_LIMIT):
            try:
                line = await self.keeper.stdout.readline()
            except ValueError:
                self._fail(Phrase("sent a message too large to read"))
                return None
            if not line:
                status = await self.keeper.wait()
                await asyncio.wait([self._draining])
                words = one_line(self.last_words[-300:], 300)
                self._fail(Phrase("ended with status {}{}", status, words and Phrase(" ({})", words)))
                return None
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                message = msgspec.json.decode(line, type=Json)
                self.heard = asyncio.get_running_loop().time()
                return message
        self._fail(Phrase("sent nonsense ({})", one_line(line[:200].decode(errors="replace"))))
        return None

    async def close(self) -> None:
        await self.keeper.close()
        await asyncio.wait([self._draining])

    def _fail(self, what: str) -> None:
        message = "{} {}; try again{}"
        self.failure = HostError(
            Failure.CRASHED, message, self._name, what, Action(None, ", or run `longwatch doctor`")
        )

    async def _drain(self) -> None:
        while data := await self.keeper.stderr.read(2**16):
            self._stderr = (self._stderr + data)[-_STDERR_KEPT:]
