"""A runner's lease: renewing it, giving up its work when it can't, and noticing others' lapse."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress

from longwatch.core import budgets, runners
from longwatch.core.model import UNATTENDED
from longwatch.errors import Conflict, Invalid, Unavailable
from longwatch.hosts.registry import available_hosts
from longwatch.runner.context import Context, log
from longwatch.runner.recovery import born, recover_dead, retire_silent
from longwatch.settings import load_settings
from longwatch.store.transaction import Transaction


class Presence:
    def __init__(self, context: Context, serving: bool, abandon: Callable[[], Awaitable[None]]) -> None:
        self._context, self._serving, self._abandon = context, serving, abandon
        self._lease = context.settings.lease_seconds
        self._hosts = available_hosts(context.settings)
        self._clock = asyncio.get_running_loop().time  # it stands still while the machine sleeps
        self._renewed = self._clock()
        self._suspects: dict[str, float] = {}
        self._due = asyncio.Event()

    async def join(self) -> None:
        await recover_dead(self._context.home, self._context.store)
        self._context.id = await self._context.store.awrite(self._register)
        self._renewed = self._clock()

    def announce(self) -> None:
        """Say now, not at the next renewal, that this runner's channels have changed."""
        self._due.set()

    async def keep(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._lease / 10):
                    await self._due.wait()
            self._due.clear()
            try:
                await self._reload_settings()
                await self._renew()
                await self._retire_others()
            except Unavailable as error:
                if error.code in ("store_moved", "newer_store"):
                    raise
                log.warning("%s", error)

    async def watch(self) -> None:
        """Another machine may take the work once the lease lapses, so our agents must be gone by then."""
        while self._context.store.backend.shared:
            left = self._renewed + self._lease * 0.75 - self._clock()
            if left <= 0:
                await self._abandon()
            await asyncio.sleep(max(left, self._lease / 30))

    def _register(self, tx: Transaction) -> str:
        context, pid = self._context, os.getpid()
        budgets.set_daily_cap(tx, UNATTENDED, context.settings.daily_tokens)
        return runners.register(
            tx, context.home.machine, pid, born(pid), self._serving, self._hosts, self._lease
        ).id

    async def _renew(self) -> None:
        context, asked = self._context, self._clock()
        try:
            await context.store.awrite(
                runners.renew, context.id, self._lease, self._hosts, sorted(context.channels)
            )
            self._renewed = asked
        except Conflict:
            log.warning("runner %s was given up for dead; starting afresh", context.id)
            await self._abandon()
            if not self._serving:
                raise
            await self.join()
            self.announce()

    async def _retire_others(self) -> None:
        # After a sleep or an outage every lease has lapsed, so each runner gets a moment to renew.
        context, now = self._context, self._clock()
        lapsed = await recover_dead(context.home, context.store)
        self._suspects = {runner.id: self._suspects.get(runner.id, now) for runner in lapsed}
        for runner in lapsed:
            if runner.id != context.id and now - self._suspects[runner.id] >= self._lease / 5:
                await retire_silent(context.home, context.store, runner)

    async def _reload_settings(self) -> None:
        context = self._context
        try:
            settings = load_settings(context.home)
        except Invalid:
            return  # half saved, perhaps; every command says what is wrong with it
        if settings != context.settings:
            await context.store.awrite(budgets.set_daily_cap, UNATTENDED, settings.daily_tokens)
            context.settings, self._hosts = settings, available_hosts(settings)
