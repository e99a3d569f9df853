"""An agent stays under control while the store can't be written."""

import asyncio

import pytest

from longwatch.core.base.actors import OWNER
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal
from longwatch.core.goals import goals
from longwatch.core.turns import spending
from longwatch.errors import Unavailable
from longwatch.operations import add_goal
from longwatch.runner.loop import open_runner
from longwatch.settings import Settings
from longwatch.store.database import open_store
from longwatch.testing.model import Hold, Shell, Tokens
from tests.support.goals import CHECK
from tests.support.waiting import eventually, is_running, keepers


@pytest.mark.parametrize("cause", ["budget", "stop"])
async def test_an_agent_is_ended_though_what_it_spent_cannot_be_stored(home, shop, model, monkeypatch, cause):
    store, charge, freed = open_store(home), spending.charge, asyncio.Event()

    def full_disk(tx, id, tokens=0, *rest, **options):
        if tokens and not freed.is_set():
            raise Unavailable("disk_full", "the disk is full")
        return charge(tx, id, tokens, *rest, **options)

    monkeypatch.setattr(spending, "charge", full_disk)
    model.script = [*[Shell("true", Tokens(980, 0, 20))] * 3, Hold()]
    request = add_goal.GoalRequest(
        objective="fix it", checks=(CHECK,), dir=str(shop), max_tokens=2500 if cause == "budget" else None
    )
    spec = store.read(add_goal.goal_spec, home, Settings(), request)
    async with open_runner(home, Settings(), store) as runner:
        goal = await runner.adopt_goal(lambda tx: goals.add_goal(tx, OWNER, spec))
        await model.arrival(3 if cause == "budget" else 4)
        kept = [keeper.pid for keeper in keepers()]
        if cause == "stop":
            await asyncio.to_thread(store.write, goals.pause_goal, OWNER, goal.id)
        await eventually(lambda: not any(map(is_running, kept)), "the agent to end")
        freed.set()
        await eventually(lambda: store.read(get, Goal, goal.id).spent.tokens == 3000, "the charge")
    store.close()
    assert kept
