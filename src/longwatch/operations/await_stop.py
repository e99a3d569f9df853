"""Waiting until a stored stop has been carried out."""

import asyncio
from contextlib import suppress

from longwatch.core.turns import stops
from longwatch.errors import Code, Unavailable
from longwatch.home import Home
from longwatch.operations.recover import recover_dead, retire_silent
from longwatch.store.database import Store
from longwatch.store.feed import open_feed

_PATIENCE = 60
_GRACE = 2  # after a sleep every lease has lapsed, and a healthy runner needs a moment to answer


async def until_stopped(home: Home, store: Store, target: str) -> None:
    """Wait until the target's turns have ended, finishing the stop if their runner died or froze."""
    async with open_feed(store) as feed:
        for waited in range(_PATIENCE):
            seen = feed.last
            for lapsed in await recover_dead(home, store):
                if waited >= _GRACE:
                    await retire_silent(home, store, lapsed)
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    while await store.aread(stops.pending, target):
                        seen = (await anext(feed.follow(seen)))[-1].id
                    return
    message = "the stop is stored, but {}'s runner has not answered; check its machine"
    raise Unavailable(Code.STOP_PENDING, message, target)
