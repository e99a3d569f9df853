"""A tool that settles a turn ends it, and nothing that the agent spent or said is lost for that."""

import pytest

from longwatch.testing.model import Call, Cut, Native, Say, Shell, Together, Tokens
from tests.support.goals import CHECK, FIX, reviewed, steps

FINISH = Call("finish", summary="done")
WARNING = Native("send_message_to_user_async", {"message": "The key in .env has leaked."})


def run(cli, shop, *options, status=0):
    return cli.json("run", "fix the app", "--dir", shop, "--check", CHECK, *options, status=status)


@pytest.mark.parametrize("chosen_host", ["codex", "claude"], indirect=True)
def test_a_question_a_wait_a_third_refusal_a_finish_and_a_verdict_cost_no_further_request(
    cli, shop, model, chosen_host
):
    model.script = [
        Call("ask_owner", question="Which way?"),
        Call("wait", command="true"),
        *[FINISH] * 3,
        Shell(FIX),
        FINISH,
        Call("verdict", accept=True, reasons="it does the job"),
    ]

    run(cli, shop, "--review", status=3)
    cli("gate", "answer", cli.json("gate", "list")["items"][0]["id"], "this way")
    goal = cli.json("run", "--goal", "g1")

    assert (goal["outcome"], goal["spent"]["turns"]) == ("verified", 4)
    assert (len(model.requests), goal["spent"]["tokens"]) == (8, 8 * 120)
    assert all(said in model.requests[5].text for said in ("Asked.", "Parked.", "Not done."))


def test_a_command_that_follows_the_finish_in_one_response_is_not_run(cli, shop, model):
    model.script = reviewed(steps(Shell(FIX), Together([FINISH, Shell("echo broken again > app.txt")])))

    assert run(cli, shop)["outcome"] == "verified"
    assert (shop / "app.txt").read_text() == "fixed\n"


def test_a_correction_that_no_worker_has_heard_is_acted_on_before_the_goal_ends(cli, shop, model):
    def steering(request):
        cli("steer", "g1", "add a changelog too")
        return Call("verdict", accept=True, reasons="it does the job")

    work = iter([Shell(FIX), FINISH, Shell("touch CHANGELOG"), FINISH])
    reviews = iter([steering, reviewed(None)])
    model.script = lambda request: next(reviews)(request) if request.tool("verdict") else next(work)

    goal = run(cli, shop, "--review")

    assert (goal["outcome"], goal["spent"]["turns"], (shop / "CHANGELOG").exists()) == ("verified", 2, True)
    assert "add a changelog too" in model.requests[3].prompt


@pytest.mark.parametrize(("work", "done"), [(FIX, 1), ("true", 0)])
def test_a_finish_that_passes_the_budget_is_seen_through_and_is_the_last_request(
    cli, shop, model, work, done
):
    model.script = [Shell(work), Call("finish", summary="done", usage=Tokens(5000, 0, 0))]

    goal = run(cli, shop, "--max-tokens", 1000, "--check", "sleep 0.3", status=None)

    assert (goal["todos"]["done"], goal["spent"]["tokens"], len(model.requests)) == (done, 5120, 2)


def test_a_message_in_mid_turn_is_a_note_on_a_goal_and_part_of_a_chats_answer(cli, shop, model):
    model.script = reviewed(steps(WARNING, Shell(FIX), FINISH))
    printed = cli("run", "fix the app", "--dir", shop, "--check", CHECK)
    assert "note from agent: The key in .env has leaked." in printed.stdout + printed.stderr

    question = Native("request_user_input_async", {"questions": [{"title": "Shall I revoke it?"}]})
    model.script = [WARNING, question, Say("The app is fine.")]
    answer = cli.json("chat", "How is the app?", "--dir", shop)

    assert answer["text"] == "The key in .env has leaked.\n\nShall I revoke it?\n\nThe app is fine."


def test_a_response_lost_to_a_broken_stream_counts_against_the_budget_and_is_shown_as_an_estimate(
    cli, shop, model
):
    model.script = [Shell("true", Tokens(500, 0, 100)), Cut()]

    goal = run(cli, shop, "--max-tokens", 1000, status=4)

    assert (goal["spent"]["tokens"], goal["spent"]["estimated"], len(model.requests)) == (1200, 600, 2)
    assert "1,200 of 1,000 tokens (600 estimated)" in cli("goal", "show", "g1").stdout
