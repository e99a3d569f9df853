"""With several chat services, the owner is told of each thing once."""

from contextlib import ExitStack

import pytest

from longwatch.channels.adapters import keep_secrets
from longwatch.core.base import attention, owner_routes
from longwatch.core.base.actors import OWNER, Actor
from longwatch.core.base.outbox import Reply
from longwatch.core.channels import bindings, deliveries, holders, notices
from longwatch.core.channels.grants import App
from longwatch.errors import Forbidden, Invalid, NotFound
from longwatch.testing.scenes import open_scene
from tests.support.waiting import wait_until

LARK, SLACK, TELEGRAM = "lark:cli_a", "slack:A1", "telegram:7"
APPS = [
    App(id=id, base_url="http://127.0.0.1:1", owner=owner, bot="bot")
    for id, owner in (("cli_a", "ou_a"), ("A1", "U1"), ("7", "8"))
]


@pytest.fixture
def told(store):
    """Raises an item, and gives the channels that are to tell of it."""
    for app in APPS:
        store.write(bindings.add_app, OWNER, app)

    def tell(**options):
        with store.transaction(write=True) as tx:
            subject = f"g{tx.number('test')}"
            attention.raise_item(tx, "paused", subject, "it is paused", **options)
            return [each.channel for each in tx.all(Reply, "TRUE") if each.content["subject"] == subject]

    return tell


def test_the_chosen_channel_tells_while_it_works_and_else_the_one_used_last(store, told):
    store.write(owner_routes.note_use, TELEGRAM)
    assert told() == [TELEGRAM]
    store.write(bindings.prefer_app, OWNER, "Slack")
    store.write(bindings.add_app, OWNER, APPS[1])  # as for a new token
    assert told() == [SLACK]
    for aspect in ("", "sending"):
        store.write(holders.report, SLACK, "trouble", aspect)
        assert told() == [TELEGRAM]
        store.write(holders.report, SLACK, None, aspect)
    assert told() == [SLACK]

    refused = store.read(lambda tx: tx.first(Reply, "channel = ?", SLACK))
    store.write(deliveries.settle, refused.id, "refused", "the owner blocked the bot")
    assert told() == [TELEGRAM]
    store.write(deliveries.withdraw, OWNER, refused.id)
    store.write(bindings.prefer_app, OWNER, None)
    assert told() == [TELEGRAM]


def test_a_refused_notice_goes_once_to_each_next_channel_until_none_is_left(store, told):
    def owed():
        return store.read(lambda tx: tx.all(Reply, "state = 'owed'"))

    assert told() == [LARK]
    [first], tried = owed(), []
    while copies := [each for each in owed() if each.content == first.content]:
        [notice] = copies
        tried.append(notice.channel)
        for _ in range(2):
            store.write(deliveries.settle, notice.id, "refused", "the owner blocked the bot")
    assert tried == [LARK, SLACK, TELEGRAM]


def test_what_a_chat_has_told_goes_to_no_other_but_still_to_the_owners_command(store, told):
    store.write(owner_routes.set_route, "on_attention", "laptop")
    assert (told(told=SLACK), told(barred=LARK)) == (["on_attention"], [SLACK, "on_attention"])


def test_a_removed_channel_passes_on_its_unsent_notices_and_its_place(store, told):
    store.write(bindings.prefer_app, OWNER, "7")
    assert told() == [TELEGRAM]
    store.write(bindings.remove_app, OWNER, "7")
    owed = store.read(lambda tx: tx.all(Reply, "state = 'owed'"))
    assert ([(each.channel, each.place) for each in owed], told()) == ([(LARK, "ou_a")], [LARK])


def test_a_notice_that_may_have_arrived_is_not_passed_on(store, told):
    assert told() == [LARK]
    with store.transaction(write=True) as tx:
        [part] = deliveries.plan(tx, tx.first(Reply, "TRUE"), [[deliveries.Form({})]])
        tx.update(part, attempted=tx.now)

    store.write(bindings.remove_app, OWNER, APPS[0].id)

    assert store.read(lambda tx: tx.all(Reply, "state = 'owed'")) == []


def test_only_the_owner_chooses_and_an_id_must_fit_its_service(store, told):
    with pytest.raises(Forbidden):
        store.write(bindings.prefer_app, Actor("steward", "x"), "7")
    with pytest.raises(NotFound):
        store.write(bindings.prefer_app, OWNER, "irc")
    with pytest.raises(Invalid, match="give one like C012"):
        store.write(bindings.bind, OWNER, "A1", "oc_team", "shop")
    assert store.write(bindings.bind, OWNER, None, "U1", None).app == "A1"


def test_notices_follow_the_owner_and_leave_a_channel_that_nobody_serves(crew_of, monkeypatch):
    monkeypatch.setattr(notices, "PATIENCE", 0.2)
    crew = crew_of("slack")

    def tell(subject):
        crew.store.write(attention.raise_item, "dropped", subject, f"{subject} needs you")

    with ExitStack() as stack:
        other = stack.enter_context(open_scene("telegram"))
        stack.callback(crew.stop)
        crew.join(other)
        crew.start()
        other.ask("olive", "/new", other.dm("olive"))
        wait_until(other.shown)
        tell("g1")
        assert "as you chose" not in crew.cli("channel", "list").stdout
        crew.cli("channel", "prefer", "slack")
        tell("g2")
        crew.settle()

        keep_secrets(crew.home, crew.scene.app, {})
        crew.store.write(bindings.add_app, OWNER, crew.scene.app)
        wait_until(lambda: not crew.scene.is_connected())
        crew.store.write(
            lambda tx: tx.run("UPDATE channel_leases SET expires = 0 WHERE channel LIKE ?", "slack%")
        )
        tell("g3")
        crew.settle()
        heard = [
            [each.text[-12:-10] for each in scene.shown() if "needs" in each.text]
            for scene in (other, crew.scene)
        ]
    assert heard == [["g1", "g3"], ["g2"]]
