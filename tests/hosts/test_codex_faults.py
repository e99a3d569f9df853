"""A Codex that dies, hangs, loops or lies. Where the real one won't, a filter rewrites what it says."""

import asyncio
import os
import signal
import sys

import psutil
import pytest
from codex_cli_bin import bundled_codex_path

from longwatch.hosts.failures import Failure, HostError
from longwatch.hosts.protocol import Tool
from longwatch.settings import Program, Settings
from longwatch.testing.model import Call, Cut, Hold, Say
from tests.support.codex import codex, configure, say
from tests.support.heard import Heard
from tests.support.waiting import descendants


@pytest.fixture
def program(tmp_path):
    def write(script):
        path = tmp_path / "codex"
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return Settings(codex=Program(binary=str(path)))

    return write


def rewritten(pattern, replacement):
    return f"""{bundled_codex_path()} "$@" | sed -u 's/{pattern}/{replacement}/g'"""


@pytest.mark.parametrize(
    ("script", "failure", "reason"),
    [
        ("echo out of memory >&2; exit 3", Failure.CRASHED, r"status 3 \(out of memory\)"),
        ("yes Welcome", Failure.CRASHED, "nonsense"),
        (rewritten('"delta":"ok"', '"delta":7'), Failure.CRASHED, "nonsense"),
        (
            rewritten('"modelProvider":"second"', '"modelProvider":"other"'),
            Failure.PROVIDER,
            "other, not second",
        ),
        (rewritten('"modelProvider"', '"unknown"'), Failure.PROVIDER, "none.*not second"),
        (rewritten('"approvalPolicy":"never"', '"approvalPolicy":"untrusted"'), Failure.SANDBOX, "sandbox"),
        (f'sed -u s,environment/add,unknown, | {bundled_codex_path()} "$@"', Failure.SANDBOX, "sandbox"),
    ],
    ids=["exits", "not JSON", "wrong type", "other provider", "no provider", "other policy", "too old"],
)
async def test_a_faulty_program_ends_with_a_reason(confined, model, program, script, failure, reason):
    with pytest.raises(HostError, match=reason) as caught:
        async with codex(confined(), program(script), provider="second") as host:
            await say(host)

    assert caught.value.failure is failure
    assert failure is Failure.CRASHED or not model.requests
    assert not descendants(os.getpid())


async def test_a_20_mb_line_arrives_whole(confined, model, program):
    # Codex itself would take a minute to read so much from its model.
    swell = "import sys\nfor line in sys.stdin: print(line.replace('SWELL', 'x' * 20_000_000), end='')"
    settings = program(f'{bundled_codex_path()} "$@" | {sys.executable} -u -c "{swell}"')
    model.script = [Say("SWELL")]

    async with codex(confined(), settings) as host:
        assert len(await say(host)) == 20_000_000
        assert await say(host) == "ok"


async def test_a_program_that_never_answers_is_given_up(confined, program, monkeypatch):
    monkeypatch.setattr("longwatch.hosts.codex.connection.REPLY_TIMEOUT", 0.1)
    with pytest.raises(HostError, match="did not answer"):
        async with codex(confined(), program("sleep 600")):
            pass


@pytest.mark.parametrize(
    ("fault", "reason"), [("killed", "137"), ("frozen", "said nothing"), ("stop", "stopped")]
)
async def test_the_history_outlives_a_host_that_fails_in_mid_turn(
    confined, model, monkeypatch, fault, reason
):
    async with codex(confined()) as host:
        await say(host, "the port is 8123")
        model.script = [Hold()]
        monkeypatch.setattr("longwatch.hosts.codex.turn.SILENCE_LIMIT", 1 if fault == "frozen" else 60)
        turn = asyncio.create_task(say(host))
        await model.arrival(2)
        process = next(p for p in psutil.Process().children(recursive=True) if p.name() == "codex")
        process.send_signal(signal.SIGKILL if fault == "killed" else signal.SIGSTOP)
        if fault == "stop":
            await host.close()
        with pytest.raises(HostError, match=reason):
            await turn
        assert not descendants(os.getpid())

    monkeypatch.setattr("longwatch.hosts.codex.turn.SILENCE_LIMIT", 60)
    async with codex(confined(), resume=host.session.id) as host:
        await say(host)
    assert "8123" in model.requests[-1].text


async def test_endless_retries_end_the_turn(confined, model, monkeypatch):
    monkeypatch.setattr("longwatch.hosts.codex.turn.RETRY_LIMIT", 1)
    path = configure()
    path.write_text(path.read_text().replace("stream_max_retries = 0", "stream_max_retries = 100"))
    model.script = lambda request: Cut()
    heard = Heard()

    async with codex(confined()) as host:
        with pytest.raises(HostError, match="could not reach its model"):
            await say(host, listener=heard)

    assert [activity.kind for activity in heard.activities] == ["retry", "retry"]


@pytest.mark.parametrize("method", ["call", "text", "usage"])
async def test_a_listeners_own_error_reaches_the_caller(confined, model, method):
    def fail(*_):
        raise ValueError("the listener's own")

    heard = Heard()
    setattr(heard, method, fail)
    model.script = [Call("note")]

    async with codex(confined(), tools=(Tool("note", "Leave a note.", {"type": "object"}),)) as host:
        with pytest.raises(ValueError, match="the listener's own"):
            await say(host, listener=heard)
        assert not descendants(os.getpid())
