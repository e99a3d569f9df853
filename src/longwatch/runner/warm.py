"""Hosts kept alive between the turns of a conversation, or of a goal."""

import asyncio

from msgspec import Struct
from msgspec.structs import replace

from longwatch.core.dispatch import runners
from longwatch.hosts.protocol import Host, Launch, Session
from longwatch.runner.context import Context

IDLE_SECONDS = 300


class Warm(Struct):
    host: Host
    launch: Launch
    session: Session
    since: float = 0

    def serves(self, launch: Launch) -> bool:
        return replace(self.launch, resume=self.session.id) == launch and self.host.alive


class WarmHosts:
    """Keeps idle hosts alive, each under the id of its conversation or goal.

    Such a conversation stays this runner's, as no other could resume it. A goal's host holds none.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._idle: dict[str, Warm] = {}  # the longest idle first

    def __len__(self) -> int:
        return len(self._idle)

    def __contains__(self, id: str) -> bool:
        return id in self._idle

    def take(self, id: str) -> Warm | None:
        return self._idle.pop(id, None)

    def keep(self, id: str, warm: Warm) -> None:
        warm.since = asyncio.get_running_loop().time()
        self._idle[id] = warm

    def expire(self, id: str) -> None:
        if warm := self.take(id):
            warm.since = -IDLE_SECONDS
            self._idle = {id: warm, **self._idle}

    async def close(self, id: str) -> None:
        if warm := self.take(id):
            await warm.host.close()
        await self._context.persist(runners.release_conversation, self._context.id, id)

    async def close_oldest(self) -> None:
        await self.close(next(iter(self._idle)))

    async def close_expired(self) -> None:
        while self.next_expiry() <= 0:
            await self.close_oldest()

    def next_expiry(self) -> float:
        """Give the seconds until the longest idle host is to be closed."""
        oldest = next((warm.since for warm in self._idle.values()), float("inf"))
        return oldest + IDLE_SECONDS - asyncio.get_running_loop().time()

    async def end_all(self) -> None:
        """Close every host without telling the store, which may be out of reach."""
        idle, self._idle = self._idle, {}
        await asyncio.gather(*(warm.host.close() for warm in idle.values()))
