"""What is particular to ACP agents: OpenCode's own tools, the bridge, and agents that misbehave."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
from acp import RequestError

from longwatch.hosts import piped
from longwatch.hosts.acp import problem, tools
from longwatch.hosts.acp.reader import classify
from longwatch.hosts.failures import Failure
from longwatch.hosts.protocol import Prompt, ToolResult
from longwatch.settings import AcpAgent, Settings
from longwatch.testing.model import Fail, Native, Say
from tests.support.heard import Heard
from tests.support.hosts import NOTE, failure_of
from tests.support.waiting import eventually


@pytest.fixture
def host_name():
    return "acp:opencode"


@pytest.fixture
def unruly(rig, home):
    command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("unruly_agent.py"))]
    home.config.write_text(f"acp.unruly.command = {json.dumps(command)}")
    rig.name = "acp:unruly"
    return rig


def read(path):
    return Native("read", {"filePath": str(path)})


def write(path):
    return Native("write", {"filePath": str(path), "content": "written"})


async def test_opencodes_file_tools_stay_confined_even_when_approved(rig, model, home, tmp_path):
    workspace = rig.workspace
    home.secrets.write_text("hidden-file")
    (outside := tmp_path / "outside").mkdir()
    (outside / "open").write_text("open-file")
    (workspace / "secret").symlink_to(home.secrets)
    (workspace / "out").symlink_to(outside)
    host = await rig.start(interactive=True)
    assert not rig.session.exact_usage

    heard = Heard(*[True] * 10)
    opened, *_ = await rig.results(
        host,
        *map(read, [outside / "open", home.secrets, workspace / "secret"]),
        *map(write, [workspace / "new", workspace / "out/new", workspace / "../outside/new"]),
        heard=heard,
    )
    assert heard.approvals[0] == str(outside / "open")
    assert "open-file" in opened
    assert "hidden-file" not in model.requests[-1].text
    assert (workspace / "new").read_text() == "written"
    assert [path.name for path in outside.iterdir()] == ["open"]

    (outside / "open").write_text("refused-file")
    model.script = [read(outside / "open")]
    await host.run(Prompt("Again."), Heard(False))
    await host.run(Prompt("Well?"), Heard())
    assert "refused-file" not in model.requests[-1].text

    # The summary succeeds and the next request overflows again, which OpenCode would repeat for ever.
    model.script = lambda request: Fail(400, "context") if request.tools else Say("A summary.")
    error = await failure_of(host.run(Prompt("Overflow."), Heard()))
    assert (error.failure, "loop" in error.message) == (Failure.CRASHED, True)


@pytest.mark.parametrize(
    ("access", "advice"),
    [({"network": False}, "--network"), ({"guest": True}, "owner"), ({"repository_only": True}, "GitHub")],
)
async def test_a_confinement_that_cannot_hold_is_refused(rig, access, advice):
    error = await failure_of(rig.start(**access))
    assert (error.failure, advice in error.message) == (Failure.SANDBOX, True)


async def test_a_missing_agent_says_what_to_configure_or_install(rig):
    assert "[acp.other]" in problem("acp:other", Settings())
    assert "no-such-agent" in problem("acp:x", Settings(acp={"x": AcpAgent(["no-such-agent"])}))
    assert problem("acp:x", Settings(acp={"x": AcpAgent(["true"])})) is None


async def test_an_agent_that_cannot_write_its_own_files_is_told_of_allow_write(rig, home):
    home.config.write_text('acp.opencode.command = ["sh", "-c", "mkdir ~/.agent"]')
    error = await failure_of(rig.start())
    assert (error.failure, "allow_write" in error.message) == (Failure.SANDBOX, True)


async def test_a_model_that_the_agent_does_not_report_is_refused(unruly):
    error = await failure_of(unruly.start(model="wished-for"))
    assert (error.failure, "wished-for" in error.message) == (Failure.MODEL, True)
    assert unruly.processes() == []


async def test_a_plain_agent_resumes_asks_and_sends_a_line_of_20_mb(unruly):
    (unruly.workspace / "CLAUDE.md").write_text("Indent with three spaces.")
    host, heard = await unruly.start(resume="s", interactive=True), Heard()
    assert not unruly.session.history_lost
    assert not await host.steer("key", "It can't be steered.")
    echo = await host.run(Prompt("Hello", (Path("/sent/dot.png"),)), heard)
    assert heard.deltas == [echo]
    assert ("Indent with three spaces." in echo, "/sent/dot.png" in echo) == (True, True)
    assert await host.run(Prompt("large"), Heard()) == "Read it."

    heard = Heard("Tabs", None)
    assert json.loads(await host.run(Prompt("ask"), heard)) == {"action": "accept", "content": {"style": "t"}}
    assert json.loads(await host.run(Prompt("ask"), heard)) == {"action": "cancel"}
    assert heard.questions[0] == ("Which?", ("Tabs", "Spaces"))
    assert await host.run(Prompt("file"), Heard()) == "-32601"


@pytest.mark.parametrize(
    ("word", "reason"),
    [("hang", "hung"), ("nonsense", "<html>"), ("loop", "loop"), ("crash", "out of cheese")],
)
async def test_an_agent_that_misbehaves_ends_its_turn_with_a_reason(unruly, monkeypatch, word, reason):
    if word == "hang":
        monkeypatch.setattr(piped, "SILENCE_LIMIT", 0.1)
    host = await unruly.start()
    error = await failure_of(host.run(Prompt(word), Heard()))
    assert (error.failure, reason in error.message) == (Failure.CRASHED, True)
    assert unruly.processes() == []


async def test_a_cancelled_turn_takes_its_processes_along(unruly):
    host, heard = await unruly.start(interactive=True), Heard(asyncio.Future())
    turn = asyncio.create_task(host.run(Prompt("ask"), heard))
    await eventually(lambda: heard.questions)
    turn.cancel()
    await asyncio.wait([turn])
    assert turn.cancelled()
    assert unruly.processes() == []


@pytest.mark.parametrize(
    ("code", "words", "failure"),
    [
        (-32000, "Sign in first", Failure.LOGIN),
        (-32603, "Internal error: Rate limit reached", Failure.RATE_LIMIT),
        (-32603, "Internal error: You exceeded your current quota", Failure.USAGE_LIMIT),
        (-32603, "Internal error: Too large to compact - exceeds model context limit", Failure.CONTEXT),
    ],
)
def test_an_error_is_classified_by_its_words(code, words, failure):
    assert classify("acp:x", RequestError(code, words)).failure is failure


async def test_the_bridge_needs_its_token_and_keeps_a_slow_call_alive(monkeypatch):
    monkeypatch.setattr(tools, "HEARTBEAT", 0.01)
    result = asyncio.get_running_loop().create_future()
    heard = Heard(result)
    server = tools.ToolServer((NOTE,), heard.call, lambda: None)
    entry = await server.start()
    ((variable, token),) = [(each["name"], each["value"]) for each in entry["env"]]
    params = {"name": "note", "_meta": {"progressToken": 7}}

    async def call(token):
        pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
        bridge = await asyncio.create_subprocess_exec(
            entry["command"], *entry["args"], env={variable: token}, **pipes
        )
        bridge.stdin.write(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode() + b"\n"
        )
        return bridge

    stranger = await call("0" * len(token))
    assert (await stranger.stdout.read(), await stranger.wait(), heard.calls) == (b"", 0, [])

    bridge = await call(token)
    assert json.loads(await bridge.stdout.readline())["params"] == {"progressToken": 7, "progress": 1}
    result.set_result(ToolResult("checks passed"))
    while "id" not in (reply := json.loads(await bridge.stdout.readline())):
        pass
    assert reply["result"] == {"content": [{"type": "text", "text": "checks passed"}], "isError": False}
    await server.close()
    assert await bridge.wait() == 0
