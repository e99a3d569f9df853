"""A runner's lease: renewing it, giving up its work when it can't, and noticing others' lapse."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

from longwatch.core.base.model import UNATTENDED, Runner
from longwatch.core.dispatch import runners
from longwatch.core.turns import budgets
from longwatch.errors import Code, Conflict, Invalid, Unavailable
from longwatch.hosts.registry import available_hosts
from longwatch.operations.upkeep.recover import born, recover_dead, retire_silent
from longwatch.runner.context import Context
from longwatch.settings import load_settings
from longwatch.store.transaction import Transaction
from longwatch.tasks import background, log, wait_at_most

_MARGIN = 0.75  # of the lease: the rest is for ending the agents


class Presence:
    def __init__(self, context: Context, serving: bool, abandon: Callable[[], Awaitable[None]]) -> None:
        self._context, self._serving, self._abandon = context, serving, abandon
        self._lease = context.settings.lease_seconds
        self._hosts = available_hosts(context.settings)
        self._clock = asyncio.get_running_loop().time  # it stands still while the machine sleeps
        self._renewed = self._clock()
        self._offered: object = None
        self._suspects: dict[Runner, float] = {}
        self._due = asyncio.Event()
        self._held = asyncio.Event()

    async def join(self) -> None:
        await recover_dead(self._context.home, self._context.store)
        self._context.id, self._renewed = await self._context.store.awrite(self._register)
        self._offered = self._context.id, self._hosts, []
        self._held.set()

    async def until_held(self) -> None:
        """Wait while the lease is in doubt: a turn that began then would be given up at once."""
        await self._held.wait()

    def announce(self) -> None:
        """Say now, not at the next round, that this runner's channels have changed."""
        self._due.set()

    async def keep(self) -> None:
        # Renewing has a task of its own, since the chores wait their turn behind every other writer.
        async with background(self._do_chores()):
            while True:
                await asyncio.sleep(self._lease / 10)
                with _outlasting_outages():
                    await self._renew()

    async def watch(self) -> None:
        """End our agents before the lease lapses, since another machine may then take their work."""
        while self._context.store.backend.shared:
            left = self._renewed + self._lease * _MARGIN - self._clock()
            if left <= 0:
                if self._held.is_set():
                    log.warning("runner %s can't renew its lease, so it ends its agents", self._context.id)
                self._held.clear()
                await self._abandon()
            await asyncio.sleep(left if left > 0 else self._lease / 30)

    def _register(self, tx: Transaction) -> tuple[str, float]:
        context, pid, began = self._context, os.getpid(), self._clock()
        budgets.set_daily_cap(tx, UNATTENDED, context.settings.daily_tokens, context.settings.daily_cost)
        runner = runners.register(
            tx, context.home.machine, pid, born(pid), self._serving, self._hosts, self._lease
        )
        return runner.id, began

    async def _renew(self) -> None:
        context, asked = self._context, self._clock()
        try:
            await context.store.awrite_aside(runners.renew, context.id, self._lease)
        except Conflict:
            log.warning("runner %s was given up for dead; starting afresh", context.id)
            self._held.clear()
            await self._abandon()
            if not self._serving:
                raise
            await self.join()
            self.announce()
        else:
            self._renewed = asked
            if not context.store.backend.shared or self._clock() < asked + self._lease * _MARGIN:
                self._held.set()

    async def _do_chores(self) -> None:
        while True:
            await wait_at_most(self._lease / 10, self._due)
            self._due.clear()
            with _outlasting_outages(), suppress(Conflict):  # retired, which the next renewal mends
                await self._reload_settings()
                await self._offer()
                await self._retire_others()

    async def _offer(self) -> None:
        offer = self._context.id, self._hosts, sorted(self._context.channels)
        if offer != self._offered:
            await self._context.store.awrite(runners.offer, *offer)
            self._offered = offer

    async def _retire_others(self) -> None:
        # After a sleep or an outage every lease has lapsed, so each runner gets a moment to renew.
        context = self._context
        lapsed = await recover_dead(context.home, context.store)
        now = self._clock()
        self._suspects = {runner: self._suspects.get(runner, now) for runner in lapsed}
        for runner in lapsed:
            if runner.id != context.id and now - self._suspects[runner] >= self._lease / 5:
                await retire_silent(context.home, context.store, runner)

    async def _reload_settings(self) -> None:
        context = self._context
        try:
            settings = load_settings(context.home)
        except Invalid:
            return  # half saved, perhaps; every command says what is wrong with it
        if settings != context.settings:
            await context.store.awrite(
                budgets.set_daily_cap, UNATTENDED, settings.daily_tokens, settings.daily_cost
            )
            context.settings, self._hosts = settings, available_hosts(settings)


@contextmanager
def _outlasting_outages() -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        if error.code in (Code.STORE_MOVED, Code.NEWER_STORE):
            raise
        log.warning("%s", error)
