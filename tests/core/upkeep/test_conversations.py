"""Finding, renaming and deleting conversations, and what their page is made from."""

import pytest

from longwatch.core.base.actors import OWNER, SERVICE
from longwatch.core.base.goal_parts import Origin
from longwatch.core.base.lookup import get
from longwatch.core.base.model import ConversationSpec, Turn
from longwatch.core.dispatch import dispatch
from longwatch.core.goals import control, gates, goals
from longwatch.core.turns import approvals, conversations, turns
from longwatch.core.upkeep.erasing import erase_conversation
from longwatch.core.views.dialogue import dialogue, needs_of_delegations
from longwatch.store.kinds import EventKind
from tests.support.kernel import refusal


def ask(kernel, text):
    """Start a conversation with a message, and give its running turn."""
    chat = kernel.as_owner(conversations.start_conversation, ConversationSpec(dir="/p", machine="here"))
    kernel.as_owner(conversations.send, chat.id, text)
    return kernel.write(dispatch.take_chat_turn, kernel.runner, chat.id)[0]


def answer(kernel, turn, text):
    kernel.write(turns.emit, EventKind.TURN_TEXT, turn, text=text)
    kernel.write(turns.end_turn, turn.id, turns.Ending(text=text))


def delegate(kernel, turn):
    (goal,) = kernel.add_goal()
    with kernel.store.transaction(write=True) as tx:
        tx.update(kernel.goal(goal), origin=Origin(turn.conversation, turn.id))
        tx.run("INSERT INTO delegations (id, turn, digest) VALUES (?, ?, '')", goal, turn.id)
    return goal


@pytest.mark.parametrize(
    ("words", "found"),
    [("TAX", ["c1"]), ("100% tax", ["c1"]), ("%", ["c1"]), ("_", []), ("税", ["c2"]), ("' OR 1=1 --\0", [])],
)
def test_a_search_looks_in_titles_and_messages_and_stays_text(kernel, words, found):
    answer(kernel, ask(kernel, "What is new?"), "A 100% tax.")
    answer(kernel, ask(kernel, "What is old?"), "Nothing.")
    kernel.as_owner(conversations.rename, "c2", "旧税")

    assert [chat.id for chat in kernel.read(conversations.list_conversations, search=words).items] == found


def test_a_deleted_conversation_leaves_none_of_its_words(kernel):
    turn = ask(kernel, "canary one")
    asked = kernel.write(approvals.request, turn, "question", "canary two")
    kernel.as_owner(approvals.answer, asked.id, "canary three")
    goal = delegate(kernel, turn)
    assert refusal(kernel.as_owner, erase_conversation, "c1").code == "running"
    answer(kernel, turn, "canary four")
    assert goal in refusal(kernel.as_owner, erase_conversation, "c1").message
    kernel.as_owner(goals.cancel_goal, goal)
    assert refusal(kernel.write, erase_conversation, SERVICE, "c1").code == "forbidden"

    kernel.as_owner(erase_conversation, "c1")

    with kernel.store.transaction(write=False) as tx:
        tables = ("conversations", "turns", "events", "approvals", "attention", "phrases", "replays")
        assert [table for table in tables if "canary" in str(tx.rows(f"SELECT * FROM {table}"))] == []
    assert kernel.goal(goal).origin is None
    assert refusal(kernel.as_owner, conversations.send, "c1", "Hello?").code == "not_found"


def test_a_number_picks_an_option_only_where_they_were_numbered(kernel):
    goal, todo = kernel.add_goal("a")
    for numbered, heard in [(True, "5"), (False, "2")]:
        gate = kernel.as_owner(gates.open_gate, goal, "How many?", [todo], ("3", "5", "10"))
        assert kernel.as_owner(gates.answer_gate, gate.id, "2", numbered=numbered).answer == heard


def test_a_finished_turn_keeps_what_was_said_before_a_steer_and_the_steer_in_its_place(kernel):
    turn = ask(kernel, "Go")
    kernel.write(turns.emit, EventKind.TURN_TEXT, turn, text="Going right.")
    steer = kernel.as_owner(conversations.send, "c1", "Left!", ["/map.png"], steer=True)
    kernel.write(turns.emit, EventKind.TURN_STEERED, turn, by=steer.id)
    kernel.write(conversations.settle_steer, steer.id, True)
    answer(kernel, turn, "Went left.")

    (said,) = kernel.read(dialogue, [kernel.read(get, Turn, id) for id in (turn.id, steer.id)])

    assert [entry.text for entry in said.record.entries] == ["Going right.", "Left!", "Went left."]
    assert (said.answer, said.record.entries[1].attachments) == ("", ("/map.png",))


def test_only_a_withdrawn_message_can_be_sent_again_and_it_keeps_its_files(kernel):
    turn = ask(kernel, "Go")
    waiting = kernel.as_owner(conversations.send, "c1", "Next", ["/a.txt"])
    kernel.write(control.stop, OWNER, "c1")

    again = kernel.as_owner(conversations.resend, waiting.id)

    assert (again.input, again.attachments) == ("Next", ("/a.txt",))
    assert refusal(kernel.as_owner, conversations.resend, turn.id).code == "not_waiting"


def test_a_workers_question_shows_in_the_conversation_that_delegated_its_goal(kernel):
    goal = delegate(kernel, ask(kernel, "Have it done"))
    kernel.as_owner(gates.open_gate, goal, "Which?")

    assert [need.item.text for need in kernel.read(needs_of_delegations, "c1")] == ["Which?"]
    assert kernel.read(needs_of_delegations, ask(kernel, "Other").conversation) == []
