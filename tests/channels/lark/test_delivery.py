"""Each owed reply arrives once, whatever Lark does to the calls."""

import json
import sys

import pytest

from longwatch.channels.lark import channel
from longwatch.channels.lark.api.connection import Timings
from longwatch.channels.shared import delivery
from longwatch.core.base import attention, last_restore
from longwatch.core.base.actors import OWNER
from longwatch.core.channels import deliveries
from longwatch.store.transaction import Transaction
from tests.support.waiting import wait_for_text, wait_until


@pytest.fixture(autouse=True)
def _brisk(monkeypatch):
    monkeypatch.setattr(deliveries, "_FIRST_PAUSE", 0.01)
    monkeypatch.setattr(channel, "TIMINGS", Timings(pong=1, first_retry=0.02))


def asked(team):
    """A request in a chat of its own, whose reply so far has been delivered."""
    team.group = team.lark.add_group("Team", team.app)
    team.bind(team.group)
    root = team.topic("/new")
    team.settle()
    return root


def answers(team, root):
    team.settle()
    return team.said(root)[1:]


FAULTS = {
    "rate limit": lambda lark: lark.fail("reply", 230020, times=2),
    "outage": lambda lark: lark.fail("reply", 1, status=503, times=2),
    "reset before": lambda lark: lark.drop("reply"),
    "reset after": lambda lark: lark.drop("reply", done=True),
    "error page after": lambda lark: lark.garble("reply", done=True),
    "no id": lambda lark: lark.tamper("reply", lambda answer: answer["data"].clear()),
    "still sending": lambda lark: lark.fail("reply", 230049, done=True),
    "stale token": lambda lark: lark.fail("reply", 99991663),
}


@pytest.mark.parametrize("dedupes", [True, False])
def test_a_text_or_card_arrives_once_through_each_fault(team, monkeypatch, dedupes):
    if not dedupes:
        monkeypatch.setattr(channel.LarkChannel, "dedupe_seconds", 0)
        team.lark.behaviour.dedupe_window = 0
    team.lark.behaviour.rate_limits = False
    for case, break_it in FAULTS.items():
        for text in ("plain", "**rich**"):
            root = asked(team)
            break_it(team.lark)
            team.owe_answer(root, text)
            assert answers(team, root) == [text], case
    assert {reply.state for reply in team.replies()} == {"delivered"}


def test_an_earlier_answer_with_the_same_words_is_not_taken_for_a_lost_one(team):
    root = asked(team)
    team.owe_answer(root, "ok")
    team.settle()
    team.lark.drop("reply")
    team.owe_answer(root, "ok")
    assert answers(team, root) == ["ok", "ok"]


def test_an_effect_that_cannot_be_settled_is_sent_once_more_and_marked(team, monkeypatch):
    monkeypatch.setattr(channel.LarkChannel, "dedupe_seconds", 0)
    monkeypatch.setattr(delivery, "_LOOKS", 2)
    monkeypatch.setattr(delivery, "_LOOKING_SECONDS", 0)
    root = asked(team)
    team.lark.drop("reply", done=True)
    team.lark.fail("history", 1, status=503, times=None)
    team.owe_answer(root, "the answer")
    assert answers(team, root) == ["the answer", "(This may be a repeat.)\nthe answer"]


def test_when_the_read_back_fails_only_the_read_is_repeated_and_later_replies_go_on(team):
    root = asked(team)
    sends = len(team.lark.calls("reply"))
    outage = team.lark.fail("get", 1, status=503, times=None, when=lambda call: root.id not in call.messages)
    team.owe_answer(root, "first")
    team.owe_answer(root, "second")
    team.lark.wait_for(lambda: len(outage.calls) > 4 and len(team.said(root)) == 3)
    assert [reply.state for reply in team.replies("answer")] == ["owed", "owed"]
    outage.release()
    assert answers(team, root) == ["first", "second"]
    assert len(team.lark.calls("reply")) == sends + 2


def test_a_message_that_reads_back_differently_is_not_delivered(team):
    root = asked(team)
    other = {"body": {"content": json.dumps({"text": "other"})}}
    team.lark.tamper(
        "get",
        lambda answer: answer["data"]["items"][0].update(other),
        when=lambda call: root.id not in call.messages,
    )
    team.owe_answer(root, "the answer")
    assert answers(team, root) == ["the answer"]
    assert [item.kind for item in team.attention()] == ["undelivered"]


def test_a_stuck_place_keeps_its_order_and_holds_up_no_other(team):
    slow, quick = asked(team), asked(team)
    outage = team.lark.fail("reply", 230020, times=None, when=lambda call: slow.id in call.messages)
    for root, text in ((slow, "one"), (slow, "two"), (quick, "three")):
        team.owe_answer(root, text)
    team.lark.wait_for_message(quick, "three")
    outage.release()
    assert answers(team, slow) == ["one", "two"]


def test_a_long_answer_arrives_whole_and_a_retry_skips_the_parts_that_did(team):
    root, lines = asked(team), [f"line {number} " + "x" * 90 for number in range(500)]
    team.lark.fail("reply", 1, status=503, when=lambda call: "line 250 " in call.body["content"])
    team.owe_answer(root, "\n".join(lines))
    parts = answers(team, root)
    assert len(parts) == 3 and "\n".join(parts).splitlines() == lines


def test_a_refused_card_is_not_sent_again_and_its_text_arrives_once(team):
    root, tables = asked(team), [f"| t{n} | b |\n|---|---|\n| 1 | 2 |" for n in range(8)]
    team.lark.behaviour.max_tables = 2
    team.owe_answer(root, "\n\n".join(tables))
    assert "\n\n".join(answers(team, root)) == "\n\n".join(tables)
    assert [call.code for call in team.lark.calls("reply")].count(230099) == 2


def test_what_lark_will_not_carry_is_named_and_reaches_the_owner(team, tmp_path):
    root = asked(team)
    team.lark.fail("reply", 230028, times=None, when=lambda call: "555-0100" in call.body["content"])
    (tmp_path / "empty.txt").touch()
    team.owe_answer(root, "call 555-0100", (str(tmp_path / "empty.txt"), str(tmp_path / "gone.png")))
    said = answers(team, root)
    assert [text.partition(".")[0] for text in said] == ["Lark would not take this reply", "empty", "gone"]
    assert [item.kind for item in team.attention()] == ["undelivered"]


def test_a_reply_that_the_filter_refused_can_be_sent_again_or_given_up(team):
    root, barred = asked(team), ["555-0100", "555-0199"]
    team.lark.fail(
        "reply", 230028, times=None, when=lambda call: any(n in call.body["content"] for n in barred)
    )
    for number in barred:
        team.owe_answer(root, f"call {number}")
    pointers = answers(team, root)
    first, second = (reply.id for reply in team.replies("answer"))

    barred.remove("555-0100")
    for id in (first, second):
        team.store.write(deliveries.retry, OWNER, id)

    assert answers(team, root) == [*pointers, "call 555-0100"]
    assert [item.subject for item in team.attention()] == [second]
    team.cli("lark", "withdraw", second)
    assert ([reply.state for reply in team.replies("answer")], team.attention()) == (
        ["delivered", "withdrawn"],
        [],
    )


def test_a_silent_connection_shows_as_down_and_what_was_missed_is_answered(idle_team):
    team, lark = idle_team, idle_team.lark
    lark.behaviour.ping_interval = 0.1
    ordinary = lark.add_group("Ordinary", team.app, topics=False)
    team.bind(ordinary)
    team.start()
    opened = team.say(ordinary, "ann", "/new", at=[team.app])
    team.say(team.dm, "olive", "/new")
    team.settle()
    outage = lark.fail("endpoint", 1, times=None)
    lark.silence_sockets(team.app)
    assert "down" in wait_until(team.attention)[0].text
    places = [
        (opened, "bob", []),
        (team.group, "ann", [team.app]),
        (ordinary, "ann", [team.app]),
        (team.dm, "olive", []),
    ]
    missed = [lark.say(where, who, "/help", at=at, push=False) for where, who, at in places]
    outage.release()
    for message in missed:
        lark.wait_for_message(message, "/help: this list")
    team.settle()
    assert (len(team.said()), team.attention()) == (6, [])


def test_after_a_long_absence_a_reply_in_an_old_thread_is_answered_too(idle_team):
    team, lark = idle_team, idle_team.lark
    lark.behaviour.ping_interval = 0.1
    ordinary = lark.add_group("Ordinary", team.app, topics=False)
    team.bind(ordinary)
    team.start()
    opened = team.say(ordinary, "ann", "/new", at=[team.app])
    team.settle()
    outage = lark.fail("endpoint", 1, times=None)
    lark.silence_sockets(team.app)
    wait_until(team.attention)
    missed = lark.say(opened, "bob", "/help", push=False)
    for long_ago in (
        "UPDATE places SET used = 0",
        "UPDATE apps SET heard = heard - 3600",
        "UPDATE bindings SET created = created - 86400",
    ):
        team.store.write(Transaction.run, long_ago)
    # The thread's first message is older than the absence, so that the chat's history does not lead to it.
    opened.created_ms -= 7200_000
    outage.release()

    lark.wait_for_message(missed, "/help: this list")


def test_the_owners_command_gets_each_notice_once(idle_team, tmp_path):
    team, heard = idle_team, tmp_path / "heard"
    script = tmp_path / "alert.py"
    script.write_text(
        "import json; item = json.loads(input()); print(item['text']); exit('g2' in item['id'])"
    )
    team.home.config.write_text(f'on_attention = "{sys.executable} {script} >> {heard}"')
    team.start()
    wait_until(lambda: team.store.read(lambda tx: tx.value("SELECT COUNT(*) FROM owner_routes")) == 2)
    for goal in ("g1", "g1", "g2"):
        team.store.write(attention.raise_item, "dropped", goal, f"{goal}: $(reboot) needs you")
    wait_for_text(heard, "g2")
    team.settle()
    assert heard.read_text().splitlines() == ["g1: $(reboot) needs you", "g2: $(reboot) needs you"]
    assert "correct on_attention" in team.attention()[-1].text
    team.stop()
    team.home.config.unlink()
    team.start()
    wait_until(lambda: team.store.read(lambda tx: tx.value("SELECT COUNT(*) FROM owner_routes")) == 1)


def test_a_reply_that_a_lost_store_had_sent_is_not_sent_again_after_a_restore(team):
    root = asked(team)
    for text in ("plain", "**one**", "**two**"):
        team.owe_answer(root, text)
    sent = answers(team, root)
    team.stop()
    with team.store.transaction(write=True) as tx:  # as the backup had it
        tx.run("DELETE FROM parts WHERE reply IN (SELECT id FROM outbox WHERE kind = 'answer')")
        tx.run("UPDATE outbox SET state = 'owed' WHERE kind = 'answer'")
        last_restore.record_restore(tx)
    team.start()
    assert answers(team, root) == sent


def test_a_chat_whose_history_is_refused_is_reported_and_fetched_once_it_is_mended(idle_team):
    team = idle_team
    missed = team.topic("/help", push=False)
    team.app.scopes.remove("im:message.group_msg")
    team.start()
    team.lark.wait_for_message(team.dm, "can't be fetched")
    team.app.scopes.add("im:message.group_msg")
    team.lark.wait_for_message(missed, "/help: this list")
    wait_until(lambda: team.attention() == [])
