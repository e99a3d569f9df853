"""Waiting until a stored stop has been carried out."""

import asyncio
from contextlib import suppress

from longwatch.core.turns import stops
from longwatch.errors import Code, Unavailable
from longwatch.home import Home
from longwatch.operations.upkeep.recover import recover_dead, retire_silent
from longwatch.store.database import Store
from longwatch.store.feed import open_feed

_PATIENCE = 60
_GRACE = 2  # after a sleep every lease has lapsed, and a healthy runner needs a moment to answer


async def until_stopped(home: Home, store: Store, target: str, *, saved: bool = False) -> None:
    """Wait until the target's processes are gone, finishing the stop if their runner died or froze.

    With `saved`, wait until its stopped turns have ended too, with their changes landed.
    """
    waits = stops.unsaved if saved else stops.pending
    async with open_feed(store) as feed:
        for waited in range(_PATIENCE):
            seen = feed.last
            for lapsed in await recover_dead(home, store):
                if waited >= _GRACE:
                    await retire_silent(home, store, lapsed)
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    while await store.aread(waits, target):
                        seen = (await anext(feed.follow(seen)))[-1].id
                    return
    message = "the stop is stored, but {}'s runner has not answered; check its machine"
    raise Unavailable(Code.STOP_PENDING, message, target)
