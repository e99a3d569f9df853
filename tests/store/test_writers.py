"""Many writers at once, long ones, and connections that fall silent."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from longwatch.core.base.actors import OWNER
from longwatch.core.dispatch import runners
from longwatch.core.goals import goals, notes
from longwatch.errors import Unavailable
from longwatch.runner.loop import open_runner
from longwatch.settings import Settings
from longwatch.store import postgres_watchdog
from longwatch.store.database import Store, backend_at
from longwatch.store.feed import open_feed
from tests.store.sample import fill
from tests.support.proxy import Proxy
from tests.support.waiting import eventually


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(postgres_watchdog, "_SILENCE_SECONDS", 0.2)


async def test_writers_that_create_a_store_together_lose_nothing_and_a_follower_skips_nothing(
    store_url, store_at
):
    stores = [store_at(store_url) for _ in range(6)]

    def write(store):
        for _ in range(20):
            store.write(lambda tx: tx.emit("counted", number=tx.number("k")))

    with ThreadPoolExecutor(6) as threads:
        writing, seen = [threads.submit(write, store) for store in stores], []
        async with open_feed(store_at(store_url)) as feed:
            async for events in feed.follow(0):
                if len(seen := seen + [event.data["number"] for event in events]) >= 120:
                    break

    assert [each.exception() for each in writing] == [None] * 6
    assert seen == list(range(1, 121))


async def test_a_write_that_outlasts_the_lease_costs_no_runner_its_work(store_url, store_at, home, impatient):
    store, settings = store_at(store_url), Settings(lease_seconds=1)
    holding, done = threading.Event(), threading.Event()

    async def renewed_since(moment):
        await eventually(lambda: all(each.seen > moment for each in store.read(runners.list_runners)))

    async with (
        open_runner(home, settings, store_at(store_url), serving=True) as one,
        open_runner(home, settings, store_at(store_url), serving=True) as other,
    ):
        ids = [one.context.id, other.context.id]
        long = asyncio.create_task(store.awrite(lambda tx: (holding.set(), done.wait(30))))
        await eventually(holding.is_set)
        behind = asyncio.create_task(one.context.store.awrite(lambda tx: tx.emit("waited")))
        lapse = store.read(lambda tx: tx.now) + 1.5
        try:
            await eventually(lambda: store.read(lambda tx: tx.now) > lapse)
            if store.backend.shared:  # there a runner that could not renew would have ended its agents
                await renewed_since(lapse)
        finally:
            done.set()
        await asyncio.gather(long, behind)
        await renewed_since(store.read(lambda tx: tx.now) + 0.4)

        assert sorted(runner.id for runner in store.read(runners.list_runners)) == ids


async def test_no_statement_or_follower_waits_for_good_on_a_silent_connection(
    postgres_url, store_at, impatient
):
    direct = store_at(postgres_url)
    direct.write(fill)

    with Proxy(postgres_url) as proxy, closing(Store(backend_at(proxy.url))) as store:

        def cut_off(tx):
            proxy.black_hole()
            proxy.heal()
            return goals.list_goals(tx)

        async with open_feed(store) as feed:
            for text in ("before", "after"):
                seen = feed.last
                direct.write(notes.add_note, OWNER, "g1", text)
                async with asyncio.timeout(20):  # less than the feed's own sweep
                    assert (await anext(feed.follow(seen)))[0].data["text"] == text
                with pytest.raises(Unavailable, match="stopped answering"):
                    await store.aread(cut_off)
