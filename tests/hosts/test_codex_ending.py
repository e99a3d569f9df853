"""What Codex started ends when it should, and in the sandbox unless the owner lets it out."""

import asyncio
import os
from pathlib import Path

import psutil
import pytest

from longwatch.hosts.failures import Failure
from longwatch.hosts.protocol import Usage
from longwatch.testing.model import Call, Hold, Native, Shell, Tokens
from tests.support.codex import codex, host_for, say
from tests.support.heard import Heard
from tests.support.hosts import NOTE, failure_of
from tests.support.waiting import descendants, eventually, is_running

STUBBORN = "setsid sh -c 'trap \"\" TERM; touch began; exec sleep 600' & sleep 600"


def sleepers():
    return [p.pid for p in psutil.Process().children(recursive=True) if p.name() == "sleep"]


@pytest.mark.parametrize("approves", [True, False])
async def test_leaving_the_sandbox_takes_an_approval_each_time(confined, model, tmp_path, approves):
    command = f"touch {tmp_path}/approved"
    model.script = [Shell(command, escalate=True), Shell(f"touch {tmp_path}/later")]
    heard = Heard(approves)

    async with codex(confined(), interactive=True) as host:
        assert await say(host, listener=heard) == "ok"

    assert (heard.approvals, heard.reasons) == ([command], ["The script asks for it."])
    assert [(tmp_path / name).exists() for name in ("approved", "later")] == [approves, False]


async def test_an_approved_command_has_the_network_and_no_secrets_and_ends_with_a_stop(
    confined, model, monkeypatch
):
    monkeypatch.setenv("LONGWATCH_LARK_APP_SECRET", "private")
    connect = f"bash -c 'echo >/dev/tcp/127.0.0.1/{model.url.rpartition(':')[2]}'"
    model.script = [Shell(f"env; {connect} && echo reached", escalate=True), Shell(STUBBORN, escalate=True)]

    async with codex(confined(), interactive=True) as host:
        turn = asyncio.create_task(say(host, listener=Heard(True, True)))
        await eventually((confined().folder / "began").exists)
        started = descendants(os.getpid())
        await host.close()
        assert not any(map(is_running, started))
        assert (await failure_of(turn)).failure is Failure.CLOSED

    assert "reached" in model.requests[1].results[0] and "private" not in model.requests[1].results[0]


async def test_a_resumed_conversation_loses_the_right_to_ask(confined, model, tmp_path):
    async with codex(confined(), interactive=True) as first:
        await say(first)
    model.script = [Shell(f"touch {tmp_path}/outside", escalate=True)]

    async with codex(confined(), resume=first.session.id) as host:
        await say(host, listener=Heard(True))

    assert "did not approve" in model.requests[-1].results[0] and not (tmp_path / "outside").exists()


@pytest.mark.parametrize(("guest", "interactive"), [(False, False), (True, True)])
async def test_only_the_owners_chat_can_ask_to_leave(confined, model, tmp_path, guest, interactive):
    rules = Path(os.environ["CODEX_HOME"], "rules")
    rules.mkdir()
    (rules / "default.rules").write_text('prefix_rule(pattern=["touch"], decision="allow")')
    model.script = [Shell(f"touch {tmp_path}/outside", escalate=escalate) for escalate in (True, False)]
    heard = Heard(True)

    async with codex(confined(guest=guest), interactive=interactive) as host:
        await say(host, listener=heard)

    assert not heard.approvals and not (tmp_path / "outside").exists()


async def test_close_ends_every_process_and_keeps_the_history(confined, model, monkeypatch):
    monkeypatch.setattr("longwatch.hosts.codex.host.INTERRUPT_GRACE", 10)  # for a busy machine
    model.script = [Shell(STUBBORN, Tokens(70, 0, 7))]
    heard, folder = Heard(), confined().folder

    async with codex(confined()) as host:
        turn = asyncio.create_task(say(host, "the port is 8123", heard))
        await eventually((folder / "began").exists)
        started = descendants(os.getpid())
        await asyncio.gather(host.close(), host.close())
        assert not any(map(is_running, started))
        assert (await failure_of(turn)).failure is (await failure_of(say(host))).failure is Failure.CLOSED

    assert heard.usages == [Usage(70, 0, 7)]
    assert os.listdir(folder) == ["began"]
    async with codex(confined(), resume=host.session.id) as host:
        await say(host)
    assert "8123" in model.requests[-1].text


@pytest.mark.parametrize("steps", [0, 1, 3, 30])
async def test_close_during_the_start_leaves_nothing(confined, model, steps):
    host = host_for(confined())
    starting = asyncio.create_task(host.start())
    for _ in range(steps):
        await asyncio.sleep(0)

    await host.close()

    assert not descendants(os.getpid())
    assert (await failure_of(starting)).failure is Failure.CLOSED


async def test_cancelling_a_turn_ends_the_host(confined, model):
    model.script = [Hold()]
    async with codex(confined()) as host:
        turn = asyncio.create_task(say(host))
        await model.arrival()
        turn.cancel()
        await asyncio.wait([turn])
        assert not descendants(os.getpid())


async def test_background_commands_end_while_the_turn_goes_on(confined, model):
    model.script = [Shell(STUBBORN, background=True), Call("note"), Shell("echo still here")]

    class Finisher(Heard):
        async def call(self, tool, arguments):
            await eventually(lambda: len(sleepers()) == 2)
            await host.end_commands()
            self.left = sleepers()
            return await super().call(tool, arguments)

    heard = Finisher()
    async with codex(confined(), tools=(NOTE,)) as host:
        await say(host, listener=heard)
        assert (heard.left, os.listdir(confined().folder)) == ([], ["began"])

    assert "still here" in model.requests[-1].results[-1]


@pytest.mark.parametrize("guest", [False, True])
async def test_a_model_that_calls_tools_from_javascript_is_confined_and_outlives_its_commands(
    confined, model, home, guest
):
    home.secrets.write_text("private")
    source = f"""
        text(await tools.exec_command({{cmd: "cat {home.secrets}; sleep 600", yield_time_ms: 500}}));
        yield_control();
        await tools.exec_command({{cmd: "sleep 600", yield_time_ms: 30000}});
        text(await tools.exec_command({{cmd: "echo still here"}}));
    """
    model.script = [Native("exec", source), Call("note", text="meanwhile"), Native("wait", {"cell_id": "1"})]

    class Finisher(Heard):
        async def call(self, tool, arguments):
            await eventually(lambda: len(sleepers()) == 2)
            await host.end_commands()
            self.left = sleepers()
            return await super().call(tool, arguments)

    heard = Finisher()
    async with codex(confined(guest=guest), tools=(NOTE,)) as host:
        await say(host, listener=heard)

    result = "".join(model.requests[-1].results)
    assert (heard.calls, heard.left) == ([("note", {"text": "meanwhile"})], [])
    assert "noted" in result and "still here" in result and "private" not in result
