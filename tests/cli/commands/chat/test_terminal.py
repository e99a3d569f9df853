"""The interactive chat, typed into a real terminal."""

import threading

from hypothesis import given
from hypothesis import strategies as st

from longwatch.cli.commands.chat.markdown import Arriving, draw
from longwatch.testing.hosts import CODEX_MODEL
from longwatch.testing.model import Ask, Hold, Say, Shell
from longwatch.text import printable
from tests.support.chats import obliging
from tests.support.goals import sleepers
from tests.support.waiting import is_running, wait_until


def test_a_new_user_talks_corrects_stops_approves_and_leaves(terminal, chats, model, tmp_path):
    def answered(turn):
        chats.ended(turn)
        wait_until(lambda: "Ctrl-C stops" not in terminal.text, "the prompt to fall idle")

    model.script = [
        Say("It is **in** Vec<T>\x1b[2J, and more to come", chunks=2, pause=threading.Event()),
        Say("Blue."),
    ]
    terminal.run("longwatch", "chat")
    terminal.wait_for("/help lists the commands")
    terminal.enter("where is it?")
    terminal.wait_for("It is in Vec<T>")  # drawn, while the model is still speaking
    terminal.enter("use blue")
    terminal.wait_for("u2 is waiting")
    terminal.enter("/steer")
    terminal.wait_for("The correction reached the agent.")
    answered("u1")

    model.script = obliging
    terminal.enter("hang")
    wait_until(lambda: len(sleepers(terminal.processes[0])) == 2, "the agent's processes")
    processes = sleepers(terminal.processes[0])
    terminal.enter("dropped")
    terminal.wait_for("u4 is waiting")
    terminal.press("C-c")
    terminal.wait_for("Stopped u3; 1 waiting message dropped.")
    assert not any(map(is_running, processes))

    model.script = [Shell("touch outside", escalate=True), Ask("Which colour?", ("red", "green"))]
    terminal.enter("go outside")
    terminal.wait_for("Allow it? [y/n]")
    terminal.enter("yes, but later")
    terminal.wait_for("type y or n first")
    assert not (tmp_path / "outside").exists()
    terminal.enter("y")
    terminal.wait_for("Your answer:")
    terminal.enter("2")
    answered("u5")
    assert (tmp_path / "outside").exists()
    assert "green" in model.requests[-1].results[-1]

    terminal.enter(" /STATUS ")
    terminal.wait_for(f"c1: codex {CODEX_MODEL} via scripted")
    terminal.enter("/halp")
    terminal.wait_for("There is no command /halp")
    terminal.enter("/new")
    terminal.enter("/attach outside")
    terminal.enter("afresh")
    wait_until(lambda: "afresh" in model.requests[-1].prompt, "the message")
    answered("u6")
    assert "/outside" in model.requests[-1].prompt
    assert "where is it?" not in model.requests[-1].text
    terminal.press("C-d")
    terminal.wait_for("longwatch chat --conversation c2")
    terminal.wait_for("status 0")
    assert terminal.processes == []


def test_a_resumed_chat_shows_the_running_turn_remembers_lines_and_stops_only_its_own(
    terminal, chats, model, home
):
    (home.state / "chat-history").write_text("+typed last week\n")
    model.script = [
        Say("Earlier answer."),
        Say("Half way there, and so on", chunks=2, pause=threading.Event()),
    ]
    chats.serve()
    conversation = chats.start()
    chats.send(conversation, "earlier")
    theirs = chats.send(conversation, "from another door")
    model.wait(2)

    terminal.run("longwatch", "chat", "--conversation", conversation)
    terminal.wait_for("Earlier answer.")
    terminal.wait_for("Half way")
    terminal.press("Up", "Enter")
    terminal.wait_for("u3 is waiting")
    terminal.enter("/quit")
    terminal.wait_for("status 0")

    assert (chats.turn("u3").input, chats.turn("u3").state) == ("typed last week", "stopped")
    assert chats.turn(theirs).state == "running"


def test_leaving_does_not_cut_off_a_turn_that_came_from_another_door(terminal, chats, model):
    release = threading.Event()
    model.script = [Say("Hello."), Hold(release, Say("Theirs."))]
    terminal.run("longwatch", "chat")
    terminal.wait_for("/help lists the commands")
    terminal.enter("hello")
    terminal.wait_for("Hello.")
    theirs = chats.send("c1", "from the web")
    terminal.wait_for("owner: from the web")
    model.wait(2)

    terminal.press("C-d")
    terminal.wait_for(f"Waiting for {theirs}")
    release.set()

    terminal.wait_for("status 0")
    assert chats.turn(theirs).text == "Theirs."


def test_a_one_shot_chat_asks_in_place_and_sends_nothing_that_was_typed_ahead(terminal, model, tmp_path):
    model.script = [Shell("touch outside", escalate=True), Say("As you *wish*.")]

    terminal.run("longwatch", "chat", "go outside")
    terminal.enter("y")
    terminal.wait_for("Allow it? [y/n]")
    terminal.enter("n")

    terminal.wait_for("As you wish.")
    terminal.wait_for("status 0")
    assert not (tmp_path / "outside").exists()
    assert len(model.requests) == 2


BLOCKS = [
    "# Title",
    "some *words*",
    "- one\n- two",
    "```\na\n\nb\n```",
    "| a |\n|---|\n| 1 |",
    "> quoted",
    "Big\n===",
]


@given(st.lists(st.sampled_from(BLOCKS), min_size=1, max_size=6), st.integers(1, 9))
def test_markdown_reads_the_same_however_it_arrives(blocks, size):
    whole, arriving = "\n\n".join(blocks), Arriving()

    parts = [arriving.add(whole[start : start + size]) for start in range(0, len(whole), size)]

    drawn = " ".join(draw(part, 60) for part in [*parts, arriving.finish()])
    assert printable(drawn).split() == printable(draw(whole, 60)).split()
