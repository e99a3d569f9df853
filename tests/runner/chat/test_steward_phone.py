"""The owner with only a phone: a real service, real Codex and the Lark simulator."""

import threading

from longwatch.core.base import outbox
from longwatch.core.base.actors import OWNER
from longwatch.core.base.values import Budget
from longwatch.core.goals import goals
from longwatch.testing.model import Call, Hold, Say, Shell
from tests.support.goals import FIX, steps
from tests.support.repositories import git
from tests.support.steward import ASK, CHECK, SUMMARY, Cast, of_steward, of_workers
from tests.support.waiting import wait_until

DONE = "is done and verified"


def results(team):
    return [message for message in team.lark.bot_messages() if DONE in message.text]


def hurry(team):
    """Skip the back-off of whatever is owed."""

    def make_due(tx):
        tx.run("UPDATE outbox SET due = 0 WHERE state = 'owed'")
        tx.emit("reply.owed")

    team.store.write(make_due)


def test_one_message_out_and_one_result_back_though_the_service_is_killed(idle_team, model, cli):
    team, model.script = idle_team, (cast := Cast())
    service = team.serve()
    original = team.say(team.dm, "olive", ASK)
    team.lark.wait_for_message(original, "Handed over.")
    wait_until(lambda: of_workers(model))

    service.kill()
    cast.go.set()
    team.serve()
    team.replay(original)

    team.lark.wait_for_message(original, DONE, timeout=60)
    team.settle()
    [result] = results(team)
    for fact in (SUMMARY, f"Check passed: `{CHECK}`", "`app.txt`", "`longwatch/g1`", "2 of 50 turns"):
        assert fact in result.text
    assert (team.replies("notice"), cli.json("goal", "list")["total"]) == ([], 1)
    assert git(team.shop, "show", "longwatch/g1:app.txt") == "fixed"
    assert not (team.shop / "app.txt").exists()


def test_a_result_outlasts_a_busy_steward_five_failed_sends_and_a_restart(team, model, cli):
    model.script, thinking = (cast := Cast()), threading.Event()
    cast.steward["think hard"] = steps(Hold(thinking, Say("I thought.")))
    original = team.say(team.dm, "olive", ASK)
    team.lark.wait_for_message(original, "Handed over.")
    team.say(team.dm, "olive", "think hard")
    wait_until(lambda: len(of_steward(model)) == 3)
    outage = team.lark.fail("reply", 1500, status=500, times=None, when=lambda call: DONE in str(call.body))

    cast.go.set()
    wait_until(lambda: outage.calls)
    thinking.set()
    wait_until(lambda: hurry(team) or len(outage.calls) >= 5)
    wait_until(lambda: all(turn.ended for turn in team.turns()))
    team.stop()
    worked = len(of_workers(model))
    assert "return" in [reply.kind for reply in team.store.read(outbox.list_undelivered).items]
    outage.release()
    hurry(team)
    team.start()
    for text in ("anything new?", "and now?"):
        team.lark.wait_for_message(team.say(team.dm, "olive", text), "ok")

    team.settle()
    assert [message.parent for message in results(team)] == [original.id]
    assert [request.text.count(SUMMARY) for request in of_steward(model)] == [0, 0, 0, 1, 1]
    assert (len(of_workers(model)), cli.json("status")["undelivered"]) == (worked, 0)


def test_each_halt_of_a_delegation_is_one_card_whose_button_works(team, model):
    model.script = cast = Cast()
    cast.worker = steps(Hold(cast.go, Call("ask_owner", question="Which currency?", options=["EUR", "PLN"])))
    original = team.say(team.dm, "olive", f"/delegate fix the prices\ncheck: {CHECK}")
    team.lark.wait_for_message(original, "Delegate this to shop?")
    team.lark.wait_for_message(team.say(team.dm, "olive", "/confirm"), "g1 is queued")
    team.store.write(goals.edit_goal, OWNER, "g1", budget=Budget(turns=1))
    cast.go.set()

    budget = team.card_with("Raise the budget")
    team.press(team.card_with("PLN"), "olive", "PLN")
    cast.worker = steps(Shell(FIX), Call("finish", summary=SUMMARY))
    team.press(budget, "olive", "Raise the budget")

    team.lark.wait_for_message(original, DONE)
    team.settle()
    assert "the owner answered: PLN" in of_workers(model)[-1].prompt
    assert budget.parent == original.id
    assert [reply.content["result"] for reply in team.replies("return")] == ["budget", "done"]
    assert [reply.content["kind"] for reply in team.replies("notice")] == ["gate"]
    assert (of_steward(model), team.attention()) == ([], [])


def test_a_stalled_delegation_is_stopped_from_its_card_and_says_no_more(team, model, cli):
    model.script = cast = Cast()
    cast.worker = steps(Say("still waiting"))
    original = team.say(team.dm, "olive", ASK)

    card = team.card_with("Stop the goal")
    assert (card.parent, "is stalled" in card.text) == (original.id, True)
    team.press(card, "olive", "Stop the goal")

    team.settle()
    assert cli.json("goal", "show", "g1")["state"] == "paused"
    assert (len(team.replies("return")), team.replies("notice")) == (1, [])


def test_a_goal_from_the_terminal_reaches_the_phone_once_with_its_evidence(team, model, cli):
    model.script = cast = Cast()
    cast.go.set()

    cli("goal", "add", "fix the app", "--workspace", "shop", "--check", CHECK)

    notice = team.lark.wait_for_message(team.dm, DONE)
    team.settle()
    assert [fact in notice.text for fact in (SUMMARY, CHECK, "app.txt")] == [True] * 3
    assert team.said() == [notice.text]
