"""Pruning takes only what finished work no longer needs."""

import os

import pytest

from longwatch.core.base import attention, replays
from longwatch.core.base.actors import OWNER
from longwatch.core.base.model import ConversationSpec, GoalSpec, TurnKind
from longwatch.core.base.values import Route
from longwatch.core.channels import deliveries
from longwatch.core.dispatch import dispatch, runners
from longwatch.core.goals import goals, notes, spans
from longwatch.core.turns import conversations, turns
from longwatch.errors import NotFound
from longwatch.operations.upkeep.prune import prune
from longwatch.store.transaction import last_event
from longwatch.texts import Phrase, Voice
from longwatch.workspace.snapshots import Snapshots
from longwatch.workspace.worktrees import Worktree
from tests.store.sample import contents, fill

DAY = 86400


def transcribed(tx):
    return tx.column("SELECT DISTINCT turn FROM events WHERE kind = 'turn.text' ORDER BY turn")


def talk(tx, route=None):
    chat = conversations.start_conversation(tx, OWNER, ConversationSpec(dir="/", machine="old-machine"))
    conversations.send(tx, OWNER, chat.id, "hello", route=route)
    turn, _ = dispatch.take_chat_turn(tx, "r1", chat.id)
    turns.end_turn(tx, turn.id, turns.Ending(text="the answer"))
    runners.release_conversation(tx, "r1", chat.id)
    turns.emit(tx, "turn.text", turn, text="the answer")
    return turn


def work(tx, goal):
    turn = turns.queue_turn(tx, TurnKind.WORK, goal=goal)
    turns.emit(tx, "turn.text", turn, text="working")
    return turns.end_turn(tx, turn.id, turns.Ending())


def test_old_transcripts_go_and_evidence_keys_and_whatever_is_owed_stay(store, clock, home):
    store.write(fill)
    store.write(
        replays.once, OWNER, replays.RequestId("request", "goal note"), notes.add_note, OWNER, "g1", "once"
    )
    unfinished, owed, old = store.write(work, "g1"), store.write(talk, Route("phone", "x")), store.write(talk)
    for turn in (owed, old):
        (home.attachments(turn.conversation) / "photo.png").touch()
    clock.advance(31 * DAY)
    before, last = contents(store), store.read(last_event)

    planned = prune(home, store, OWNER, 30 * DAY, dry_run=True)
    assert contents(store) == before
    pruned = prune(home, store, OWNER, 30 * DAY)

    assert (pruned.events, pruned.replays, pruned.folders) == (
        planned.events,
        planned.replays,
        planned.folders,
    )
    assert store.read(transcribed) == [unfinished.id, owed.id]
    assert [path.name for path in home.work.glob("scratch/*")] == [owed.conversation]
    assert {name for name, found in contents(store).items() if found != before[name]} == {"events", "replays"}
    assert store.read(last_event) > last
    recent = store.write(talk)
    store.write(deliveries.settle, "o2", "delivered")
    prune(home, store, OWNER, 30 * DAY)
    assert store.read(transcribed) == [unfinished.id, recent.id]


@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
def test_snapshots_and_checkouts_go_unless_a_goal_or_its_work_needs_them(store, clock, home, shop):
    snapshots, changes = Snapshots(home, shop), {}
    for id in ("g1", "g2", "g3"):
        store.write(goals.add_goal, OWNER, GoalSpec(objective="x", dir=str(shop), machine=home.machine))
        first = snapshots.take()
        (shop / "app.txt").write_text(id)
        changes[id] = [(first, snapshots.take())]
        store.write(spans.record_span, id, None, str(shop), *changes[id][0])
        Worktree(home, shop, id).create(id)
        home.scratch(id)
    (home.worktrees() / "g2/unsaved.txt").write_text("the only copy")
    for id in ("g1", "g2"):
        store.write(goals.cancel_goal, OWNER, id)
    clock.advance(2 * DAY)
    for path in home.snapshots.glob("objects/*/*"):
        os.utime(path, (1, 1))

    pruned = prune(home, store, OWNER, DAY)

    assert sorted(str(path.relative_to(home.work)) for path in home.work.glob("*/*")) == [
        "scratch/g3",
        "worktrees/g2",
        "worktrees/g3",
    ]
    assert pruned.kept == [str(home.worktrees() / "g2")]
    with pytest.raises(NotFound):
        snapshots.changes(changes["g1"])
    snapshots.revert(changes["g3"])
    assert (shop / "app.txt").read_text() == "g2"


def test_the_parts_of_a_text_go_once_no_row_holds_or_quotes_it(store, home):
    def chinese(text):
        return store.read(lambda tx: Voice("zh", tx.recall).translate(text))

    for name in ("t1", "t2", "t3", "t4"):  # the first stays in an event, and the last in the item
        store.write(attention.raise_item, "schedule", "s1", Phrase("{} is ready", name))
    store.write(attention.raise_item, "schedule", "s2", Phrase("the goal {}", Phrase("t3 is ready")))

    prune(home, store, OWNER, DAY, dry_run=True)
    assert chinese("t2 is ready") == "t2 已就绪"
    prune(home, store, OWNER, DAY)

    texts = ("t1 is ready", "t2 is ready", "the goal t3 is ready", "t4 is ready")
    assert [*map(chinese, texts)] == ["t1 已就绪", "t2 is ready", "目标t3 已就绪", "t4 已就绪"]
