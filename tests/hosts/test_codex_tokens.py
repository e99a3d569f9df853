"""Tokens that Codex's notifications leave out, or report late."""

import asyncio
import threading

from longwatch.hosts.protocol import ToolResult, Usage
from longwatch.testing.model import Call, Cut, Say, Shell, Together, Tokens
from tests.support.codex import codex, say
from tests.support.hosts import NOTE, Heard, failure_of
from tests.support.waiting import eventually


async def test_a_login_is_charged_what_the_service_reported_compaction_and_a_last_call_included(
    confined, model, chatgpt
):
    model.script = [
        Say("long", Tokens(2_000_000, 0, 20)),
        Shell("true", Tokens(2_000_000, 9, 1)),
        Call("note"),
    ]
    heard, session = Heard(ToolResult("Accepted.", ends_turn=True)), None

    for _ in range(2):
        async with codex(confined(), tools=(NOTE,), resume=session) as host:
            session = host.session.id
            await say(host, listener=heard)

    reported = chatgpt.reported
    assert (chatgpt.gateway.compactions, len(model.requests)) == (2, 3)
    assert heard.used == Usage(reported.input, reported.cached, reported.output)


async def test_a_response_is_charged_while_its_command_still_runs(confined, model):
    model.script, heard = [Shell("until test -f go; do sleep 0.01; done", Tokens(70, 3, 7))], Heard()

    async with codex(confined()) as host:
        turn = asyncio.create_task(say(host, listener=heard))
        await eventually(lambda: heard.usages, timeout=20)
        assert len(model.requests) == 1
        (confined().folder / "go").touch()
        await turn

    assert heard.usages == [Usage(70, 3, 7), Usage(100, 0, 20)]


async def test_a_first_response_that_is_lost_is_estimated_from_the_size_of_its_request(confined, model):
    model.script, heard = [Cut()], Heard()

    async with codex(confined()) as host:
        await failure_of(say(host, listener=heard))

    size = int(model.requests[0].headers["content-length"])
    assert size / 5 < heard.used.estimated == heard.used.input < size / 3


async def test_a_response_that_never_ends_cannot_keep_a_finished_turn_open(confined, model, monkeypatch):
    monkeypatch.setattr("longwatch.hosts.codex.meter.RESPONSE_LIMIT", 0.05)
    model.script = [Say("first", Tokens(40, 0, 2)), Together([Call("note")], pause=threading.Event())]
    heard = Heard(ToolResult("Accepted.", ends_turn=True))

    async with codex(confined(), tools=(NOTE,)) as host:
        await say(host)
        await say(host, listener=heard)

    assert (len(model.requests), heard.used) == (2, Usage(40, 0, 2, estimated=42))
