"""What is read from Lark before a turn starts and before a stop's receipt is sent."""

import pytest
from msgspec.structs import replace

from longwatch.core.base.actors import OWNER
from longwatch.core.channels import deliveries, requests
from longwatch.core.turns.stops import Stop
from longwatch.testing.model import Say
from tests.support.waiting import wait_until

IDLE = "Nothing running."


@pytest.fixture(autouse=True)
def _no_rate_limits(lark):
    lark.behaviour.rate_limits = False


def open_topic(team):
    """A Topic in a group of its own, so that cases which share a service share no pacing or grant."""
    team.group = team.lark.add_group("Team", team.app)
    team.bind(team.group)
    root = team.topic("")
    reply_of(team, root, "delivered")
    return root


def reply_of(team, message, state=None):
    """Its reply, once that is in this state, or else once an attempt has come to something."""

    def found():
        replies = [each for each in team.replies() if (each.request or "").endswith(message.id)]
        return [each for each in replies if (each.state == state if state else each.attempts or each.ended)]

    return wait_until(found, f"the reply to {message.text!r}")[0]


def reads(team, *messages):
    ids = {message.id for message in messages}
    return [(call.name, call.messages) for call in team.lark.calls("get", "mget") if ids & set(call.messages)]


def test_a_finished_stop_reads_its_command_and_root_in_one_call(team):
    for reverses in (False, True):
        team.lark.behaviour.mget_reverses = reverses
        root = open_topic(team)
        before = len(reads(team, root))
        stop = team.say(root, "ann", "/stop")
        reply_of(team, stop, "delivered")
        assert reads(team, stop, root)[before:] == [("mget", [stop.id, root.id])]
        assert team.said(root)[1:] == [IDLE]


def test_a_stop_that_is_its_own_root_or_in_a_dm_reads_one_id(team):
    for stop in (team.topic("/stop"), team.say(team.dm, "olive", "/stop")):
        reply_of(team, stop, "delivered")
        assert reads(team, stop) == [("get", [stop.id])]
        assert team.said(stop) == [IDLE]


def rerouted(**changes):
    def spoil(tx, request, stop):
        tx.update(
            stop,
            route=replace(stop.route, **{k: change(getattr(stop.route, k)) for k, change in changes.items()}),
        )

    return spoil


NO_PROOF = {
    "no frozen target": lambda tx, request, stop: tx.update(request, stop=None),
    "another command": lambda tx, request, stop: tx.update(request, command="status"),
    "not complete": lambda tx, request, stop: tx.update(stop, ended=None),
    "another binding": rerouted(place=lambda place: "b0/" + place.partition("/")[2]),
    "another source": rerouted(place=lambda place: place.partition("/")[0] + "/om_other"),
    "another request": rerouted(request=lambda id: id + "0"),
}


def test_without_the_stored_stop_as_proof_the_source_is_read_first(team):
    for case, spoil in NO_PROOF.items():
        root = open_topic(team)
        refusal = team.lark.fail("mget", 230001)
        stop = team.say(root, "ann", "/stop")
        receipt, before = reply_of(team, stop, "refused"), len(reads(team, stop, root))
        refusal.release()
        with team.store.transaction(write=True) as tx:
            request = requests.find(tx, receipt.request)
            spoil(tx, request, tx.first(Stop, "id = ?", request.stop))
            deliveries.retry(tx, OWNER, receipt.id)
        reply_of(team, stop, "delivered")
        assert reads(team, stop, root)[before:] == [("get", [stop.id]), ("get", [root.id])], case


def altered(index, **changes):
    return lambda team: team.lark.tamper(
        "mget", lambda answer: answer["data"]["items"][index].update(changes), times=None
    )


def items(change):
    return lambda team: team.lark.tamper("mget", lambda answer: change(answer["data"]["items"]), times=None)


def bot(**changes):
    return lambda team: team.lark.tamper("bot", lambda answer: answer["bot"].update(changes), times=None)


FAULTS = {
    "command has another sender": altered(0, sender={"id": "ou_eve", "sender_type": "user"}),
    "command has another chat": altered(0, chat_id="oc_other"),
    "command has another type": altered(0, msg_type="post"),
    "command has another root": altered(0, root_id="om_other"),
    "command has another parent": altered(0, parent_id="om_other"),
    "command has another thread": altered(0, thread_id="omt_other"),
    "root lost its mention": altered(1, mentions=[]),
    "root was sent by an app": altered(1, sender={"id": "cli_other", "sender_type": "app"}),
    "root has a parent": altered(1, parent_id="om_other"),
    "root is in another chat": altered(1, chat_id="oc_other"),
    "App was replaced": bot(open_id="ou_another_bot"),
    "App is not accepted": lambda team: team.lark.fail("token", 10014, times=None),
    "bot can't be verified": lambda team: team.lark.fail("bot", 1, status=500, times=None),
    "bot is not active": bot(activate_status=0),
    "one is missing": items(list.pop),
    "one comes twice": items(lambda found: found.append(found[0])),
    "there is an extra one": items(lambda found: found.append(found[0] | {"message_id": "om_extra"})),
    "Lark returns an error code": lambda team: team.lark.fail("mget", 230001, times=None),
    "the call fails": lambda team: team.lark.drop("mget", times=None),
    "an id is not a string": altered(0, message_id=7),
}


def test_each_mismatch_or_failed_read_refuses_the_receipt_until_it_is_repaired(team):
    for case, break_it in FAULTS.items():
        root = open_topic(team)
        before, fault = len(reads(team, root)), break_it(team)
        stop = team.say(root, "ann", "/stop")
        receipt = reply_of(team, stop)
        assert receipt.state in ("owed", "refused") and team.said(root)[1:] == [], case
        assert {name for name, _ in reads(team, stop, root)[before:]} == {"mget"}, case
        assert receipt.state == "owed" or f"undelivered:{receipt.id}" in [
            item.id for item in team.attention()
        ]
        fault.release()
        team.replay(stop)
        reply_of(team, stop, "delivered")
        assert team.said(root)[1:] == [IDLE], case
    team.settle()
    assert team.attention() == []


@pytest.mark.parametrize("revoked", [False, True])
def test_both_identity_checks_overlap_the_read_and_nothing_is_sent_while_any_is_held(team, revoked):
    for held in ("mget", "token", "bot"):
        root = open_topic(team)
        holds = {name: team.lark.hold(name) for name in ("mget", "token", "bot")}
        stop = team.say(root, "ann", "/stop")
        team.lark.wait_for(lambda holds=holds: all(hold.calls for hold in holds.values()))
        last = holds.pop(held)
        for hold in holds.values():
            hold.release()
        team.lark.wait_for(lambda holds=holds: all(hold.calls[0].finished for hold in holds.values()))
        if revoked:
            team.unbind(team.group)
        assert team.said(root)[1:] == []
        last.release()
        reply_of(team, stop, "withdrawn" if revoked else "delivered")
        assert team.said(root)[1:] == ([] if revoked else [IDLE])
        assert all(
            call.started > last.calls[0].finished
            for call in team.lark.calls("reply")
            if stop.id in call.messages
        )


def test_a_source_that_does_not_match_starts_nothing_and_its_root_is_never_read(team, model):
    root = open_topic(team)
    before = len(reads(team, root))
    message = team.say(root, "ann", "hello", push=False)
    team.replay(message, parent_id="om_forged")
    team.settle()
    assert reads(team, root)[before:] == []
    assert (model.requests, message.reactions, team.said(root)[1:]) == ([], {}, [])
    [item] = team.attention()
    assert "another parent" in item.text


def test_a_root_that_loses_its_mention_after_one_pass_fails_the_next(team, model):
    root = open_topic(team)

    def answer(request):
        team.lark.edit(root, "@longwatch typed, not mentioned")
        return Say("too late")

    model.script = answer
    team.say(root, "ann", "hello")
    team.settle()
    assert len(model.requests) == 1 and "too late" not in team.said(root)
    assert "does not mention the bot" in team.attention()[0].text


def test_an_outage_of_the_read_is_retried_and_the_turn_waits_for_it(team, model):
    outage = team.lark.fail("get", 1, status=503, times=None)
    root = team.topic("hello")
    team.lark.wait_for(lambda: len(outage.calls) >= 2)
    assert (model.requests, root.reactions) == ([], {})
    outage.release()
    team.lark.wait_for_message(root, "ok")


def test_without_the_group_scope_the_owner_is_told_what_to_switch_on(team, model):
    team.app.scopes.remove("im:message.group_msg")
    root = team.topic("hello")
    team.lark.wait_for_message(team.dm, "im:message.group_msg")
    assert (model.requests, team.said(root)) == ([], [])
