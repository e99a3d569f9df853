"""Events as they commit, for every follower in one process."""

import asyncio
from bisect import bisect_right
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress

from longwatch.errors import Code, Unavailable
from longwatch.store.database import Store
from longwatch.store.transaction import Event, Transaction, last_event
from longwatch.tasks import background, retrying, wait_at_most

_BATCH = 500
_SWEEP_SECONDS = 30  # covers a writer that died between its commit and its wake-up


def _events_after(tx: Transaction, after: int) -> list[Event]:
    return tx.all(Event, "id > ? ORDER BY id LIMIT ?", after, _BATCH)


class Feed:
    """Reads new events once for all followers. One that falls behind reads alone, and holds nobody up."""

    def __init__(self, store: Store, last: int) -> None:
        self.last = last
        self._store = store
        self._recent: list[Event] = []  # every event after `_floor`
        self._floor = last
        self._arrived = asyncio.Event()
        self._stale = asyncio.Event()

    async def follow(self, after: int) -> AsyncGenerator[list[Event], None]:
        """Yield each event after that id, once and in order, in batches, for ever."""
        while True:
            while self.last <= after:
                await self._arrived.wait()
            if after >= self._floor:
                batch = self._recent[bisect_right(self._recent, after, key=lambda event: event.id) :]
            else:
                batch = await self._read(after)
            after = batch[-1].id
            yield batch

    async def wait_for(
        self, after: int, wanted: Callable[[Event], bool], seconds: float | None = None
    ) -> None:
        """Wait until a wanted event comes after that id, or the time is up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds), aclosing(self.follow(after)) as batches:
                async for batch in batches:
                    if any(map(wanted, batch)):
                        return

    async def _read(self, after: int) -> list[Event]:
        def is_outage(error: Exception) -> bool:
            return isinstance(error, Unavailable) and error.code == Code.STORE_UNREACHABLE

        return await retrying(
            "reading events", lambda: self._store.aread(_events_after, after), is_outage, 0.5
        )

    async def _listen(self) -> None:
        async with aclosing(self._store.backend.wake_ups()) as wake_ups:
            async for _ in wake_ups:
                self._stale.set()

    async def _refresh(self) -> None:
        while True:
            await wait_at_most(_SWEEP_SECONDS, self._stale)
            self._stale.clear()
            if batch := await self._read(self.last):
                self._publish(batch)

    def _publish(self, batch: list[Event]) -> None:
        self._recent += batch
        self.last = batch[-1].id
        if len(self._recent) > 2 * _BATCH:
            self._floor = self._recent[-_BATCH - 1].id
            del self._recent[:-_BATCH]
        if len(batch) == _BATCH:
            self._stale.set()
        self._arrived.set()
        self._arrived = asyncio.Event()


@asynccontextmanager
async def open_feed(store: Store) -> AsyncIterator[Feed]:
    feed = Feed(store, await store.aread(last_event))
    async with background(feed._listen(), feed._refresh()):
        yield feed
