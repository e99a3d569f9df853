"""Whole journeys, through `longwatch serve` and real Codex."""

import os
import signal
from contextlib import suppress

import psutil
import pytest

from longwatch.testing.model import Hold, Say, Shell
from tests.support.proxy import Proxy
from tests.support.waiting import descendants, is_running, wait_gone, wait_until

STUBBORN = "setsid sh -c 'trap \"\" TERM; exec sleep {}' & wait"


def sleeper(serve, seconds):
    def found():
        for pid in descendants(serve.pid):
            with suppress(psutil.Error):
                if psutil.Process(pid).cmdline() == ["sleep", str(seconds)]:
                    return pid
        return None

    return wait_until(found, "the agent's command")


def busy(request):
    return (
        Shell(STUBBORN.format(request.prompt)) if request.prompt.isdecimal() else Say(f"did {request.prompt}")
    )


def receipts(team, root):
    return [text for text in team.said(root) if text.startswith(("Stopped", "Nothing", "Already"))]


def altered(index, **changes):
    return lambda answer: answer["data"]["items"][index].update(changes)


REFUSALS = {
    "clean": None,
    "changed source": ("mget", altered(0, sender={"id": "ou_eve", "sender_type": "user"})),
    "changed root": ("mget", altered(1, mentions=[])),
    "changed App": ("bot", lambda answer: answer["bot"].update(open_id="ou_another_bot")),
    "incomplete batch": ("mget", lambda answer: answer["data"]["items"].pop()),
}


def test_a_stop_ends_with_one_receipt_for_the_same_target_whatever_refused_it_first(idle_team, model):
    team, model.script = idle_team, busy
    serve = team.serve()
    for number, (case, refusal) in enumerate(REFUSALS.items(), 601):
        root = team.topic(str(number))
        pid = sleeper(serve, number)
        fault = refusal and team.lark.tamper(*refusal, times=None)
        stop = team.say(root, "ann", "/stop")
        wait_gone(pid)
        target = team.turns()[-1]
        if fault:
            wait_until(lambda: [each for each in team.replies("receipt") if each.problem], case)
            assert receipts(team, root) == [], case
            fault.release()
        team.say(root, "ann", "next")
        team.replay(stop)
        team.settle()
        assert receipts(team, root) == ["Stopped."] and len(stop.reactions) <= 1, case
        assert team.replies("receipt")[-1].content["turns"] == [target.id], case
        assert [turn.state for turn in team.turns()[-2:]] == ["stopped", "completed"], case
        assert str(number) in model.requests[-1].text, case


def test_a_stop_needs_no_call_ends_one_turn_and_spares_what_was_written_after_it(idle_team, model, cli):
    team, lark, model.script = idle_team, idle_team.lark, busy
    serve = team.serve()
    root, other = team.topic("611"), team.topic("612", "bob")
    pid, others = sleeper(serve, 611), sleeper(serve, 612)
    team.say(root, "bob", "/stop")
    lark.wait_for_message(root, "Only the turn's requester or the owner")
    assert is_running(pid)

    team.say(root, "ann", "earlier")
    stop = lark.say(root, "ann", "/stop", push=False)
    team.say(root, "bob", "later")
    hang = lark.hold("*")
    team.replay(stop)
    wait_gone(pid)
    assert is_running(others) and receipts(team, root) == []
    hang.release()
    lark.wait_for_message(root, "Stopped. Queued messages cleared: 1.")
    lark.wait_for_message(root, "did later")

    cli("stop", team.turns()[1].id)
    team.settle()
    assert not is_running(others) and receipts(team, other) == ["Stopped."]
    assert not any(request.prompt == "earlier" for request in model.requests)


def test_after_a_crash_each_request_has_exactly_one_outcome(idle_team, model):
    team, lark = idle_team, idle_team.lark
    model.script = lambda request: Hold() if request.prompt == "slow" else Say(f"did {request.prompt}")
    serve = team.serve()
    running = team.topic("slow")
    model.wait()
    team.say(running, "ann", "queued")
    unanswered = lark.hold("reply", done=True, when=lambda call: "did sent" in call.body["content"])
    sent = team.topic("sent")
    lark.wait_for_message(sent, "did sent")
    serve.kill()
    unanswered.release()
    lark.wait_for(lambda: not lark.connections(team.app))
    missed = lark.say(team.group, "bob", "missed", at=[team.app], push=False)
    team.serve()
    team.replay(sent)
    team.settle()

    def outcomes(root):
        return [text[:20] for text in team.said(root) if text.startswith(("did", "This"))]

    assert outcomes(running) == ["This was interrupted", "did queued"]
    assert (outcomes(sent), outcomes(missed)) == (["did sent"], ["did missed"])
    assert sorted(request.prompt for request in model.requests) == ["missed", "queued", "sent", "slow"]
    lark.wait_for(lambda: not any("Stop" in message.buttons for message in lark.bot_messages()))


@pytest.fixture
def network(postgres_url, monkeypatch):
    """Puts the store on PostgreSQL, and gives a way to it that can be cut."""
    monkeypatch.setenv("LONGWATCH_DATABASE_URL", postgres_url)
    with Proxy(postgres_url) as proxy:
        yield proxy


@pytest.mark.parametrize("frozen", [False, True], ids=["cut off", "frozen"])
def test_another_machine_takes_over_in_mid_send_and_nothing_is_sent_twice(
    network, idle_team, tmp_path, frozen
):
    team, lark = idle_team, idle_team.lark
    first = team.serve(env={"LONGWATCH_DATABASE_URL": network.url})
    elsewhere = {"LONGWATCH_HOME": tmp_path / "second", "LONGWATCH_LARK_APP_SECRET": team.app.secret}
    team.cli("lark", "add", "--app-id", team.app.id, "--owner", team.app.open_id("olive"), env=elsewhere)
    team.cli.start("serve", "--port", "0", "--json", env=elsewhere).first_line()
    answered = team.topic("hello")
    lark.wait_for_message(answered, "ok")
    team.settle()
    [listening] = lark.connections(team.app)
    assert len(lark.calls("endpoint")) == 1

    hold = lark.hold("reply", times=1, done=True)
    root = team.topic("/new")
    lark.wait_for_message(root)
    if frozen:
        os.kill(first.pid, signal.SIGSTOP)
    else:
        network.black_hole()
    hold.release()
    missed = lark.say(team.group, "ann", "/help", at=[team.app], push=False)
    lark.wait_for_message(missed)
    assert frozen or listening not in lark.connections(team.app)
    os.kill(first.pid, signal.SIGCONT)
    lark.wait_for(lambda: listening not in lark.connections(team.app))
    team.settle()
    assert (len(team.said(root)), len(team.said(missed)), len(lark.connections(team.app))) == (1, 1, 1)
