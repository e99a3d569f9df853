"""`longwatch serve`: what it takes on and in which order, and how it starts, ends and recovers."""

import json
import shutil
import socket
import threading
import time

import pytest

from longwatch.core.base.actors import OWNER
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal
from longwatch.core.goals import goals, todos
from longwatch.core.views.status import status
from longwatch.operations.add_goal import GoalRequest, goal_spec
from longwatch.settings import load_settings
from longwatch.testing.hosts import HOSTS, scripted_host
from longwatch.testing.model import Call, Fail, Hold, Say, Shell
from tests.support.chats import obliging, stubborn
from tests.support.goals import CHECK, FIX, detached, fixing, prompts, reviewed, steps, todo_of
from tests.support.repositories import repository
from tests.support.waiting import descendants, is_running, named, wait_until


@pytest.fixture
def add_goal(chats, home, tmp_path):
    """Each in a folder of its own, with a check that FIX satisfies."""

    def add(name, *titles, **options):
        files = {"app.txt": "broken\n", "check.sh": "grep -q fixed app.txt\n"}
        folder = repository(tmp_path / name, files)
        request = GoalRequest(objective=name, dir=str(folder), checks=(CHECK,), **options)

        def store(tx):
            goal = goals.add_goal(tx, OWNER, goal_spec(tx, home, load_settings(home), request))
            for title in titles:
                todos.add_todo(tx, OWNER, goal.id, title)
            return goal.id

        return chats.store.write(store)

    return add


def done(chats, *ids):
    def read():
        return [chats.store.read(get, Goal, id) for id in ids]

    wait_until(lambda: all(goal.state != "active" for goal in read()), "the goals", timeout=90)
    assert [goal.outcome for goal in read()] == ["verified"] * len(ids), [goal.pause for goal in read()]
    return read()


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGKILL"])
def test_after_a_restart_a_chat_turn_is_reported_as_interrupted_and_the_rest_goes_on(
    chats, model, add_goal, ending
):
    model.script = steps(Shell(detached()), Hold())
    service, goal, conversation = chats.serve(), add_goal("shop"), chats.start()
    cut, waiting = chats.send(conversation, "hang"), [chats.send(conversation, text) for text in "ab"]
    stubborn(service, 4)
    old = descendants(service.pid)

    def script(request):
        assert not any(map(is_running, old))
        return fixing()(request) if request.tool("finish") else obliging(request)

    if ending == "SIGTERM":
        service.process.terminate()
        assert len(service.wait().stdout.splitlines()) == 1
        assert not any(map(is_running, old))
        assert chats.turn(cut).ended
    else:
        service.kill()
    model.script = script
    chats.serve()

    assert [chats.ended(id).text for id in waiting] == ["echo a", "echo b"]
    assert chats.turn(cut).error.code == "interrupted"
    assert [each.prompt for each in prompts(model) if not each.tool("finish")] == ["hang", "a", "b"]
    done(chats, goal)


def test_a_goal_with_nothing_ready_costs_nothing_and_wakes_at_once(cli, chats, model, home, add_goal):
    home.config.write_text("lease_seconds = 1\n")  # ten ticks a second
    goal = add_goal("shop", "later")
    cli("gate", "add", goal, "Now?", "--todo", "t1")
    service = chats.serve()

    def tick():
        return chats.store.read(lambda tx: tx.value("SELECT seen FROM runners"))

    began = tick()
    wait_until(lambda: tick() > began + 1, "ten ticks")
    assert (model.requests, descendants(service.pid)) == ([], [])

    model.script = [Hold()]
    cli("todo", "add", goal, "ready now")
    assert todo_of(model.wait()) == "ready now"


def test_three_goals_on_one_account_all_wait_out_its_usage_limit(chats, model, home, add_goal):
    resets = []

    def script(request):
        if not resets:
            resets.append(int(time.time()) + 4)
            return Fail(429, "usage_limit", resets[0])
        assert time.time() >= resets[0]
        return fixing()(request)

    model.script = script
    home.config.write_text("max_hosts = 1\n")  # so that no turn is under way when the limit is met
    ids = [add_goal(name) for name in ("one", "two", "three")]
    chats.serve()

    def all_wait():
        waiting = [(each.reason, each.until) for each in chats.store.read(status).waiting.items]
        return resets and waiting == [("usage_limit", resets[0])] * 3

    wait_until(all_wait, "status to say until when each waits")
    done(chats, *ids)
    assert not any("Last failure" in request.prompt for request in model.requests)


def test_every_host_works_on_goals_and_is_held_to_a_budget_of_turns(cli, chats, model, home, add_goal):
    setups = [scripted_host(host, model.url, home.state.parent / host[:3]) for host in HOSTS]
    home.config.write_text(setups[-1].config)
    model.script = reviewed(fixing())
    ids = [
        add_goal(host[:3], "by hand", "first", "second", host=host, network=setup.network, max_turns=1)
        for host, setup in zip(HOSTS, setups, strict=True)
    ]
    for id in ids:
        claim = cli.json("todo", "claim", id)
        cli("todo", "done", claim["todo"]["id"], "--lease", claim["lease"])
    chats.serve(env={name: value for setup in setups for name, value in setup.env.items()})

    def spent_budgets():
        return chats.store.read(lambda tx: tx.value("SELECT COUNT(*) FROM attention WHERE kind = 'budget'"))

    wait_until(lambda: spent_budgets() == 3, "each budget to be spent", timeout=90)
    assert [todo_of(request) for request in prompts(model)] == ["first"] * 3
    for id in ids:
        cli("goal", "edit", id, "--max-turns", 2)

    spent = [(goal.spent.turns, goal.spent.tokens > 0) for goal in done(chats, *ids)]
    assert spent == [(2, True)] * 3


def test_under_the_cap_goals_take_turns_and_a_chat_goes_ahead_of_them(chats, model, home, add_goal):
    home.config.write_text("max_hosts = 1\n")
    release, hosts = threading.Event(), []

    def script(request):
        hosts.append(len(named("codex", service.pid)))
        if not request.tool("finish"):
            return Say("hello")
        return steps(Hold(release, Shell(FIX)), Call("finish", summary="done"))(request)

    model.script = script
    ids = [add_goal("a", "a1", "a2"), add_goal("b", "b1", "b2")]
    service = chats.cli.start("serve", "--port", 0)
    model.wait()
    chats.send(chats.start(), "chat")
    release.set()

    done(chats, *ids)
    order = [todo_of(each) if each.tool("finish") else each.prompt for each in prompts(model)]
    assert order == ["a1", "chat", "b1", "a2", "b2"]
    assert set(hosts) == {1}


def test_goals_leave_a_host_free_for_chats_and_keep_their_own_provider(chats, model, home, add_goal):
    home.config.write_text("max_hosts = 2\n")
    model.script = lambda request: Hold() if request.tool("finish") else Say("at once")
    add_goal("a"), add_goal("b")
    chats.serve(env={"LONGWATCH_CODEX_MODEL_PROVIDER": "second"})
    model.wait()

    assert chats.ended(chats.send(chats.start(provider="second"), "hello")).text == "at once"
    assert [request.path.split("/")[1] for request in model.requests] == ["scripted", "second"]


def test_a_turn_whose_folder_and_host_are_gone_fails_with_the_reason(cli, chats, model, tmp_path):
    (tmp_path / "doomed").mkdir()
    service, conversation = chats.serve(), chats.start(dir=str(tmp_path / "doomed"))
    turn = chats.send(conversation, "hang")
    processes = stubborn(service)

    shutil.rmtree(tmp_path / "doomed")
    named("codex", service.pid)[0].kill()

    assert chats.ended(turn).error.code == "host_crashed"
    assert not any(map(is_running, processes))
    assert "doomed" in chats.ended(chats.send(conversation, "again")).error.message
    assert cli.json("status")["running"] == []


def test_it_comes_up_with_no_host_and_a_missing_one_says_what_to_install(cli, chats, home):
    home.config.write_text('codex.binary = "no-codex"\nclaude.binary = "no-claude"\n')
    service = chats.serve()

    assert {"url", "token"} <= json.loads(service.first_line()).keys()
    assert "install Codex" in chats.ended(chats.send(chats.start(), "hello")).error.message
    assert "install Claude Code" in cli("chat", "hello", "--host", "claude", status=1).stderr


def test_one_that_cannot_have_its_port_takes_no_turn(cli, chats):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        turn = chats.send(chats.start(), "hello")

        assert cli.json("serve", "--port", taken.getsockname()[1], status=1)["error"]["code"] == "port_in_use"

    assert chats.turn(turn).state == "queued"


def test_its_log_rotates_and_neither_that_nor_its_output_holds_a_secret(cli, chats, home):
    home.logs.mkdir()
    (home.logs / "serve.log").write_text("old\n" * 2**19)
    service = cli.start("serve", "--port", 0)
    service.wait_for("longwatch token link")

    chats.ended(chats.send(chats.start(), "private words"))
    service.process.terminate()
    written = service.wait().stdout + (home.logs / "serve.log").read_text()

    assert "turn u1 of c1 started" in written
    assert not [text for text in ("private words", "code=", cli("token").stdout.strip()) if text in written]
    assert (home.logs / "serve.log.1").read_text().startswith("old\n")
