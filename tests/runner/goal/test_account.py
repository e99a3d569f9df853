"""Whole goals on an account that fails for a while. `scripts/acceptance first_run` is one at full length."""

import time

from longwatch.testing.model import Call, Fail, Say, Shell, Tokens
from tests.support.goals import CHECK, FIX, fixing, reviewed
from tests.support.waiting import wait_until


def test_a_goal_outlives_an_outage_a_compaction_and_a_limit_and_pays_once(cli, shop, model, chatgpt):
    filling, limit = Tokens(5000, 1_000_000, 200), Fail(429, "usage_limit", time.time() + 3600)
    work = iter([Shell(FIX, filling), limit, Call("finish", summary="fixed")])
    model.script = reviewed(lambda _: next(work, Say("Done.")))
    chatgpt.fail("unreachable")

    running = cli.start("run", "fix the app", "--dir", shop, "--check", CHECK, "--max-turns", 2, "--json")
    running.wait_for("waiting: there is an outage")
    chatgpt.recover()
    cli("goal", "resume", "g1")
    running.wait_for("is at its usage limit")
    cli("goal", "resume", "g1")
    goal = running.wait().json

    assert (goal["outcome"], chatgpt.gateway.compactions) == ("verified", 1)
    assert goal["spent"]["tokens"] == chatgpt.reported.input + chatgpt.reported.output


def test_a_chats_success_ends_the_wait_that_another_chats_limit_began(cli, shop, model):
    model.script = [Fail(429, "usage_limit", time.time() + 3600)]
    cli("goal", "add", "fix the app", "--dir", shop, "--check", CHECK)
    cli("chat", "hello", status=1)
    service = cli.start("serve", "--port", 0, "--json")
    service.first_line()
    assert cli.json("todo", "next", "g1", status=None)["reason"] == "usage_limit"

    model.script = lambda request: (
        reviewed(fixing())(request) if "# Objective" in request.text else Say("Hi.")
    )
    cli("chat", "hello again")

    wait_until(lambda: cli.json("goal", "show", "g1")["state"] == "done", "the goal to go on")
