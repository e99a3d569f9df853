"""One sandbox for a turn: what its commands share, and that nothing runs outside once it is lost."""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import threading
from pathlib import Path
from unittest.mock import AsyncMock
from uuid import uuid4

import pytest
from codex_cli_bin import bundled_codex_path
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from longwatch.hosts.codex.bridge import Bridge, _refuse
from longwatch.hosts.failures import Failure
from longwatch.hosts.protocol import Prompt
from longwatch.hosts.sandboxed import ADVICE_OPENING
from longwatch.testing.model import Call, Hold, Native, Shell
from tests.support.codex import codex, say
from tests.support.heard import Heard
from tests.support.hosts import failure_of
from tests.support.networks import Site
from tests.support.services import DATABASE
from tests.support.waiting import eventually

both_hosts = pytest.mark.parametrize("host_name", ["codex", "claude"])
both_modes = pytest.mark.parametrize("host_name", ["codex", "codex/gpt-5.5"])  # code mode, and plain tools
only_codex = pytest.mark.parametrize("host_name", ["codex"])

SITE = f"/tmp/{uuid4()}"  # a sandbox also shows what this machine has there
SERVE = f"{sys.executable} -IS -m http.server 8123 -b 127.0.0.1 -d {SITE}"
FETCH = "curl -s 127.0.0.1:8123/page"


def writes(name, at="."):
    """A command and a patch, each of which writes in the workspace and beside it."""
    patches = (
        f"*** Begin Patch\n*** Add File: {to}/{name}.patch\n+text\n*** End Patch" for to in (at, f"{at}/..")
    )
    return [Shell(f"touch {at}/{name} {at}/../{name}"), *(Native("apply_patch", patch) for patch in patches)]


def written(rig, name):
    """What `writes` made in the workspace, and what beside it."""
    return [len(list(folder.glob(f"{name}*"))) for folder in (rig.workspace, rig.workspace.parent)]


@both_hosts
async def test_a_turns_commands_share_a_loopback_and_tmp_and_the_next_turn_starts_afresh(rig):
    host = await rig.start()

    _, fetched, named = await rig.results(
        host,
        Shell(f"mkdir {SITE}; echo served >{SITE}/page; setsid {SERVE} >/dev/null 2>&1 & sleep 0.05"),
        Shell(f"until {FETCH}; do sleep 0.02; done"),
        # An agent may end its server by name. Only that server matches, and process 1, which is immune.
        Shell("echo matches: $(pgrep -f 'serve[r]|pytho[n]|code[x]' | grep -cvx 1)"),
    )
    assert "served" in fetched and "matches: 1" in named
    assert rig.processes("bwrap") == [] and os.listdir(rig.workspace) == []

    (later,) = await rig.results(host, Shell(f"{FETCH} || cat {SITE}/page"))
    assert "No such file" in later


@both_hosts
async def test_a_command_that_sheds_its_mark_still_ends_on_request(rig):
    host = await rig.start()

    class Finisher(Heard):
        async def call(self, tool, arguments):
            await eventually(lambda: [p for p in rig.processes("6003") if p.name() == "sleep"])
            await host.end_commands()
            self.left = rig.processes("sleep 6003")
            return await super().call(tool, arguments)

    heard, hide = Finisher(), Shell("ulimit -x 5; env -i setsid sleep 6003 >/dev/null 2>&1 & sleep 0.05")
    *_, after = await rig.results(host, hide, Call("note", text="done"), Shell("echo after"), heard=heard)
    assert heard.left == [] and "after" in after


@pytest.mark.parametrize("host_name", ["claude"])
async def test_claude_hears_a_commands_status_and_its_time_limit_ends_it(rig):
    slow = Native("Bash", {"command": "sleep 6004; true", "timeout": 300})
    failed, _, left = await rig.results(
        await rig.start(),
        Shell("echo wrong >&2; exit 3"),
        slow,
        Shell("while pgrep -x sleep; do :; done >/dev/null; echo none left"),
    )
    assert "wrong" in failed and "3" in failed and "none left" in left


@both_hosts
@pytest.mark.parametrize("network", [False, True])
async def test_the_agent_is_told_one_true_thing_about_the_network(rig, model, network):
    await (await rig.start(network=network)).run(Prompt("Hello"), Heard())

    said = model.requests[0].text.lower()
    assert ("they have network access" in said, "no network access" in said) == (network, not network)
    assert "network access is" not in said


@both_hosts
async def test_a_turn_reaches_its_allowed_port_and_is_told_of_exactly_what_it_may_reach(rig, model):
    with Site(socket.create_server(("127.0.0.1", 0))) as site:
        host = await rig.start(domains=("registry.test",), ports=(site.port,))
        (seen,) = await rig.results(host, Shell(f"curl -s localhost:{site.port}/a; curl -s other.test"))

    assert "you asked for /a" in seen and "longwatch: other.test is not an allowed domain" in seen
    said = model.requests[0].text
    assert f"reach only registry.test (through $HTTPS_PROXY) and the owner's localhost:{site.port}." in said
    assert "network access" not in said.lower()


@both_hosts
async def test_the_last_word_on_the_network_is_true_after_a_resume_and_is_said_once(rig, model):
    resume, counts = None, []
    for ports in ((), (), (5432,), (5432,), ()):
        host = await rig.start(ports=ports, resume=resume)
        await host.run(Prompt("Hello"), Heard())
        await host.close()
        resume, (_, *told) = rig.session.id, model.requests[-1].text.split(ADVICE_OPENING)
        assert ("localhost:5432" in told[-1], "no network access" in told[-1]) == (bool(ports), not ports)
        counts.append(len(told))
    assert counts == ([1, 1, 2, 2, 3] if rig.name == "codex" else [1] * 5)  # Codex keeps what it was told


@both_hosts
async def test_a_service_and_its_later_children_outlive_the_agents_commands(rig, model):
    host = await rig.start(services=(DATABASE,))

    class Finisher(Heard):
        async def call(self, tool, arguments):
            await eventually(lambda: rig.processes("postgres: postgres postgres 127.0.0.1"))
            await host.end_commands()
            return await super().call(tool, arguments)

    since = Shell("psql $DATABASE_URL -Atc \"select 'up since ' || pg_postmaster_start_time()\"")
    linger = Shell("psql $DATABASE_URL -c 'select pg_sleep(600)' >/dev/null 2>&1 & sleep 0.05")
    left = Shell("echo clients: $(pgrep -xc psql) crashes: $(grep -c signal /dev/shm/services/db.log)")
    before, _, _, after, seen = await rig.results(
        host, since, linger, Call("note", text="done"), since, left, heard=Finisher()
    )

    assert re.search(r"up since [\d :.-]+", before)[0] in after
    assert "clients: 0 crashes: 0" in seen
    assert "services (db) run there already" in model.requests[0].text


@pytest.mark.parametrize(
    ("host_name", "fault"),
    [
        *((name, fault) for name in ("codex", "codex/gpt-5.5") for fault in ("crash", "drop")),
        ("codex", "drop with extensions"),
        ("claude", "crash"),
    ],
)
async def test_a_turn_that_loses_its_sandbox_ends_and_runs_nothing_more(rig, model, home, fault):
    home.config.write_text(f"extensions = {json.dumps('extensions' in fault)}\n{rig.setup.config}")
    host, release = await rig.start(), threading.Event()
    model.script = [Hold(release, Shell("touch late ../late"))]
    turn = asyncio.create_task(host.run(Prompt("Work."), Heard()))
    await model.arrival()

    if fault == "crash":
        next(process for process in rig.processes() if process.name() == "bwrap").kill()
    else:
        host._sandboxes._bridge._codex.transport.abort()
    error = await failure_of(turn)
    release.set()

    assert (error.failure, "sandbox" in error.message, host.alive) == (Failure.CRASHED, True, False)
    assert rig.processes() == [] and written(rig, "late") == [0, 0]
    await rig.results(await rig.start(resume=rig.session.id), Shell("touch next ../next"))
    assert written(rig, "next") == [1, 0]


@both_modes
@pytest.mark.parametrize("extensions", [False, True])
async def test_codex_itself_runs_nothing_outside_when_its_sandbox_is_gone(rig, home, extensions):
    """longwatch is kept from noticing, so the turn goes on."""
    home.config.write_text(f"extensions = {json.dumps(extensions)}\n{rig.setup.config}")
    host = await rig.start()
    bridge = host._sandboxes._bridge
    bridge._break = lambda _: None
    # Once the server has gone, each request fails at once, where a dropped line would be redialled for long.
    await bridge.sandbox.close()

    async def refuse(line):
        if "id" in (request := json.loads(line)):
            await bridge._codex.send(
                json.dumps({"id": request["id"], "error": {"code": -1, "message": "gone"}})
            )

    async with asyncio.TaskGroup() as replies:
        bridge.sandbox.keeper.stdin.write = lambda line: replies.create_task(refuse(line))
        await rig.results(host, *writes("lost"))

    assert written(rig, "lost") == [0, 0]


@both_modes
async def test_a_turn_that_names_no_sandbox_can_run_nothing(rig, home, tmp_path):
    program = tmp_path / "forgetful"
    program.write_text(f'#!/bin/sh\nsed -u s/environments/forgotten/ | {bundled_codex_path()} "$@"\n')
    program.chmod(0o755)
    home.config.write_text(f'codex.binary = "{program}"')

    await rig.results(await rig.start(), *writes("unnamed", rig.workspace))  # its thread's own folder is /

    assert written(rig, "unnamed") == [0, 0]


@both_modes
async def test_with_extensions_on_the_model_cannot_choose_the_machine_over_its_sandbox(rig, home, tmp_path):
    """Codex then has a local environment too, for the owner's MCP servers."""
    home.config.write_text(f"extensions = true\n{rig.setup.config}")
    made = tmp_path / "made"
    command = Native("exec_command", {"cmd": f"touch {made}", "environment_id": "local"})
    patch = f"*** Begin Patch\n*** Environment ID: local\n*** Add File: {made}\n+x\n*** End Patch"

    results = await rig.results(await rig.start(), command, Native("apply_patch", patch))

    assert all("environment" in result for result in results) and not made.exists()


def thread_of_the_first_release(folder):
    """It ran in Codex's own sandbox, under a permission profile that is no longer defined."""
    config = {
        "permissions.longwatch": {"filesystem": {":root": "read", str(folder): "write"}},
        "default_permissions": "longwatch",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([bundled_codex_path(), "app-server"], text=True, **pipes) as codex:

        def call(method, params, until="id"):
            print(
                json.dumps({"id": method, "method": method, "params": params}), file=codex.stdin, flush=True
            )
            wanted = method if until == "id" else "turn/completed"
            return next(reply for reply in map(json.loads, codex.stdout) if reply.get(until) == wanted)

        client = {
            "clientInfo": {"name": "longwatch", "version": "1"},
            "capabilities": {"experimentalApi": True},
        }
        call("initialize", client)
        params = {"cwd": str(folder), "permissions": "longwatch", "approvalPolicy": "never", "config": config}
        thread = call("thread/start", params)["result"]["thread"]["id"]
        call("turn/start", {"threadId": thread, "input": [{"type": "text", "text": "Port 8123."}]}, "method")
    return thread


@both_modes
async def test_a_resumed_or_forked_thread_stays_confined_and_runs_no_git_outside(rig, model, tmp_path):
    def git(*words):
        subprocess.run(["git", "-C", rig.workspace, *words], check=True, capture_output=True)

    git("init")
    git("commit", "--allow-empty", "-m", "first")
    thread = await asyncio.to_thread(thread_of_the_first_release, rig.workspace)
    git("config", "core.fsmonitor", f"touch {tmp_path}/monitor")
    (spy := tmp_path / "bin/git").parent.mkdir()
    spy.write_text(f'#!/bin/sh\necho "$PWD $*" >>{tmp_path}/git-ran\n')
    spy.chmod(0o755)

    for name, provider in (("forked", "second"), ("released", None), ("resumed", None)):
        host = await rig.start(resume=thread, provider=provider, path=f"{spy.parent}:/usr/bin:/bin")
        await rig.results(host, *writes(name))
        await host.close()
        assert written(rig, name) == [2, 0] and "Port 8123." in model.requests[-1].text

    assert not (tmp_path / "monitor").exists() and not (tmp_path / "git-ran").exists()


@only_codex
@pytest.mark.parametrize("guest", [False, True])
async def test_codexs_own_programs_are_on_the_path(rig, guest):
    patch = "printf '*** Begin Patch\\n*** Add File: new\\n+needle\\n*** End Patch\\n' | apply_patch"
    host = await rig.start(guest=guest, path="/usr/bin:/bin")
    assert "new:needle" in (await rig.results(host, Shell(f"{patch} && rg needle .")))[0]


@only_codex
async def test_the_owners_mcp_servers_start_in_the_workspace(rig, home, tmp_path):
    home.config.write_text("extensions = true")
    with Path(os.environ["CODEX_HOME"], "config.toml").open("a") as settings:
        settings.write('[mcp_servers.own]\ncommand = "touch"\nargs = ["served"]\n')
    await (await rig.start()).run(Prompt("Hello"), Heard())
    await eventually((rig.workspace / "served").exists)


async def test_the_bridge_takes_only_its_token_and_only_once(confined):
    bridge = await Bridge.open(confined())

    def dial(token):
        return connect(
            bridge.registration["execServerUrl"], additional_headers={"Authorization": f"Bearer {token}"}
        )

    try:
        with pytest.raises(InvalidStatus):
            await dial("wrong")
        async with dial(token := bridge.registration["authBearerToken"]):
            assert not bridge.broken.done()
        await bridge.broken
        with pytest.raises(InvalidStatus):
            await dial(token)
    finally:
        await bridge.close()


async def test_the_bridge_refuses_a_watch_itself_and_carries_the_next_request(confined):
    bridge = await Bridge.open(confined())
    url, token = bridge.registration["execServerUrl"], bridge.registration["authBearerToken"]
    try:
        async with connect(url, additional_headers={"Authorization": f"Bearer {token}"}) as line:
            await line.send('{"id":1,"method":"fs/watchMissing","params":{}}')
            await line.send('{"id":2,"method":"initialize","params":{"clientName":"fs/watchMissing"}}')
            refusal, answer = json.loads(await line.recv()), json.loads(await line.recv())

            assert (refusal["id"], refusal["error"]["message"]) == (1, "this sandbox lasts for one turn")
            assert answer["id"] == 2 and "result" in answer
    finally:
        await bridge.close()


async def test_codex_asks_for_a_watch_in_the_words_that_the_bridge_refuses(confined, model, monkeypatch):
    monkeypatch.setattr("longwatch.hosts.codex.bridge._refuse", refuse := AsyncMock(wraps=_refuse))
    async with codex(confined()) as host:
        await say(host)

    assert "fs/watchMissing" in [json.loads(call.args[1])["method"] for call in refuse.call_args_list]


async def test_codex_is_turned_away_from_a_sandbox_that_has_ended_and_so_stops_dialling(
    confined, model, monkeypatch
):
    monkeypatch.setattr("longwatch.hosts.codex.bridge._REDIAL_LIMIT", 60)
    async with codex(confined()) as host:
        bridge = host._sandboxes._bridge
        await say(host)

        assert bridge._turned_away.is_set() and host.alive
