import json
import os
import re
import subprocess

import pytest
from codex_cli_bin import bundled_codex_path
from mcp import Client, MCPError, StdioServerParameters

from longwatch.testing.model.script import Native, Say, Shell
from tests.support.codex import configure
from tests.support.scratch import LONGWATCH

CHECK = "cat answer.txt; grep -q 42 answer.txt"


async def test_the_official_client_works_a_goal_with_a_workers_rights(cli, project):
    cli("goal", "add", "Say 42", "--manual", "--check", CHECK, cwd=project)
    server = StdioServerParameters(command=str(LONGWATCH), args=["mcp", "--as", "mine"], env=dict(os.environ))
    async with Client(server) as client:

        async def call(tool, fails=False, **arguments):
            result = await client.call_tool(tool, arguments)
            assert result.is_error == fails, result
            return json.loads(result.content[0].text)

        assert {tool.name for tool in (await client.list_tools()).tools} == {
            *("status", "list_goals", "list_todos", "show_todo", "next_todo", "add_todo", "claim_todo"),
            *("renew_todo", "release_todo", "finish_todo", "finish_goal", "ask_owner", "add_note"),
        }
        with pytest.raises(MCPError, match="no tool"):
            await client.call_tool("answer_gate", {})
        misspelt = await client.call_tool("add_todo", {"goal": "g1", "title": "Fix", "check": "true"})
        assert misspelt.is_error and "`check`" in misspelt.content[0].text

        assert (await call("list_goals"))["items"][0]["objective"] == "Say 42"
        assert (await call("add_todo", goal="g1", title="Fix"))["author"] == "worker"
        gate = await call("ask_owner", todo="t1", question="Which number?")
        assert (await call("status"))["attention"]["total"] == 1
        assert (await call("next_todo", goal="g1"))["reason"] == "gate"
        cli("gate", "answer", gate["id"], "Forty-two")
        await call("add_note", subject="t1", text="It is in answer.txt")

        stale = (await call("claim_todo", goal="g1"))["lease"]
        await call("release_todo", todo="t1", lease=stale)
        claim = await call("claim_todo", goal="g1", duration="5m")
        assert all(part in claim["brief"] for part in ("Forty-two", "It is in answer.txt", CHECK))
        assert (claim["todo"]["holder"], claim["folder"]) == ("mine", str(project))
        held = {"todo": "t1", "lease": claim["lease"]}
        assert (await call("renew_todo", **held, duration="1h"))["expires"] > claim["expires"] + 3000
        assert (await call("finish_todo", True, todo="t1", lease=stale))["error"]["code"] == "lease_lost"
        refused = await call("finish_todo", True, **held, summary="It passes")
        assert refused["error"]["code"] == "check_failed" and "41" in refused["output"]
        assert (await call("list_todos", goal="g1", state="claimed"))["total"] == 1
        (project / "answer.txt").write_text("42\n")
        assert (await call("finish_todo", **held))["state"] == "done"
    assert cli.json("goal", "show", "g1")["outcome"] == "verified"


def test_a_persons_own_codex_claims_is_refused_and_then_finishes(cli, project, model, home):
    cli("goal", "add", "Say 42", "--manual", cwd=project)
    cli("todo", "add", "g1", "Fix", "--check", CHECK)
    configure(
        bottom=f'[mcp_servers.longwatch]\ncommand = "{LONGWATCH}"\nargs = ["mcp", "--as", "codex"]\n'
        f'required = true\nenv.LONGWATCH_HOME = "{home.state}"'
    )

    def script(request):
        if not request.results:
            return Native("claim_todo", {"goal": "g1"}, namespace="mcp__longwatch")
        lease = re.search(r'lease\\?":\\?"(\w+)', request.results[0])[1]
        finish = Native("finish_todo", {"todo": "t1", "lease": lease}, namespace="mcp__longwatch")
        return [finish, Shell("echo 42 > answer.txt"), finish, Say("Done")][len(request.results) - 1]

    model.script = script
    command = [bundled_codex_path(), "exec", "--sandbox", "workspace-write", "Work on g1"]
    ran = subprocess.run(
        command, cwd=project, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=90
    )

    assert ran.returncode == 0, ran.stderr
    assert "check_failed" in model.requests[-1].results[1]
    todo = cli.json("todo", "show", "t1")
    assert (todo["state"], todo["holder"]) == ("done", "codex")
