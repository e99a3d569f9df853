"""A Codex conversation across processes, providers and failures."""

import os
import time
from pathlib import Path

import pytest

from longwatch.hosts.failures import Failure
from longwatch.hosts.protocol import Usage
from longwatch.testing.model import Cut, Fail, Say, Shell, Tokens
from tests.support.codex import codex, host_for, say
from tests.support.heard import Heard
from tests.support.hosts import NOTE, failure_of


async def test_every_token_is_counted_once_across_resume_fork_and_overflow(confined, model):
    heard, session = Heard(), None
    overflow = Fail(400, "context")
    model.script = [
        *(Shell("true", Tokens(10, 1, 2)), Say("a", Tokens(20, 3, 4))),
        Say("b", Tokens(30, 5, 6)),
        Say("c", Tokens(40, 7, 8)),
        *(overflow, Say("summary", Tokens(500, 9, 1)), Say("d", Tokens(60, 2, 3))),
    ]
    for provider in (None, None, "second"):
        async with codex(confined(), resume=session, provider=provider) as host:
            session = host.session.id
            await say(host, listener=heard)
    async with codex(confined(), resume=session) as host:
        assert (await failure_of(say(host, listener=heard))).failure is Failure.CONTEXT
        assert await say(host, listener=heard) == "d"

    counted = [(10, 1, 2), (20, 3, 4), (30, 5, 6), (40, 7, 8), (500, 9, 1), (60, 2, 3)]
    assert heard.usages == [Usage(*tokens) for tokens in counted]


async def test_changing_provider_keeps_history_model_and_tools(confined, model):
    async with codex(confined(), model="chosen", tools=(NOTE,)) as first:
        await say(first, "the port is 8123")
    async with codex(confined(), resume=first.session.id, provider="second", tools=(NOTE,)) as second:
        await say(second, "which port?")

    request = model.requests[-1]
    assert (first.session.provider, second.session.provider) == ("scripted", "second")
    assert request.path.startswith("/second/") and request.model == "chosen" and request.tool("note")
    assert "8123" in request.text and not second.session.history_lost


@pytest.mark.parametrize(
    "damage", ["deleted", "emptied", "garbled", "torn", "never had a turn", "another host's id"]
)
async def test_lost_history_starts_afresh_once(confined, model, damage):
    async with codex(confined()) as first:
        if damage != "never had a turn":
            await say(first)
    for rollout in Path(os.environ["CODEX_HOME"]).glob("sessions/**/*.jsonl"):
        torn = '{"text": "é'.encode()[:-1]  # as a full disk leaves it
        rollout.write_bytes({"garbled": b"{nonsense\n", "torn": torn}.get(damage, b""))
        if damage == "deleted":
            rollout.unlink()

    async with codex(confined(), resume="ses_1" if "id" in damage else first.session.id) as second:
        assert await say(second) == "ok"
    async with codex(confined(), resume=second.session.id) as third:
        assert (second.session.history_lost, third.session.history_lost) == (True, False)


async def test_a_conversation_that_is_open_elsewhere_is_not_taken_for_lost(confined, model):
    async with codex(confined()) as holder:
        await say(holder)
        error = await failure_of(host_for(confined(), resume=holder.session.id).start())
    assert error.failure is Failure.CRASHED


async def test_model_errors_are_classified_and_the_conversation_goes_on(confined, model):
    resets = int(time.time()) + 3600
    cases = [
        (Fail(401), Failure.LOGIN, None),
        (Fail(429, "usage_limit", resets), Failure.USAGE_LIMIT, resets),
        (Fail(429), Failure.RATE_LIMIT, None),
        (Fail(404, "model"), Failure.MODEL, None),
        (Fail(500, message="two\nlines"), Failure.UNAVAILABLE, None),
        (Cut(), Failure.UNAVAILABLE, None),
    ]
    async with codex(confined()) as host:
        await say(host, "the port is 8123")
        for step, *expected in cases:
            model.script = [step]
            error = await failure_of(say(host))
            assert [error.failure, error.resets] == expected
        assert await say(host) == "ok"
    assert "8123" in model.requests[-1].text
