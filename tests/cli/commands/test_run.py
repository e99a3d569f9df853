"""`longwatch run` in a real terminal, on real Codex."""

import shlex
import subprocess

import pytest

from longwatch.testing.model import Call
from tests.support.goals import CHECK, fixing, steps
from tests.support.waiting import wait_until

QUESTION = Call("ask_owner", question="Which 数据库 should it use?", options=["SQLite", "PostgreSQL"])


class Terminal:
    def __init__(self, folder):
        self._folder = folder

    def tmux(self, *words):
        return subprocess.check_output(["tmux", "-u", "-S", "tmux", *words], cwd=self._folder, text=True)

    def start(self, *words):
        line = f"{shlex.join(['longwatch', *map(str, words)])}; echo EXITED $?; exec cat"
        self.tmux("new-session", "-d", "-x", "100", "-y", "40", "sh", "-c", line)

    def screen(self):
        return self.tmux("capture-pane", "-p", "-J")

    def wait_for(self, text):
        wait_until(lambda: text in (screen := self.screen()) or "EXITED" in screen, repr(text))
        assert text in self.screen()
        return self.screen()


@pytest.fixture
def terminal(tmp_path, shop, model):
    """A run that has come to its agent's question."""
    model.script = lambda request: (fixing() if "answered" in request.prompt else steps(QUESTION))(request)
    opened = Terminal(tmp_path)
    opened.start("run", "fix the app", "--check", CHECK, "--dir", shop)
    try:
        opened.wait_for("Your answer:")
        yield opened
    finally:
        opened.tmux("kill-server")


def test_a_question_is_asked_and_answered_in_place(terminal, model):
    assert "2. PostgreSQL" in terminal.screen()

    terminal.tmux("send-keys", "2", "Enter")

    screen = terminal.wait_for("EXITED 0")
    assert "answered: PostgreSQL" in model.requests[-1].prompt
    assert screen.index("check FAILED") < screen.index("check passed") < screen.index("done and verified")
    assert "todos ·" not in screen, "the live line was left behind"


def test_ctrl_c_at_the_question_pauses_the_goal_and_keeps_the_question(terminal, cli):
    terminal.tmux("send-keys", "half an answer", "C-c")

    assert "run --goal g1" in terminal.wait_for("EXITED 130")
    assert (cli.json("goal", "show", "g1")["state"], cli.json("gate", "list")["total"]) == ("paused", 1)


def test_an_answer_from_elsewhere_takes_the_prompt_away(terminal, cli):
    cli("gate", "answer", "q1", "SQLite")

    assert "done and verified" in terminal.wait_for("EXITED 0")
