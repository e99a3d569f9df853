"""A stop ends the one turn that was meant, with every process, whatever it races with."""

import os
import signal

import pytest

from longwatch.core.turns import stops
from tests.support.chats import stubborn
from tests.support.waiting import descendants, is_running, wait_gone


def freeze(command, chats):
    with chats.store.transaction(write=True):  # so that it is not frozen with the store's lock in hand
        os.kill(command.pid, signal.SIGSTOP)


def test_a_stop_ends_its_own_processes_and_queue_and_nothing_else(cli, chats, model):
    service, meant, other = chats.serve(), chats.start(), chats.start()
    chats.ended(chats.send(meant, "the port is 8123"))
    running = chats.send(meant, "hang")
    doomed = stubborn(service)
    bystander = chats.send(other, "hang")
    spared = set(stubborn(service, 4)) - set(doomed)
    waiting = [chats.send(meant, "two"), chats.send(meant, "three")]

    receipt = cli("stop", meant).stdout

    assert not any(map(is_running, doomed))
    assert receipt == f"Stopped {running}; 2 waiting messages dropped.\n"
    assert [chats.turn(id).state for id in (running, *waiting)] == ["stopped"] * 3
    assert chats.ended(chats.send(meant, "hello")).text == "echo hello"
    assert "the port is 8123" in model.requests[-1].text
    assert not {"two", "three"} & {request.prompt for request in model.requests}
    assert all(map(is_running, spared))
    assert chats.turn(bystander).state == "running"


def test_a_host_that_ignores_the_interrupt_holds_up_neither_the_stop_nor_the_next_message(cli, chats):
    service, conversation = chats.serve(), chats.start()
    chats.send(conversation, "hang")
    stubborn(service)
    keeper, *frozen = descendants(service.pid)
    for pid in frozen:
        os.kill(pid, signal.SIGSTOP)

    cli("stop", conversation)

    assert not any(map(is_running, [keeper, *frozen]))
    hello = chats.send(conversation, "hello")
    assert chats.ended(hello).text == "echo hello"
    assert "turn.waiting" not in chats.heard(hello)


def test_a_turn_stopped_in_preparation_never_reaches_its_host(cli, chats, model, home):
    slow = home.state.parent / "slow-codex"
    slow.write_text("#!/bin/sh\nexec sleep 60603\n")
    slow.chmod(0o755)
    home.config.write_text(f'codex.binary = "{slow}"\n')
    chat = cli.start("chat", "hello", "--json")
    (starting,) = stubborn(chat, 1)

    cli("stop", "u1")

    assert not is_running(starting)
    assert chat.wait(1).json["state"] == "stopped"
    assert "turn.prompted" not in chats.heard("u1")


def test_a_stop_at_any_moment_of_a_turn_leaves_one_outcome(chats, model):
    chats.serve()
    conversation, outcomes = chats.start(), set()

    for moment in ("turn.queued", "turn.started", "turn.prompted", "turn.text", "turn.usage", "turn.ended"):
        id = chats.send(conversation, moment)
        while moment not in chats.heard(id):  # no pause, so as to land as close behind it as can be
            assert not chats.turn(id).ended or moment in chats.heard(id)
        stop, turn = chats.stop(id), chats.ended(id)
        outcomes.add((stop.result, turn.state, bool(turn.text)))
        heard = chats.heard(id)
        assert heard.count("turn.ended") == 1
        assert "turn.stopping" not in heard or "turn.text" not in heard[heard.index("turn.stopping") :]
        assert not chats.store.read(stops.pending, id)

    assert outcomes == {("stopped", "stopped", False), ("finished", "completed", True)}


def test_a_repeated_or_stale_stop_never_reaches_a_newer_turn(cli, chats, model):
    service, conversation = chats.serve(), chats.start()
    first = chats.send(conversation, "hang")
    stubborn(service)
    twice = [
        cli.start("stop", conversation, "--request-id", "once", "--json"),
        cli.start("stop", first, "--json"),
    ]
    results = [each.wait().json["result"] for each in twice]
    newer = chats.send(conversation, "hang")
    processes = stubborn(service)

    replayed = cli.json("stop", conversation, "--request-id", "once")
    stale = cli("stop", first).stdout

    assert "stopped" in results
    assert (replayed["result"], stale) == (results[0], f"{first} had already finished.\n")
    assert chats.turn(newer).state == "running"
    assert all(map(is_running, processes))
    assert cli("stop", chats.start()).stdout == "Nothing was running.\n"


def test_a_stop_that_a_crash_cut_short_finishes_on_restart(chats):
    service, conversation = chats.serve(), chats.start()
    turn = chats.send(conversation, "hang")
    processes = stubborn(service)
    freeze(service, chats)
    chats.stop(conversation)
    hello = chats.send(conversation, "hello", steer=True)
    chats.stop(turn)  # a repeat, while the first is still unfinished
    service.kill()

    chats.serve()

    assert not any(map(is_running, processes))
    assert chats.turn(turn).state == "stopped"
    assert not chats.store.read(stops.pending, conversation)
    assert chats.ended(hello).text == "echo hello"
    assert "turn.waiting" not in chats.heard(hello)


def test_a_stop_finishes_even_if_the_runner_is_frozen(cli, chats, home):
    home.config.write_text("lease_seconds = 1\n")
    chat = cli.start("chat", "hang")
    processes = stubborn(chat)
    freeze(chat, chats)

    assert cli.json("stop", "c1")["ended"]

    assert not any(map(is_running, processes))


def test_ctrl_c_stops_the_turn_even_when_the_service_runs_it(cli, chats):
    service, conversation = chats.serve(), chats.start()
    chats.ended(chats.send(conversation, "warm up"))
    chat = cli.start("chat", "hang", "--conversation", conversation, "--json")
    processes = stubborn(service)

    chat.interrupt()

    assert chat.wait(130).json["state"] == "stopped"
    assert not any(map(is_running, processes))


def test_ctrl_c_ends_a_chats_own_agent(cli, chats):
    chat = cli.start("chat", "hang", "--json")
    stubborn(chat)
    processes = descendants(chat.pid)

    chat.interrupt()

    assert chat.wait(130).json["state"] == "stopped"
    assert not any(map(is_running, processes))


def test_a_killed_chat_takes_its_agent_with_it_and_does_not_show_as_running(cli, chats):
    chat = cli.start("chat", "hang")
    stubborn(chat)
    processes = descendants(chat.pid)

    chat.kill()

    wait_gone(*processes)
    (turn,) = cli.json("conversation", "show", "c1")["turns"]
    assert (turn["state"], turn["error"]["code"]) == ("failed", "interrupted")
    assert cli.json("status")["running"] == []


@pytest.mark.parametrize("door", ["cli", "web"])
def test_a_stop_acts_the_same_from_each_door_and_the_others_see_it(cli, chats, service, door):
    talking = cli.start("chat", "hang", "--json")
    processes, waiting = stubborn(talking), chats.send("c1", "later")

    with service.owner.events(subject="u1") as events:
        stop = cli.json("stop", "c1") if door == "cli" else service.owner.post("/stop/c1")
        assert not any(map(is_running, processes))
        assert next(each for each in events if each["kind"] == "turn.ended")["data"]["state"] == "stopped"

    assert (stop["result"], stop["turns"], stop["cleared"]) == ("stopped", ["u1"], 1)
    assert talking.wait(None).json["state"] == chats.turn(waiting).state == "stopped"
