"""`doctor --live` and `login`, with the scripted model and the simulator in place of real accounts."""

import os
from pathlib import Path

from longwatch.testing.hosts import scripted_host
from longwatch.testing.model import Call, Fail, Say, ScriptedModel, Shell
from tests.support.goals import steps


def obliging(request):
    if "wait.sh" in request.prompt:
        return steps(Shell("sh wait.sh"))(request)
    return steps(Shell("echo ready > answer.txt"), Call("finish", summary="written"))(request)


def live(report):
    return {check["name"]: check["level"] for check in report["checks"] if check["name"].startswith("live")}


def test_the_live_check_verifies_a_goal_stops_a_turn_and_reads_a_dm_back(cli, idle_team, model):
    model.script = obliging
    assert live(cli.json("doctor", "--live")) == {"live goal": "ok", "live stop": "ok", "live lark": "ok"}
    [said] = idle_team.said(idle_team.dm)
    assert "doctor --live" in said
    assert [turn.state for turn in idle_team.turns()][-1] == "stopped"
    assert list(Path(os.environ["TMPDIR"]).glob("longwatch-live-*")) == []


def test_a_refused_key_fails_the_live_check_and_leaves_no_goal_waiting(cli, model):
    model.script = lambda _: Fail(401)
    report = cli.json("doctor", "--live", status=1)
    assert live(report) == {"live goal": "problem"} and "login" in report["error"]["message"]
    assert cli.json("goal", "show", "g1")["state"] == "cancelled"


def test_a_stop_that_had_nothing_to_stop_does_not_pass(cli, tmp_path):
    with ScriptedModel(lambda asked: Say("No.") if "wait.sh" in asked.prompt else obliging(asked)) as model:
        setup = scripted_host("claude", model.url, tmp_path / "host")
        report = cli.json("doctor", "--live", "--host", "claude", env=setup.env, status=1)
    assert live(report) == {"live goal": "ok", "live stop": "problem"}
    assert "'No.'" in report["error"]["message"]


def test_a_claude_code_with_no_login_is_noticed_without_a_model_call(cli, model, tmp_path):
    env = scripted_host("claude", model.url, tmp_path / "host").env | {"ANTHROPIC_API_KEY": ""}

    report = cli.json("doctor", "--host", "claude", env=env, status=1)

    assert "`longwatch login --host claude`" in report["error"]["message"] and not model.requests


def test_login_runs_the_codex_that_came_with_longwatch(cli, model):
    assert cli.json("login", "--with-api-key", input="sk-example") == {"host": "codex"}
    assert "sk-example" in Path(os.environ["CODEX_HOME"], "auth.json").read_text()
    assert cli.json("login", "--no-such-option", status=1)["error"]["code"] == "login"
