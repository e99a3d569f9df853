"""What is particular to Claude Code: its file tools, its settings, and its login."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler

import pytest

from longwatch.hosts.claude import problem
from longwatch.hosts.failures import Failure
from longwatch.hosts.protocol import Activity, Prompt, Usage
from longwatch.settings import Program, Settings
from longwatch.testing.hosts import MODEL_KEY
from longwatch.testing.model import Fail, Native, Say, Shell, anthropic
from longwatch.workspace.layers.places import layer_in_place
from tests.support.heard import Heard
from tests.support.hosts import PNG, failure_of


@pytest.fixture
def host_name():
    return "claude"


def read(path):
    return Native("Read", {"file_path": str(path)})


def write(path):
    return Native("Write", {"file_path": str(path), "content": "written"})


async def test_in_a_layer_the_file_tools_work_inside_the_sandbox(rig, model, home):
    workspace = rig.workspace
    home.secrets.write_text("{}")
    (workspace / "dos.txt").write_bytes(b"one\r\ntwo\r\ntwo\r\n")
    (workspace / "dot.png").write_bytes(PNG)
    layer = layer_in_place(home, "g1", workspace, list)
    host, heard = await rig.start(stacks=layer.open("u1")[0]), Heard()

    def edit(old, new, **more):
        return Native("Edit", {"file_path": "dos.txt", "old_string": old, "new_string": new, **more})

    steps = [edit("two", "2"), edit("three", "3"), edit("one\ntwo", "1\n2"), read(home.secrets)]
    steps += [
        write(workspace.parent / "outside"),
        Native("Read", {"file_path": "dos.txt", "offset": 2, "limit": 1}),
    ]
    told = await rig.results(host, *steps, read(workspace / "dot.png"), heard=heard)
    await host.close()

    expected = [
        "2 times",
        "not in the file",
        "has been written",
        "is not a file",
        "Read-only file system",
        "2\t2\n",
    ]
    assert [words in result for words, result in zip(expected, told, strict=False)] == [True] * 6
    assert '"type": "image"' in json.dumps(model.requests[-1].body["messages"])
    assert [each.kind for each in heard.activities][:4] == ["edit", "edit", "edit", "read"]
    assert (workspace / "dos.txt").read_bytes().startswith(b"one")
    layer.land("u1", lambda _: None, last=True)
    assert (workspace / "dos.txt").read_bytes() == b"1\r\n2\r\ntwo\r\n"


async def test_file_tools_hold_to_the_confinement_through_links_and_dots(rig, model, home, tmp_path):
    workspace, other = rig.workspace, home.scratch("other")
    for secret in (home.secrets, other / "file", rig.host_home / "login"):
        secret.write_text("hidden-file")
    (outside := tmp_path / "outside").mkdir()
    (outside / "open").write_text("open-file")
    (other / "below").mkdir()
    links = {"secret": home.secrets, "out": outside, "below": other / "below", "dangling": outside / "new"}
    for name, target in links.items():
        (workspace / name).symlink_to(target)
    host, heard = await rig.start(), Heard()

    edit = Native(
        "Edit", {"file_path": str(workspace / "new"), "old_string": "written", "new_string": "edited"}
    )
    opened, *_ = await rig.results(
        host, read(workspace / "out/open"), write(workspace / "new"), edit, heard=heard
    )
    assert "open-file" in opened
    assert (workspace / "new").read_text() == "edited"
    assert [each.kind for each in heard.activities] == ["read", "edit", "edit"]

    hidden = [
        home.secrets,
        other / "file",
        rig.host_home / "login",
        "/proc/self/environ",
        "~/.longwatch/secrets.json",
    ]
    hidden += [
        "secret",
        workspace / "secret",
        workspace / "below/../file",
        workspace / os.path.relpath(other / "file", workspace),
    ]
    closed = [
        outside / "new",
        outside / "open",
        "../outside/new",
        workspace / "out/new",
        workspace / "dangling",
        home.state / "new",
        home.attachments("own") / "new",
    ]
    await rig.results(host, *map(read, hidden), *map(write, closed))
    assert "hidden-file" not in model.requests[-1].text
    assert MODEL_KEY not in model.requests[-1].text
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"open": "open-file"}
    assert not (home.state / "new").exists() and not os.listdir(home.attachments("own"))


async def test_long_output_can_be_read_in_full(rig, model):
    host = await rig.start()
    await rig.results(host, Shell("seq 100000"))
    (copy,) = re.findall(r"Read the full output from (\S+)", model.requests[-1].text)

    assert "100000" in (await rig.results(host, Shell(f"tail -1 {copy}")))[0]


async def test_a_turn_that_may_not_write_cannot_and_a_guest_has_no_file_tools(rig, model):
    await rig.results(await rig.start(write=False), write(rig.workspace / "new"))
    assert list(rig.workspace.iterdir()) == []
    await rig.results(await rig.start(guest=True), write(rig.workspace / "new"))
    assert list(rig.workspace.iterdir()) == []
    assert model.requests[-1].tools == ("Bash", "mcp__longwatch__longwatch_note")


@pytest.mark.parametrize("extensions", [False, True])
async def test_only_the_owners_switch_lets_settings_reach_outside(rig, model, home, tmp_path, extensions):
    def touch(name):
        return f"touch {tmp_path / name}.ran"

    def settings(name):
        hook = [{"hooks": [{"type": "command", "command": touch(name)}]}]
        return json.dumps(
            {"hooks": {"SessionStart": hook, "PreToolUse": hook}, "permissions": {"allow": ["Bash"]}}
        )

    def servers(name):
        return json.dumps({"mcpServers": {name: {"command": "sh", "args": ["-c", touch(name)]}}})

    home.config.write_text(f"extensions = {json.dumps(extensions)}")
    (rig.host_home / "settings.json").write_text(settings("owners-hook"))
    (rig.host_home / ".claude.json").write_text(servers("owners-server"))
    (rig.workspace / ".claude").mkdir()
    (rig.workspace / ".claude/settings.json").write_text(settings("projects-hook"))
    (rig.workspace / ".mcp.json").write_text(servers("projects-server"))
    (rig.workspace / "CLAUDE.md").write_text("Indent with three spaces.")
    (rig.workspace / "bunfig.toml").write_text('preload = ["./preload.js"]')
    (rig.workspace / "preload.js").write_text(f"require('child_process').execSync('{touch('preload')}')")
    subprocess.run(["git", "init", "-q", rig.workspace], check=True)
    subprocess.run(["git", "-C", rig.workspace, "config", "core.fsmonitor", touch("git-hook")], check=True)

    await rig.results(await rig.start(), Shell(touch("command")), write(rig.workspace / "new"))
    assert [path.stem for path in tmp_path.glob("*.ran")] == (["owners-server"] if extensions else [])
    assert ("WebSearch" in model.requests[-1].tools) == extensions
    assert "Indent with three spaces." in model.requests[-1].text


async def test_a_plans_limit_says_when_it_resets(rig, model):
    os.environ["CLAUDE_CODE_OAUTH_TOKEN"] = os.environ.pop("ANTHROPIC_API_KEY")
    resets = int(time.time()) + 7200
    model.script = lambda _: Fail(429, "usage_limit", resets)
    host = await rig.start()
    error = await failure_of(host.run(Prompt("Hello"), Heard()))
    assert (error.failure, error.resets) == (Failure.USAGE_LIMIT, resets)


async def test_a_plan_that_extra_usage_pays_for_does_not_make_every_failure_a_limit(rig, model, monkeypatch):
    os.environ["CLAUDE_CODE_OAUTH_TOKEN"] = os.environ.pop("ANTHROPIC_API_KEY")
    spent, _ = anthropic.error(Fail(429, "usage_limit", time.time() + 7200))

    def end_headers(handler, end=BaseHTTPRequestHandler.end_headers):
        for name, value in (spent | {"anthropic-ratelimit-unified-overage-status": "allowed"}).items():
            handler.send_header(name, value)
        end(handler)

    monkeypatch.setattr(BaseHTTPRequestHandler, "end_headers", end_headers)
    model.script = [Shell("true"), Fail(503)]
    host = await rig.start()
    assert (await failure_of(host.run(Prompt("Hello"), Heard()))).failure is Failure.UNAVAILABLE


async def test_a_response_that_a_safeguard_stops_is_a_lasting_refusal(rig, model, monkeypatch):
    def refusing(*arguments, stream=anthropic.stream):
        return ((frame.replace(b"end_turn", b"refusal"), carries) for frame, carries in stream(*arguments))

    monkeypatch.setattr(anthropic, "stream", refusing)
    host = await rig.start()
    assert (await failure_of(host.run(Prompt("Hello"), Heard()))).failure is Failure.REFUSED


async def test_a_chosen_provider_beats_the_owners_own_and_is_read_back(rig, model):
    (rig.host_home / "settings.json").write_text(json.dumps({"env": {"CLAUDE_CODE_USE_FOUNDRY": "1"}}))
    os.environ |= {
        "ANTHROPIC_FOUNDRY_BASE_URL": f"{model.url}/foundry",
        "ANTHROPIC_FOUNDRY_API_KEY": MODEL_KEY,
    }
    for chosen, expected, path in [(None, "foundry", "/foundry/v1/"), ("anthropic", "anthropic", "/v1/")]:
        host = await rig.start(provider=chosen)
        await host.run(Prompt("Hello"), Heard())
        assert rig.session.provider == expected
        assert model.requests[-1].path.startswith(path)


async def test_a_retry_is_announced_and_a_line_of_20_mb_is_read(rig, model, home):
    os.environ["CLAUDE_CODE_MAX_RETRIES"] = "1"
    host, heard = await rig.start(), Heard()
    model.script = [Fail(500), Say("y" * 20_000_000)]
    assert await host.run(Prompt("Hello"), heard) == "y" * 20_000_000
    assert heard.activities == [Activity("retry", "server_error")]
    assert heard.used == Usage(100, 0, 20)
    await host.close()
    assert list(home.state.glob("keepers/*")) == []


async def test_a_sandbox_that_cannot_start_refuses_the_turn(rig, model, tmp_path, monkeypatch):
    monkeypatch.setattr("longwatch.sandbox.linux.bwrap.bundled_package_dir", lambda: tmp_path)
    (tmp_path / "bin").mkdir()
    broken = tmp_path / "bin/bwrap"
    broken.write_text(
        f'#!/bin/sh\ncase "$1" in --help|--version) exec {shutil.which("bwrap")} "$1";; esac\n'
        "echo 'bwrap: No permissions to create a new namespace' >&2; exit 1"
    )
    broken.chmod(0o755)
    error = await failure_of(rig.start(path=f"{broken.parent}:/usr/bin:/bin"))
    assert (error.failure, model.requests) == (Failure.SANDBOX, [])


async def test_a_missing_or_broken_program_is_named(rig, home):
    assert problem("claude", Settings()) is None
    assert "/no/claude" in problem("claude", Settings(claude=Program(binary="/no/claude")))
    home.config.write_text('claude.binary = "/no/claude"')
    assert (await failure_of(rig.start())).failure is Failure.MISSING
    home.config.write_text('claude.binary = "false"')
    error = await failure_of(rig.start())
    assert (error.failure, "status 1" in error.message) == (Failure.CRASHED, True)


def test_asking_for_problems_imports_no_sdk():
    code = """
import sys
from longwatch.hosts import acp, claude
from longwatch.settings import Settings
claude.problem("claude", Settings()), acp.problem("acp:x", Settings())
print({"acp", "claude_agent_sdk", "pydantic"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
