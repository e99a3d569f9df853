"""A runner in the test's own process, where a long wait can be shortened and a fault can be planted."""

import asyncio
import logging
import os
from contextlib import suppress

import pytest

from longwatch.cli.commands.serve.log import Discreet
from longwatch.cli.commands.serve.process import keep_running
from longwatch.core.base.actors import OWNER
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Conversation, Goal, GoalSpec
from longwatch.core.dispatch import dispatch
from longwatch.core.goals import attempts, goals
from longwatch.core.turns import approvals, turns
from longwatch.runner import warm
from longwatch.runner.loop import open_runner
from longwatch.secrets import write_secret
from longwatch.settings import Settings
from longwatch.testing.model import Say, Shell
from tests.support.waiting import descendants, eventually, is_running


@pytest.fixture
def serving(chats, home):
    return open_runner(home, Settings(), chats.store, serving=True)


async def ended(chats, id):
    await eventually(lambda: chats.turn(id).ended, f"the end of {id}")
    return chats.turn(id)


def break_once(monkeypatch, module, name):
    real = getattr(module, name)

    def broken(*_):
        monkeypatch.setattr(module, name, real)
        raise KeyError("planted")

    monkeypatch.setattr(module, name, broken)


async def test_an_idle_host_closes_and_the_conversation_resumes_on_demand(chats, model, serving, monkeypatch):
    earlier, conversation = set(descendants(os.getpid())), chats.start()
    async with serving:
        await ended(chats, chats.send(conversation, "the port is 8123"))
        host = set(descendants(os.getpid())) - earlier
        monkeypatch.setattr(warm, "IDLE_SECONDS", 0.3)
        await ended(chats, chats.send(conversation, "while it is warm"))

        await eventually(lambda: not chats.store.read(get, Conversation, conversation).runner, "its release")

        assert host
        assert not any(map(is_running, host))
        assert (await ended(chats, chats.send(conversation, "which port?"))).state == "completed"
    assert "the port is 8123" in model.requests[-1].text


async def test_an_approval_that_nobody_answers_is_denied(chats, model, serving, monkeypatch, tmp_path):
    monkeypatch.setattr(approvals, "PATIENCE", 0.2)
    model.script = [Shell("touch outside", escalate=True), Say("Never mind.")]

    async with serving:
        assert (await ended(chats, chats.send(chats.start(), "go"))).text == "Never mind."

    assert chats.store.read(get, approvals.Approval, "a1").state == "denied"
    assert not (tmp_path / "outside").exists()


@pytest.mark.parametrize(
    ("module", "name", "state"),
    [
        (dispatch, "take_chat_turn", "failed"),
        (turns, "record_said", "completed"),
        (attempts, "end_goal_turn", "failed"),
    ],
)
async def test_a_fault_of_our_own_ends_one_turn_at_most(chats, serving, monkeypatch, module, name, state):
    break_once(monkeypatch, module, name)
    conversation = chats.start()

    async with serving:
        assert (await ended(chats, chats.send(conversation, "one"))).state == state
        assert (await ended(chats, chats.send(conversation, "two"))).text == "echo two"


async def test_a_goal_that_cannot_start_is_paused_and_holds_up_nothing(chats, home, serving, monkeypatch):
    break_once(monkeypatch, dispatch, "advance_goal")
    spec = GoalSpec(objective="fix it", dir=str(chats.folder), machine=home.machine)
    goal = chats.store.write(goals.add_goal, OWNER, spec).id

    async with serving:
        pause = await eventually(lambda: chats.store.read(get, Goal, goal).pause, "the pause")

        assert "planted" in pause.message
        assert (await ended(chats, chats.send(chats.start(), "hello"))).text == "echo hello"


async def test_a_duty_that_fails_starts_again():
    starts = []

    async def duty(runner):
        starts.append(runner)
        raise KeyError("planted")

    kept = asyncio.create_task(keep_running(duty, "runner"))
    await eventually(lambda: len(starts) == 2, "a second start")

    assert kept.cancel()
    with suppress(asyncio.CancelledError):
        await kept


def test_a_secret_that_an_error_quotes_is_kept_out_of_the_log(home, monkeypatch):
    monkeypatch.setenv("MODEL_API_KEY", "hush-from-the-shell")
    formatter = Discreet(home)
    write_secret(home, "added_later", "hush-from-the-file")
    quoted = (
        "hush-from-the-shell hush-from-the-file postgresql://me:hush@db/x Bearer hush /login?code=hush&a=1"
    )

    line = formatter.format(logging.makeLogRecord({"msg": "failed", "exc_text": f"KeyError: {quoted}"}))

    assert "hush" not in line
    assert "@db/x" in line
