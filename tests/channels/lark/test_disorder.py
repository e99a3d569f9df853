"""Messages that reach longwatch in another order than they were written in."""

import pytest

from longwatch.channels.shared import inbox
from longwatch.errors import Unavailable

HELP = "/help: this list"


def bound_group(team, topics):
    group = team.lark.add_group("Other", team.app, topics=topics)
    team.bind(group)
    return group


@pytest.mark.parametrize(("stopper", "runs"), [("ann", False), ("olive", False), ("bob", True)])
def test_a_request_that_its_stop_overtook_never_runs(team, model, stopper, runs):
    root = team.topic("/new")
    late = team.say(root, "ann", "deploy it", push=False)
    team.say(root, stopper, "/stop")
    team.replay(late)
    team.settle()
    assert (bool(model.requests), any("was not run" in text for text in team.said(root))) == (runs, not runs)


@pytest.mark.parametrize("topics", [True, False])
def test_a_message_that_could_not_be_stored_is_fetched_with_the_replies_that_overtook_it(
    idle_team, monkeypatch, caplog, topics
):
    team, lark, receive = idle_team, idle_team.lark, inbox.receive
    lark.behaviour.redelivery = ()
    group = bound_group(team, topics)
    team.start()

    def full_disk(*_):
        monkeypatch.setattr(inbox, "receive", receive)
        raise Unavailable("disk_full", "the disk is full")

    monkeypatch.setattr(inbox, "receive", full_disk)
    root = lark.say(group, "ann", "/new", at=[team.app])
    lark.say(root, "ann", "and this")
    lark.wait_for_message(root, "ok")
    team.settle()
    assert len(team.turns()) == 1
    assert not any(record.exc_info for record in caplog.records)


def test_a_thread_that_its_requester_opened_while_nobody_listened_is_fetched_ever_after(idle_team):
    team, lark = idle_team, idle_team.lark
    root = lark.say(bound_group(team, topics=False), "ann", "/new", at=[team.app], push=False)
    lark.say(root, "ann", "/help", push=False)
    team.start()
    lark.wait_for_message(root, HELP)
    team.stop()
    root.created_ms -= 86_400_000  # too old for the chat's history to list
    lark.say(root, "ann", "/status", push=False)
    team.start()
    lark.wait_for_message(root, "Nothing running.")
