"""Tokens that Codex's notifications leave out, or report late."""

import asyncio
import threading

from longwatch.hosts.codex.rollout import Rollout
from longwatch.hosts.codex.turn import Turn
from longwatch.hosts.protocol import ToolResult, Usage
from longwatch.testing.model import Call, Cut, Say, Shell, Together, Tokens, responses
from longwatch.testing.model.wire import event
from tests.support.codex import codex, say
from tests.support.heard import Heard
from tests.support.hosts import NOTE, failure_of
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


async def test_a_turn_is_not_ended_before_its_response_is_in_the_history_file(confined, model, monkeypatch):
    late, looks, lines = threading.Event(), [], Rollout._lines
    model.script = [Together([Call("note")], Tokens(700, 30, 5), pause=late)]
    heard = Heard(ToolResult("Accepted.", ends_turn=True))

    def lagging(rollout):
        """The file stays behind for ten looks after the call, and only then does the response end."""
        looks.extend(heard.calls)
        if len(looks) < 10:
            return []
        late.set()
        return lines(rollout)

    monkeypatch.setattr(Rollout, "_lines", lagging)
    async with codex(confined(), tools=(NOTE,)) as host:
        await say(host, listener=heard)

    assert heard.used == Usage(700, 30, 5)


async def test_a_call_that_reaches_us_after_its_response_has_ended_is_carried_out(
    confined, model, monkeypatch
):
    model.script = [Together([Call("note", text="last"), Call("note", text="beside")])]
    heard, receive = Heard(ToolResult("Accepted.", ends_turn=True)), Turn.receive

    def slowly(turn, message):
        slow = message.method == "item/tool/call" and message.params["arguments"] == {"text": "beside"}
        return (
            asyncio.get_running_loop().call_later(0.3, receive, turn, message)
            if slow
            else receive(turn, message)
        )

    monkeypatch.setattr(Turn, "receive", slowly)
    async with codex(confined(), tools=(NOTE,)) as host:
        await say(host, listener=heard)

    assert (len(heard.calls), len(model.requests)) == (2, 1)


async def test_a_server_that_reports_no_tokens_has_each_response_estimated_and_no_count_awaited(
    confined, model, monkeypatch
):
    def uncounted(*arguments, stream=responses.stream):
        end = event("response.completed", response={"id": "resp"})
        return ((end if carries == "usage" else frame, carries) for frame, carries in stream(*arguments))

    monkeypatch.setattr(responses, "stream", uncounted)
    monkeypatch.setattr("longwatch.hosts.codex.meter.RESPONSE_LIMIT", 3600)
    model.script = [Shell("true"), Shell("true"), Call("note")]
    heard = Heard(ToolResult("Accepted.", ends_turn=True))

    async with codex(confined(), tools=(NOTE,)) as host:
        await say(host, listener=heard)

    assert len(heard.usages) == len(model.requests) == 3
    assert all(0 < used.input == used.estimated for used in heard.usages)
