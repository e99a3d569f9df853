"""Named agents, their effort and their prices, on the real hosts."""

import os
import time

import pytest

from longwatch.operations.pricing.list_main import list_prices
from longwatch.testing.hosts import CODEX_MODEL, scripted_host
from longwatch.testing.model import Call, Fail, Shell, Tokens
from tests.support.goals import CHECK, FIX, fixing, steps


@pytest.fixture
def claude(model, tmp_path):
    os.environ.update(scripted_host("claude", model.url, tmp_path / "claude").env)


def test_at_a_usage_limit_a_named_agent_on_another_host_takes_over(cli, shop, model, home, claude):
    home.config.write_text(
        '[agents.spare]\nhost = "claude"\nmodel = "claude-opus-5"\neffort = "low"\n'
        '[prices."Claude-Opus-5"]\ninput = 1000\noutput = 5000\n'
    )
    limited = steps(Call("note", text="the word is `fixed`"), Fail(429, "usage_limit", time.time() + 3600))
    model.script = lambda request: (limited if request.model == CODEX_MODEL else fixing())(request)
    cli("workspace", "add", "shop", shop, "--check", CHECK, "--fallback", "spare", "--effort", "high")

    goal = cli.json("run", "fix the app", "--workspace", "shop")

    first, last = model.requests[0], model.requests[-1]
    assert (goal["outcome"], goal["checks"]) == ("verified", [CHECK]) and "the word is `fixed`" in last.prompt
    assert (first.body["reasoning"]["effort"], last.body["output_config"]["effort"]) == ("high", "low")
    assert goal["spent"]["cost"]["dollars"] == pytest.approx(0.4, abs=0.01)
    assert (
        "no agent is named 'other'" in cli("run", "x", "--dir", shop, "--fallback", "other", status=1).stderr
    )
    unknown = cli("goal", "add", "x", "--dir", shop, "--network", "--fallback", "acp:nosuch", status=1)
    assert "no agent is named 'acp:nosuch'" in unknown.stderr


def test_a_goal_stops_at_its_cost_by_the_list_price_and_an_unknown_one_takes_no_cap(cli, shop, model):
    model.script = steps(Shell(FIX, Tokens(100_000, 50_000, 10_000)), Call("finish", summary="done"))
    run = ("run", "fix the app", "--dir", shop, "--check", CHECK, "--max-cost", "$0.50")
    assert "price of mystery is unknown" in cli(*run, "--model", "mystery", status=1).stderr

    stopped = cli(*run, "--model", "gpt-5.5", status=4)

    assert "about $0.8" in stopped.stdout and "--max-cost" in stopped.stderr
    assert cli.json("run", "--goal", "g1", "--no-max-cost")["outcome"] == "verified"


def test_a_hosts_own_model_with_no_price_takes_no_cap_either(cli, shop, model, claude):
    ran = cli("run", "fix", "--dir", shop, "--host", "claude", "--max-cost", 1, status=1)

    assert "price of scripted-model is unknown" in ran.stderr and not model.requests


def test_a_claude_subscription_is_marked(cli, model, claude):
    del os.environ["ANTHROPIC_API_KEY"]
    words = ("chat", "hello", "--host", "claude", "--model", "claude-opus-5")

    cost = cli.json(*words, env={"CLAUDE_CODE_OAUTH_TOKEN": "scripted"})["cost"]

    assert cost["subscribed"] == cost["dollars"] > 0


def test_list_prices_are_found_by_each_hosts_names_but_not_for_a_local_model():
    found = [
        (CODEX_MODEL, "openai"),
        ("anthropic/claude-sonnet-4-5", ""),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "bedrock"),
    ]

    assert all(list_prices(*each) for each in found)
    assert list_prices("gpt-oss-20b", "ollama") == list_prices("mystery", "") == []
