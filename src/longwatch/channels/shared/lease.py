"""Runs a channel's work on exactly one runner, however many machines there are."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, NoReturn

from longwatch.core.channels import holders
from longwatch.errors import Unavailable
from longwatch.runner.context import Context
from longwatch.tasks import background, log, log_failure

Work = Callable[[], Coroutine[Any, Any, object]]
_SHARED_LEASE = 6.0  # short, since only its lapse tells of a death on another machine
_STANDBY_SECONDS = 1.0


async def hold_channel(context: Context, channel: str, work: Work) -> NoReturn:
    """Run `work` whenever this runner has the channel's lease, and end it before the lease can lapse."""
    while True:
        try:
            if await context.store.aread(holders.is_free, channel, context.id):
                await _hold(context, channel, work)
        except TimeoutError:
            log.warning("let go of %s, because the store is out of reach", channel)
        except Exception as error:
            log_failure(channel, error)
        await asyncio.sleep(_STANDBY_SECONDS)


async def _hold(context: Context, channel: str, work: Work) -> None:
    store, clock = context.store, asyncio.get_running_loop().time
    shared = store.backend.shared
    lease = _SHARED_LEASE if shared else context.settings.lease_seconds
    renewed = clock()
    if not await store.awrite(holders.claim, channel, context.id, lease):
        return
    async with asyncio.timeout(None) as lapse, background(work()):
        while True:
            if shared:
                lapse.reschedule(renewed + lease * 0.8)
            await asyncio.sleep(lease / 4)
            asked = clock()
            with suppress(Unavailable):
                if not await store.awrite_aside(holders.renew, channel, context.id, lease):
                    return
                renewed = asked
