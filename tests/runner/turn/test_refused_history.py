"""A history that the provider refuses is given up once, in goals and chats, on real hosts."""

import pytest

from longwatch.testing.model import Call, Fail, Native, Say, Shell
from tests.support.goals import CHECK, fixing, reviewed, steps

POISON = "echo poison-$((6 * 7))"
REJECTION = Fail(400, message="The encrypted content could not be verified")


def poisoned(refusal, afterwards):
    """Runs POISON once, and from then on refuses every request that holds its result."""
    first = [Shell(POISON)]
    return lambda request: (
        first.pop() if first else refusal if "poison-42" in request.text else afterwards(request)
    )


@pytest.mark.parametrize(
    ("host_name", "refusal"),
    [("codex", REJECTION), ("claude", Fail(400, "context"))],
    ids=["codex", "claude"],
)
def test_a_todo_goes_on_afresh_with_its_brief_and_notes(cli, shop, rig, model, refusal):
    note, rest = [Call("note", text="the port is 8123")], poisoned(refusal, fixing())
    model.script = reviewed(lambda request: note.pop() if note else rest(request))

    shown = cli("run", "fix the app", "--dir", shop, "--check", CHECK, "--max-turns", 2).stdout

    assert shown.count("starts afresh") == 1 and "outage" not in shown
    fresh = [request for request in model.requests if request.tool("finish")][-1]
    assert "fix the app" in fresh.prompt and "the port is 8123" in fresh.prompt
    assert cli.json("gate", "list")["items"] == []


def test_a_goal_stops_with_the_providers_words_if_the_fresh_request_is_refused_too(cli, shop, model):
    model.script = poisoned(REJECTION, lambda _: REJECTION)

    shown = cli("run", "fix the app", "--dir", shop, "--check", CHECK, status=1)

    assert "The encrypted content could not be verified" in shown.stderr
    assert ["poison-42" in request.text for request in model.requests] == [False, True, True, False]


@pytest.mark.parametrize("host_name", ["codex", "claude"])
def test_a_chat_answers_from_a_fresh_conversation_says_so_and_goes_on_there(cli, rig, model):
    model.script = poisoned(REJECTION, steps(Say("It is sunny.")))

    answer = cli.json("chat", "how is the weather?")
    assert "how is the weather?" in model.requests[-1].prompt
    later = cli.json("chat", "thanks", "--continue")

    assert (answer["state"], answer["text"]) == ("completed", "It is sunny.")
    assert [remark["code"] for remark in answer["remarks"]] == ["history_lost"]
    assert later["remarks"] == [] and "It is sunny." in model.requests[-1].text


@pytest.mark.parametrize(("refusals", "status"), [(1, 0), (3, 1)])
def test_a_chat_keeps_a_history_that_was_not_the_cause(cli, model, refusals, status):
    model.script = [Say("Noted."), *[REJECTION] * refusals]
    cli("chat", "the port is 8123")

    answer = cli.json("chat", "and now?", "--continue", status=status)
    cli("chat", "which port?", "--continue")

    assert answer["remarks"] == [] and "the port is 8123" in model.requests[-1].text
    assert status == 0 or "could not be verified" in answer["error"]["message"]


def test_a_fresh_chat_knows_its_corrections_and_delegations_and_keeps_what_it_told(cli, shop, model):
    def steering(request):
        cli("steer", "c1", "and use tabs")
        return Shell("true")

    def until_corrected(request):
        fresh = "start without it" in request.prompt
        return Say("Delegated.") if fresh else REJECTION if "and use tabs" in request.text else Shell("true")

    cli("workspace", "add", "shop", shop)
    warning = Native("send_message_to_user_async", {"message": "The key has leaked."})
    first = iter(
        [lambda _: warning, lambda _: Call("delegate", workspace="shop", objective="fix it"), steering]
    )
    model.script = lambda request: next(first, until_corrected)(request)

    answer = cli.json("chat", "--steward", "fix the shop")

    assert answer["text"] == "The key has leaked.\n\nDelegated."
    assert all(
        said in model.requests[-1].prompt for said in ("fix the shop", "and use tabs", "Delegated as g1")
    )
