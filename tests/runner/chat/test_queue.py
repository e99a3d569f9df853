"""Messages wait in order, corrections join the running turn, and what the agent asks gets one reply."""

import threading

from longwatch.core.turns import approvals
from longwatch.testing.model import Ask, Hold, Say, Shell
from tests.support.waiting import wait_until


def test_messages_wait_in_order_and_a_slow_conversation_holds_up_no_other(cli, chats, model):
    release = threading.Event()
    model.script = lambda r: Hold(release, Say("first")) if r.prompt == "one" else Say(r.prompt.upper())
    chats.serve()
    slow = chats.start()
    one = chats.send(slow, "one")
    model.wait()
    two = cli.start("chat", "two", "--conversation", slow)
    two.wait_for("u2 is waiting")
    three = chats.send(slow, "three")

    assert chats.ended(chats.send(chats.start(), "elsewhere")).text == "ELSEWHERE"
    release.set()

    assert (chats.ended(one).text, two.wait().stdout, chats.ended(three).text) == ("first", "TWO\n", "THREE")
    assert [request.prompt for request in model.requests] == ["one", "elsewhere", "two", "three"]


def test_a_chat_that_is_about_to_leave_does_not_take_the_next_ones_message(cli, chats, model):
    first, second = threading.Event(), threading.Event()
    model.script = [Hold(first, Say("ONE")), Hold(second, Say("TWO"))]
    one = cli.start("chat", "one")
    model.wait()
    two = cli.start("chat", "two", "--conversation", "c1")
    two.wait_for("u2 is waiting")

    first.set()
    assert one.wait().stdout == "ONE\n"
    second.set()

    assert two.wait().stdout == "TWO\n"


def test_a_message_that_finds_the_queue_full_is_refused_aloud(cli, chats):
    conversation = chats.start()
    for number in range(100):
        chats.send(conversation, f"message {number}")

    refused = cli.json("chat", "one more", "--conversation", conversation, status=1)

    assert refused["error"]["code"] == "queue_full"
    assert cli.json("stop", conversation)["cleared"] == 100


def test_a_correction_enters_the_running_turn_once_and_a_late_one_is_queued(cli, chats, model):
    model.script = [Say("let me think", chunks=2, pause=threading.Event()), Say("Corrected."), Say("Next.")]
    chats.serve()
    turn = chats.send(chats.start(), "go")
    model.wait()

    assert f"Offered to turn {turn}" in cli("steer", "c1", "use blue").stdout
    assert chats.ended(turn).text == "Corrected."
    assert "queued as u3" in cli("steer", turn, "too late").stdout

    assert chats.ended("u3").text == "Next."
    assert [request.prompt for request in model.requests] == ["go", "use blue", "too late"]
    assert model.requests[-1].text.count("use blue") == 1
    assert f"passed into {turn}" in cli("conversation", "show", "c1").stdout


def test_what_the_agent_asks_is_settled_from_any_process_and_only_once(cli, chats, model, tmp_path):
    hidden = "touch allowed #\x1b]0;\x07"
    model.script = [
        Shell(hidden, escalate=True),
        Shell("touch denied", escalate=True),
        Ask("Colour?", ("red", "blue")),
    ]
    chats.serve()
    turn = chats.send(chats.start(), "go")

    def asked(id):
        wait_until(lambda: [each.id for each in chats.store.read(approvals.list_pending)] == [id], id)

    asked("a1")
    assert "$ touch allowed #\\x1b]0;\\x07" in cli("approval", "list").stdout
    cli("approval", "allow", "a1")
    asked("a2")
    cli("approval", "deny", "a2")
    assert cli.json("approval", "allow", "a2", status=1)["error"]["code"] == "settled"
    asked("a3")
    cli("approval", "answer", "a3", "2")

    assert chats.ended(turn).state == "completed"
    assert [path.name for path in tmp_path.iterdir()] == ["allowed"]
    assert "blue" in model.requests[-1].results[-1]
