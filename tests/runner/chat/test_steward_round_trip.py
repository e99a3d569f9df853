"""From the owner's DM to a real worker and back, through each way that the last step can go wrong."""

import os

import pytest
from msgspec.structs import replace

from longwatch.core.base import workspaces
from longwatch.core.base.actors import OWNER
from longwatch.core.base.values import Agent
from longwatch.core.channels import bindings, grants
from longwatch.core.upkeep import removal
from longwatch.testing.hosts import scripted_host
from longwatch.texts import literal
from tests.support.steward import ASK, CHECK, SUMMARY, Cast, of_steward, of_workers
from tests.support.waiting import wait_until

DONE = "is done and verified"


class Trip:
    def __init__(self, team, model, host):
        self.team, self.lark, self.model, self._host = team, team.lark, model, host

    def delegate(self, summary=SUMMARY):
        """Until the steward's answer is delivered, and the worker waits for `finish`."""
        self.model.script = self.cast = Cast(summary)
        self.original = self.team.say(self.team.dm, "olive", ASK)
        self.lark.wait_for_message(self.original, "Handed over.")
        self._until_delivered()

    def delegate_by_command(self):
        self.model.script = self.cast = Cast()
        self.original = self.team.say(self.team.dm, "olive", f"/delegate fix the test\ncheck: {CHECK}")
        self.lark.wait_for_message(self.team.say(self.team.dm, "olive", "/confirm"), "is queued in shop")
        self._until_delivered()

    def _until_delivered(self):
        wait_until(lambda: all(reply.state != "owed" for reply in self.team.replies()))

    def finish(self, until):
        self.cast.go.set()
        wait_until(lambda: until.calls, "the fault to strike")
        wire = {"codex": "responses", "claude": "messages"}[self._host]
        assert {wire in request.path for request in of_workers(self.model)} == {True}

    def is_read_back(self, call):
        return call.messages[0] in [message.id for message in self.shown()]

    def shown(self):
        return [message for message in self.lark.bot_messages() if DONE in message.text]

    def sends(self):
        return [call for call in self.lark.calls("reply", "send") if DONE in str(call.body)]

    def settled(self):
        [reply] = wait_until(lambda: [each for each in self.team.replies("return") if each.state != "owed"])
        return reply

    def entered(self):
        return [turn for turn in self.team.turns() if turn.kind == "return"]

    def edit(self, sql, *values):
        assert self.team.store.write(lambda tx: tx.run(sql, *values)) == 1


@pytest.fixture(params=["codex", "claude"], ids=["same host", "other host"])
def trip(request, idle_team, model, tmp_path):
    if request.param != "codex":
        os.environ.update(scripted_host(request.param, model.url, tmp_path / "host").env)
    idle_team.store.write(workspaces.set_workspace, OWNER, "shop", Agent(request.param))
    idle_team.start()
    return Trip(idle_team, model, request.param)


def test_a_failed_read_back_is_mended_after_new_with_no_second_message(trip):
    trip.delegate()
    outage = trip.lark.fail("get", 1500, status=500, times=None, when=trip.is_read_back)
    trip.finish(until=outage)
    new = trip.team.say(trip.team.dm, "olive", "/new")

    outage.release()

    assert trip.settled().state == "delivered"
    trip.lark.wait_for_message(new)
    assert [message.parent for message in trip.shown()] == [trip.original.id]
    assert len(trip.sends()) == 1
    assert [turn.conversation for turn in trip.entered()] == [trip.team.turns()[0].conversation]


@pytest.mark.parametrize("trip", ["codex"], indirect=True)
def test_a_reply_to_a_return_is_offered_another_round_which_a_command_starts(trip):
    trip.delegate_by_command()
    trip.cast.go.set()
    assert trip.settled().state == "delivered"

    reply = trip.team.say(trip.shown()[0], "olive", "nearly; add a test", quote=True)

    trip.lark.wait_for_message(reply, "To give it another round, send /continue g1 TEXT")
    asked = trip.team.say(trip.team.dm, "olive", "/continue g1 add a test")
    trip.lark.wait_for_message(asked, "g1 goes on, in round 2")
    wait_until(lambda: "add a test" in of_workers(trip.model)[-1].prompt)


def test_a_binding_removed_after_an_unconfirmed_send_gets_nothing_more(trip):
    trip.delegate()
    unanswered = trip.lark.hold("reply", done=True)
    trip.finish(until=unanswered)
    wait_until(trip.shown)
    trip.team.stop()
    unbind(trip)
    unanswered.release()

    trip.team.start()

    assert trip.settled().state != "delivered"
    assert len(trip.sends()) == len(trip.shown()) == 1


def unbind(trip):
    trip.team.store.write(bindings.unbind, OWNER, trip.team.app.id, trip.team.app.open_id("olive"))


def change_app(trip, **changes):
    app = trip.team.store.read(grants.get_app, trip.team.app.id)
    trip.team.store.write(bindings.add_app, OWNER, replace(app, **changes))


def change_outbox(trip):
    trip.team.stop()
    content = trip.team.replies("return")[0].content | {"turn": trip.entered()[0].id}
    trip.edit("UPDATE outbox SET content = ? WHERE kind = 'return'", content)
    trip.team.start()


SPOILERS = {
    "the grant is revoked": (lambda trip: change_app(trip, owner=trip.team.app.open_id("ann")), "owner"),
    "the binding is gone": (unbind, "binding"),
    "the App changed": (lambda trip: change_app(trip, bot="ou_another"), "App"),
    "the workspace is gone": (
        lambda trip: trip.team.store.write(removal.remove_workspace, OWNER, "shop"),
        "workspace",
    ),
    "the original has another sender": (lambda trip: setattr(trip.original, "sender", "ann"), "sender"),
    "the request names another turn": (
        lambda trip: trip.edit("UPDATE requests SET turn = 'u2' WHERE turn = 'u1'"),
        "turn",
    ),
    "the outbox names another turn": (change_outbox, "turn"),
    "the goal left the scope": (
        lambda trip: trip.team.store.write(workspaces.set_workspace, OWNER, "shop", steward=False),
        "scope",
    ),
    "delegating was withdrawn": (
        lambda trip: trip.team.home.config.write_text("[steward]\ndelegate = false\n"),
        "withdrawn",
    ),
    "the admission record is missing": (
        lambda trip: trip.edit("DELETE FROM requests WHERE turn = 'u1'"),
        "record",
    ),
}


@pytest.mark.parametrize("case", SPOILERS)
def test_no_return_is_sent_if_between_preparing_and_sending(trip, case):
    spoil, cause = SPOILERS[case]
    trip.delegate_by_command()
    verifying = trip.lark.hold("get", when=lambda _: bool(trip.team.replies("return")))
    trip.finish(until=verifying)

    spoil(trip)
    verifying.release()

    reply = trip.settled()
    trip.team.stop()
    assert reply.state != "delivered"
    assert cause in reply.problem
    assert trip.sends() == []
    assert SUMMARY in trip.entered()[0].text


@pytest.mark.parametrize("summary", [SUMMARY, 'Thanks @contributor and <at user_id="all">all</at>.'])
def test_a_restart_before_the_read_back_leaves_one_inert_message_and_runs_nothing(trip, summary):
    trip.delegate(summary)
    reading_back = trip.lark.hold("get", when=trip.is_read_back)
    trip.finish(until=reading_back)
    trip.team.stop()
    before = (trip.team.turns(), len(trip.model.requests))
    reading_back.release()

    trip.team.start()

    reply, [message], [entered] = trip.settled(), trip.shown(), trip.entered()
    assert (reply.state, len(trip.sends()), message.parent) == ("delivered", 1, trip.original.id)
    assert (trip.team.turns(), len(trip.model.requests)) == before
    assert (entered.text.count(literal(summary)), reply.content["summary"]) == (1, summary)
    assert "interim" not in entered.text + message.text
    assert (message.notified, message.mentions, trip.lark.calls("chat", "groups")) == ([], [], [])
    assert ("@contributor" in message.text) == ("@contributor" in summary)
    assert len(of_steward(trip.model)) == 2
