"""A plan that the owner approves first, and what a worker is told of where it stands."""

import re

from longwatch.testing.model import Call, Shell
from tests.support.goals import CHECK, FIX, fixing, prompts, reviewed, steps
from tests.support.repositories import read

FINISH = Call("finish", summary="done")


def test_no_file_changes_until_the_plan_is_approved_and_a_comment_revises_it(cli, shop, model):
    plan = Call("plan", todos=[{"title": "fix app.txt", "details": "Write the word.", "check": "true"}])
    model.script = steps(Shell(FIX), plan, Call("finish", summary="One small step."))
    cli("run", "fix the app", "--dir", shop, "--check", CHECK, "--plan-first", status=3)
    shown = cli("gate", "show", "q1").stdout
    assert all(part in shown for part in ("One small step", "t2: fix app.txt", "Write the word", "`true`"))
    cli("todo", "claim", "g1", status=1)

    cli("gate", "answer", "q1", "approve, but write notes first")
    model.script = steps(
        Call("plan", todos=[{"title": "notes", "priority": 1}]), Call("finish", summary="Two steps.")
    )
    cli("run", "--goal", "g1", status=3)
    assert "write notes first" in prompts(model)[-1].prompt and read(shop)["app.txt"] == "broken\n"

    cli("todo", "edit", "t3", "--title", "short notes")
    cli("gate", "answer", "q2", "Approve")
    notes = steps(Shell("echo > NOTES"), FINISH)
    model.script = reviewed(lambda r: (notes if "(t3)\nshort notes" in r.prompt else fixing())(r))
    assert cli.json("run", "--goal", "g1")["outcome"] == "verified"
    last = prompts(model)[-1].prompt
    for part in (
        "Two steps.",
        "Write the word.",
        "answer for the whole objective",
        "- NOTES",
        "46 more turns",
    ):
        assert part in last


def test_a_long_failure_can_be_read_whole(cli, shop, model):
    def script(request):
        named = request.results and re.search(r"whole output is in (\S+)\.", request.results[0])
        return steps(FINISH, Shell(f"grep -c '^5000$' {named and named[1]}; {FIX}"), FINISH)(request)

    model.script = script

    cli("run", "fix the app", "--dir", shop, "--check", f"seq 10000; {CHECK}")

    refusal, counted = model.requests[2].results
    assert "\n5000\n" not in refusal and "1" in counted.split()


def test_churn_is_shown_to_a_reviewer_and_ends_in_a_question(cli, shop, model):
    churn = steps(Shell("echo more >> log.txt"))
    model.script = reviewed(churn, accept=False, reasons="it only pads a log")

    cli("run", "fix the app", "--dir", shop, "--check", CHECK, status=3)

    kinds = ["review" if request.tool("verdict") else "work" for request in prompts(model)]
    assert kinds == (["work"] * 3 + ["review"]) * 2
    assert "+more" in prompts(model)[3].prompt and "only pads a log" in prompts(model)[4].prompt
    assert "only pads a log" in cli("gate", "show", "q1").stdout
