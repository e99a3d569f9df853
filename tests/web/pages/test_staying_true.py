"""Whatever changes what a page shows comes with an event that makes that page look again."""

import asyncio
import difflib
import random
import re
import sqlite3
from contextlib import closing, suppress
from types import SimpleNamespace

import httpx
import pytest
from hypothesis import settings

from longwatch.core.base import attention, outbox, tokens, workspaces
from longwatch.core.base.actors import OWNER
from longwatch.core.base.goal_parts import Move
from longwatch.core.base.model import ConversationSpec, GoalSpec, Turn
from longwatch.core.base.values import Access, Route
from longwatch.core.channels import bindings, deliveries, holders
from longwatch.core.dispatch import dispatch, runners
from longwatch.core.goals import control, gates, goals, leases, monitors, notes, planning, todos
from longwatch.core.goals.owners import moves
from longwatch.core.goals.steering import rounds
from longwatch.core.schedules import firings, schedules
from longwatch.core.turns import approvals, budgets, conversations, spending, turns
from longwatch.core.upkeep import removal
from longwatch.errors import LongwatchError
from longwatch.settings import Settings
from longwatch.store.database import Store, backend_at
from longwatch.store.transaction import Event, last_event
from longwatch.web.app import create_app
from tests.core.upkeep.test_removal import APP, WORK, add_shop
from tests.support.kernel import CHECK, Kernel

SHARED = [
    "/",
    "/attention",
    "/goals",
    "/goals/new",
    "/conversations",
    "/spending",
    "/schedules",
    "/workspaces",
    "/replies",
    "/conversations/c1/diff",
]
TABS = ["", "/report", "/tries", "/todos", "/timeline", "/checks", "/spending", "/notes", "/edit", "/diff"]
TABLES = {
    "todos": "todos",
    "turns": "turns",
    "conversations": "conversations",
    "schedules": "schedules",
    "outbox": "replies",
}
THOROUGH = settings().max_examples > 50


class History:
    """Random operations of the owner, a runner and its agents. Each is one transaction, or is refused."""

    def __init__(self, kernel, seed):
        self.k, self.random = kernel, random.Random(seed)
        kernel.write(add_shop, "/code/shop")
        kernel.as_owner(bindings.add_app, APP)
        kernel.as_owner(bindings.bind, APP.id, "oc_team", "shop")
        kernel.as_owner(schedules.add_schedule, schedules.ScheduleSpec(goal=WORK, every=60, when="false"))
        kernel.as_owner(conversations.start_conversation, ConversationSpec(dir="/code/shop", machine="here"))
        kernel.as_owner(conversations.send, "c1", "hello")
        kernel.write(dispatch.take_chat_turn, kernel.runner, "c1")
        kernel.write(budgets.set_daily_cap, "unattended", 5000)
        kernel.add_goal("a", "b", manual=True)
        for _ in range(2):
            kernel.take(kernel.add_goal("a", "b", checks=(CHECK,))[0])

    def any(self, table, where="TRUE"):
        ids = self.k.read(lambda tx: tx.column(f"SELECT id FROM {table} WHERE {where} ORDER BY id"))
        if not ids:
            raise LongwatchError("not_found", "there is none")
        return self.random.choice(ids)

    def operations(self):
        k, any, choose = self.k, self.any, self.random.choice
        owner, write, words = k.as_owner, k.write, f"words {self.random.random()}"

        def goal():
            return any("goals", "ended IS NULL")

        def running(which="TRUE"):
            return k.read(
                lambda tx, id: tx.first(Turn, "id = ?", id), any("turns", f"state = 'running' AND {which}")
            )

        def ended():
            return any("goals", "ended IS NOT NULL")

        def move(*kinds):
            return Move(kind=choose(kinds), folder="/code/shop", failure=words)

        def working():
            return running("todo IS NOT NULL")

        def probe():
            for each in write(firings.take_due, k.runner):
                self.probes.append(each)

        spec = schedules.ScheduleSpec(goal=WORK, every=choose([30, 90]), when=choose([None, "false"]))
        return [
            lambda: owner(goals.add_goal, GoalSpec(objective=words, dir=f"/{words}", machine="here")),
            lambda: owner(goals.edit_goal, goal(), objective=words),
            lambda: owner(goals.raise_budget, goal()),
            lambda: owner(goals.pause_goal, goal()),
            lambda: owner(goals.resume_goal, any("goals", "state = 'paused'")),
            lambda: owner(goals.cancel_goal, any("goals", "number > 2")),
            lambda: owner(todos.add_todo, goal(), words),
            lambda: owner(todos.edit_todo, any("todos"), title=words, priority=choose([1, 200])),
            lambda: owner(todos.edit_todo, any("todos"), after=[any("todos")]),
            lambda: owner(todos.drop_todo, any("todos")),
            lambda: owner(todos.reopen_todo, any("todos", "ended IS NOT NULL")),
            lambda: owner(monitors.wake_todo, any("monitors")),
            lambda: owner(leases.claim, "g1"),
            lambda: owner(notes.add_note, any("todos"), words),
            lambda: owner(gates.open_gate, goal(), words),
            lambda: owner(gates.answer_gate, any("gates", "ended IS NULL"), words),
            lambda: owner(control.steer, running().id, words),
            lambda: owner(control.stop, running().id),
            lambda: owner(conversations.send, "c1", words),
            lambda: owner(conversations.rename, "c1", words),
            lambda: owner(conversations.configure, "c1", access=Access(network=choose([True, False]))),
            lambda: owner(approvals.answer, any("approvals", "state = 'pending'"), words),
            lambda: owner(workspaces.set_workspace, "shop", steward=choose([True, False])),
            lambda: owner(removal.remove_workspace, "shop") if self.random.random() < 0.2 else None,
            lambda: owner(bindings.bind, APP.id, "oc_team", "shop", choose([True, False])),
            lambda: owner(bindings.edit_binding, None, "oc_team", bindings.BindingChange(allow=("all",))),
            lambda: owner(bindings.unbind, None, "oc_team"),
            lambda: owner(schedules.edit_schedule, "s1", spec),
            lambda: owner(choose([schedules.pause_schedule, schedules.resume_schedule]), "s1"),
            lambda: owner(firings.run_now, "s1"),
            lambda: owner(choose([deliveries.retry, deliveries.withdraw]), any("outbox")),
            lambda: owner(attention.dismiss, any("attention")),
            probe,
            lambda: (
                self.probes and write(firings.report, self.probes.pop(), choose(["unmet", "failed"]), words)
            ),
            lambda: k.advance(goal()),
            lambda: write(dispatch.take_chat_turn, k.runner, "c1"),
            lambda: write(spending.charge, running().id, 3000),
            lambda: write(budgets.hit_usage_limit, k.goal("g2").agent, k.clock.now + 100),
            lambda: write(planning.wait, working().id, k.clock.now + 100, None),
            lambda: write(planning.ask_owner, working().id, words),
            lambda: k.check(goal(), choose(["good", "broken"]), [CHECK]),
            lambda: k.finish(working(), choose(["good", "broken"])),
            lambda: k.end(running("goal IS NOT NULL"), choose([None, "host_crashed", "login"])),
            lambda: write(turns.end_turn, running("goal IS NULL").id, turns.Ending(text=words)),
            lambda: write(approvals.request, running("goal IS NULL"), "question", words),
            lambda: write(conversations.set_branch, "c1", words),
            lambda: write(
                conversations.record_move, "c1", move("applied", "discarded"), choose([True, False])
            ),
            lambda: write(moves.record, ended(), move("applied", "refused", "discarded", "undone", "redone")),
            lambda: owner(rounds.continue_goal, ended(), words),
            lambda: write(runners.offer, k.runner, ["codex", words], [APP.channel]),
            lambda: write(holders.claim, APP.channel, k.runner, 100),
            lambda: write(holders.report, APP.channel, choose([None, words])),
            lambda: write(outbox.owe, Route(APP.channel, "oc_team"), "answer", words, {"text": words}),
            lambda: write(deliveries.postpone, any("outbox"), words),
            lambda: write(deliveries.settle, any("outbox"), choose(["delivered", "refused"]), words),
        ]

    probes: list

    def paths(self):
        def look(tx):
            found = [f"/goals/{id}{tab}" for id in tx.column("SELECT id FROM goals") for tab in TABS]
            for table, path in TABLES.items():
                found += [f"/{path}/{id}" for id in tx.column(f"SELECT id FROM {table}")]
            return [*SHARED, *sorted(found)]

        return self.k.read(look)


def wakes(event, listening):
    """As `matters` in live.js."""

    def among(kinds):
        return f"{event.kind}.".startswith(tuple(f"{kind}." for kind in kinds.split()))

    subjects = ("", event.goal, event.todo, event.conversation, event.turn)
    return not among(listening["ignores"]) and (listening["subject"] in subjects or among(listening["heeds"]))


@pytest.mark.parametrize("seed", range(20 if THOROUGH else 1))
def test_no_page_changes_without_an_event_that_wakes_it(seed, home, clock, tmp_path):
    files = [tmp_path / "now.db", tmp_path / "before.db"]
    now, before = (Store(backend_at(f"sqlite://{file}"), clock) for file in files)
    history, token = (
        History(Kernel(now, clock), seed),
        tokens.Token(id="", kind="owner", name=OWNER.name, created=0),
    )
    history.probes = []
    context = SimpleNamespace(home=home, settings=Settings(), store=now, feed=SimpleNamespace(last=0))
    app, listening, stale = create_app(context), {}, {}

    async def as_owner(scope, receive, send):
        await app(scope | {"state": {"token": token}}, receive, send)

    client = httpx.AsyncClient(transport=httpx.ASGITransport(as_owner), base_url="http://longwatch")

    async def shown(store, path):
        context.store = store
        response = await client.get(path)
        assert response.status_code == 200, path
        return re.sub(r'data-after="\d+"', "", response.text)

    async def asleep(path, events):
        kind = re.sub(r"\d+", "", path)
        if kind not in listening:
            listening[kind] = dict(
                re.findall(r'data-(subject|ignores|heeds)="(.*?)"', await shown(before, path))
            )
        rule = listening[kind]
        if path.startswith("/todos/"):
            rule = rule | {"subject": history.k.todo(path.removeprefix("/todos/")).goal}
        elif re.fullmatch(r"[a-z]\d+", rule["subject"]):
            rule = rule | {"subject": path.split("/")[2]}
        return not any(wakes(event, rule) for event in events)

    async def live():
        count = len(history.operations())
        for index in [n for _ in range(3) for n in history.random.sample(range(count), count)]:
            clock.advance(5)
            with closing(sqlite3.connect(files[0])) as source, closing(sqlite3.connect(files[1])) as copy:
                source.backup(copy)
            paths, last, operation = history.paths(), now.read(last_event), history.operations()[index]
            with suppress(LongwatchError):
                operation()
                events = now.read(lambda tx, last=last: tx.all(Event, "id > ?", last))
                sleeping = [path for path in paths if await asleep(path, events)]
                for path in sleeping if THOROUGH else history.random.sample(sleeping, min(len(sleeping), 3)):
                    old, new = await shown(before, path), await shown(now, path)
                    if old != new:
                        changed = [
                            line for line in difflib.ndiff(old.split("<"), new.split("<")) if line[0] in "+-"
                        ]
                        where = (
                            f"{re.sub(r'[0-9]+', '', path)} after line {operation.__code__.co_firstlineno}"
                        )
                        stale[where] = (
                            [event.kind.value for event in events],
                            [c.strip()[:100] for c in changed[:3]],
                        )

    with closing(now), closing(before):
        asyncio.run(live())
    assert not stale, "\n".join(f"{where}: {what}" for where, what in stale.items())
