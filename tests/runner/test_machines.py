"""Real `serve` processes on one PostgreSQL, with real Codex and a network that fails."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from longwatch.core.base.actors import OWNER
from longwatch.core.base.lookup import get
from longwatch.core.base.model import ConversationSpec, Goal, GoalSpec, Turn
from longwatch.core.dispatch import runners
from longwatch.core.goals import goals
from longwatch.core.schedules import schedules
from longwatch.core.schedules.schedules import ScheduleSpec
from longwatch.core.turns import approvals, conversations
from longwatch.errors import Unavailable
from longwatch.secrets import read_secrets, write_secret
from longwatch.store.database import Store, backend_at
from longwatch.testing.model import Hold, Say, Shell
from tests.support.goals import CHECK, detached, fixing, sleepers, steps
from tests.support.machines import Machine
from tests.support.postgres import Postgres
from tests.support.proxy import Proxy
from tests.support.repositories import git
from tests.support.waiting import descendants, is_running, wait_until

LEASE = 4


@pytest.fixture
def shared(postgres_url):
    with closing(Store(backend_at(postgres_url))) as store:
        yield store


@pytest.fixture
def proxy(postgres_url):
    with Proxy(postgres_url) as network:
        yield network


def skew_clock(machine, seconds):
    folder = machine.home.state.with_name(machine.home.state.name + "-clock")
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(
        f"import time\ntime.time = lambda now=time.time: now() + {seconds}\n"
    )
    machine.env["PYTHONPATH"] = folder


def ask(store, text, chat=None, **spec):
    chat = chat or store.write(conversations.start_conversation, OWNER, ConversationSpec(**spec)).id
    return store.write(conversations.send, OWNER, chat, text)


def ended(store, turn):
    return wait_until(lambda: (found := store.read(get, Turn, turn.id)).ended and found, f"{turn.id} to end")


def agents_of(machine):
    wait_until(lambda: len(sleepers(machine.service.pid)) == 2, "the agent's processes")
    return descendants(machine.service.pid)


def present(store):
    return {runner.machine: runner.id for runner in store.read(runners.list_runners)}


def test_one_machine_follows_steers_approves_and_stops_a_turn_on_another_whatever_their_clocks(
    cli, tmp_path, shared, postgres_url, shop, model
):
    a, b = (Machine(cli, tmp_path / name, postgres_url, 2 * LEASE) for name in "ab")
    skew_clock(a, -86400)
    skew_clock(b, 86400)
    a.add_workspace(shared, shop)
    for machine in (a.serve(), b.serve()):
        machine.ready()
    before, steered = present(shared), threading.Event()
    model.script = [Shell("echo approved", escalate=True), Hold(steered, Say("first")), Say("corrected")]
    api = b.api()

    with api.http, api.events() as events:
        turn = ask(shared, "hello", workspace="shop")
        next(event for event in events if event["kind"] == "approval.requested")
        b("approval", "allow", shared.read(approvals.list_pending)[0].id)
        wait_until(lambda: len(model.requests) == 2, "the command's result")
        b("steer", turn.conversation, "use port 8123")
        steered.set()
        next(
            event for event in events if event["kind"] == "turn.text" and "corrected" in event["data"]["text"]
        )
    assert ended(shared, turn).machine == a.name
    assert "approved" in model.requests[1].results[0]
    assert "use port 8123" in model.requests[-1].prompt

    b.add_workspace(shared, shop)
    model.script = steps(Shell(detached()), Hold())
    turn = ask(shared, "hang", turn.conversation)
    agents_of(a)
    commands = sleepers(a.service.pid)
    assert b("stop", turn.id)["result"] == "stopped"
    assert not any(map(is_running, commands))
    assert present(shared) == before
    now = shared.read(lambda tx: tx.now)
    assert all(abs(runner.seen - now) < 60 for runner in shared.read(runners.list_runners))


def test_a_runner_that_is_cut_off_ends_its_agents_first_and_its_goal_can_be_restarted_elsewhere(
    cli, tmp_path, shared, postgres_url, proxy, shop, model
):
    a = Machine(cli, tmp_path / "a", f"{proxy.url}?connect_timeout=2", LEASE)
    b = Machine(cli, tmp_path / "b", postgres_url, LEASE)
    a.add_workspace(shared, shop)
    model.script = steps(Shell(detached()), Hold())
    goal = shared.write(
        goals.add_goal, OWNER, GoalSpec(objective="fix", workspace="shop", checks=(CHECK,))
    ).id
    for machine in (a.serve(), b.serve()):
        machine.ready()
    agents = agents_of(a)
    git(tmp_path, "clone", shop, "clone")
    b.add_workspace(shared, tmp_path / "clone")

    proxy.black_hole()

    lapsed = "SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM runners WHERE machine = ? AND expires > ?)"
    wait_until(lambda: shared.read(lambda tx: tx.value(lapsed, a.name, tx.now)), "the lease to lapse")
    assert not any(map(is_running, agents))
    wait_until(lambda: shared.read(lambda tx: tx.value("SELECT 1 FROM attention")), "the owner to be told")
    status = b("status")
    assert status["running"] == []
    assert status["attention"]["items"][0]["subject"] == a.name
    assert f"longwatch goal restart {goal}" in status["waiting"]["items"][0]["detail"]
    model.script = fixing()
    b("goal", "restart", goal)
    proxy.heal()  # its old connections stay silent for good
    wait_until(lambda: shared.read(get, Goal, goal).outcome == "verified", "the goal")
    assert [(folder / "app.txt").read_text() for folder in (shop, tmp_path / "clone")] == [
        "broken\n",
        "fixed\n",
    ]

    model.script = [Say("back again")]
    assert ended(shared, ask(shared, "there?", dir=str(shop), machine=a.name)).text == "back again"


def test_a_turn_whose_start_was_never_acknowledged_is_not_left_running(
    cli, tmp_path, shared, proxy, shop, model
):
    a = Machine(cli, tmp_path / "a", proxy.url).serve()
    a.ready()
    proxy.lose_the_answer_to_commit(b"turn.started")

    turn = ended(shared, ask(shared, "one", dir=str(shop), machine=a.name))

    assert proxy.lost_an_answer.is_set()
    assert (turn.error.code, model.requests) == ("interrupted", [])
    assert ended(shared, ask(shared, "two", turn.conversation)).text == "ok"

    model.script = steps(Shell("true"))
    moved = a("db", "move", f"sqlite://{a.home.state}/back.db")
    assert moved["target"] in a.service.wait(1).stdout


def test_a_crash_of_postgresql_under_load_loses_no_acknowledged_write_and_no_turn(cli, tmp_path, shop, model):
    with Postgres() as server, closing(Store(backend_at(url := server.create_database()))) as store:
        a, answer, done = Machine(cli, tmp_path / "a", url).serve(), threading.Event(), threading.Event()
        model.script = [Hold(answer, Say("survived")), Say("next")]
        turn = ask(store, "slow", dir=str(shop), machine=a.name)
        wait_until(lambda: model.requests, "the turn")
        acknowledged = []

        def write():
            while not done.is_set():
                with suppress(Unavailable):
                    spec = GoalSpec(objective="x", dir="/", machine=a.name, manual=True)
                    acknowledged.append(store.write(goals.add_goal, OWNER, spec).id)

        with ThreadPoolExecutor() as threads:
            writers = [threads.submit(write) for _ in range(2)]
            try:
                wait_until(lambda: len(acknowledged) > 20, "writes")
                server.stop(crash=True)
                answer.set()
                server.start()
                so_far = len(acknowledged)
                wait_until(lambda: len(acknowledged) > so_far + 20, "writes after the crash")
            finally:
                done.set()

        assert [writer.exception() for writer in writers] == [None, None]
        stored = store.read(lambda tx: tx.column("SELECT id FROM goals"))
        assert len(set(acknowledged) & set(stored)) == len(acknowledged)
        assert ended(store, turn).text == "survived"
        assert ended(store, ask(store, "again", turn.conversation)).text == "next"


@pytest.fixture
def on_postgres(postgres_url, home):
    write_secret(home, "database_url", postgres_url)


def test_one_runner_listens_sends_and_fires_and_another_takes_over_when_it_dies(
    on_postgres, idle_team, cli, tmp_path, postgres_url, home, model
):
    team, store = idle_team, idle_team.store
    first = team.serve()
    b = Machine(cli, tmp_path / "b", postgres_url)
    for name, secret in read_secrets(home).items():
        write_secret(b.home, name, secret)
    b.serve().ready()
    nowhere = GoalSpec(objective="tick", dir="/", machine="nowhere", path=os.defpath)
    schedule = store.write(schedules.add_schedule, OWNER, ScheduleSpec(goal=nowhere, every=0.2)).id
    team.say(team.dm, "olive", "/help")
    team.settle()
    wait_until(lambda: store.read(schedules.history, schedule).total > 3, "firings")
    (listener,) = team.lark.connections(team.app)

    first.kill()

    team.lark.wait_for(lambda: set(team.lark.connections(team.app)) - {listener}, 30)
    team.say(team.dm, "olive", "/help")
    team.settle()
    firings = store.read(schedules.history, schedule, None).items
    assert len({round(firing.due, 3) for firing in firings}) == len(firings)
    assert sum(firing.goal is not None for firing in firings) == 1
    sent = [reply for reply in team.replies() if reply.state == "delivered"]
    assert len(team.said(team.dm)) == len(sent)
    assert sum("/stop" in text for text in team.said(team.dm)) == 2
