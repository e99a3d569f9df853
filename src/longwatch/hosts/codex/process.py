"""One `codex app-server` process. It holds one thread at a time, and can pass from one host to the next."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Self

from longwatch.hosts.codex import config, login
from longwatch.hosts.codex.connection import Connection
from longwatch.hosts.codex.messages import Envelope
from longwatch.sandbox.keeper import Keeper
from longwatch.tasks import wait_at_most

UNLOAD_LIMIT = 1.0  # seconds for Codex to let go of a thread
MOST_THREADS = 50  # since Codex can't be made to forget a sandbox

# For its one conversation. By default it has a worker for each core, and passing work among them is slower.
_ONE_WORKER = {"TOKIO_WORKER_THREADS": "1"}
_HELLO = {
    "clientInfo": {"name": "longwatch", "version": "1"},
    "capabilities": {"experimentalApi": True, "optOutNotificationMethods": ["turn/diff/updated"]},
}


class Process:
    def __init__(self, keeper: Keeper, start: config.Start, receive: Callable[[Envelope], None]) -> None:
        self.connection = Connection(keeper, self._route)
        self._start, self._receive = start, receive
        self._threads = 1  # that it has had, with the present one
        self._own: set[int] = set()  # Codex's processes, as they were before any thread
        self._unloaded = asyncio.Event()

    @classmethod
    async def spawn(cls, start: config.Start, state: Path, receive: Callable[[Envelope], None]) -> Self:
        """`receive` gets each notification and request, in order."""
        env = start.env | login.LOG_VARIABLES | _ONE_WORKER
        # In that folder it finds no project's settings.
        return cls(await Keeper.start(start.command, folder=Path("/"), env=env, state=state), start, receive)

    async def greet(self) -> None:
        if self._threads == 1:
            await self.connection.request("initialize", _HELLO, dict)
            self.connection.send(method="initialized")
            self._own = self.connection.keeper.processes()

    @property
    def is_worn(self) -> bool:
        return self._threads >= MOST_THREADS

    async def unload(self, thread: str) -> None:
        """End all that a thread started, and ask Codex to let go of that thread."""
        self.connection.tell("thread/unsubscribe", {"threadId": thread})
        await self.connection.keeper.end_processes(spare=self._own)  # such as the one that runs scripts

    async def has_unloaded(self) -> bool:
        await wait_at_most(UNLOAD_LIMIT, self._unloaded)
        return self._unloaded.is_set()

    def pass_on(self, start: config.Start, receive: Callable[[Envelope], None]) -> bool:
        """Serve another host from now on, if it has no thread and that host would have started it so."""
        if not self._unloaded.is_set() or start != self._start:
            return False
        self._unloaded.clear()
        self._threads, self._receive = self._threads + 1, receive
        return True

    def _route(self, message: Envelope) -> None:
        if message.method == "thread/closed":
            self._unloaded.set()
        self._receive(message)
