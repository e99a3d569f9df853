"""A slash command reads the same at every door."""

import pytest

from longwatch.core.base.slash import Command, parse_command


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("  /STOP\u3000", Command("stop", "")),
        ("/steer  go left\nthen right ", Command("steer", "go left\nthen right")),
        ("/steer改成红色", Command("steer", "改成红色")),
        ("/attach ./a b.png", Command("attach", "./a b.png")),
        ("/stop the deploy", None),
        ("/answer.md is empty", None),
        ("/resume/2026 is a folder", None),
        ("/steer2", None),
        ("please /stop", None),
    ],
)
def test_only_a_whole_text_is_a_command(text, command):
    assert parse_command(text) == command


def test_a_door_knows_only_its_own_commands_and_may_let_words_pass():
    assert parse_command("/confirm", ["stop"]) is None
    assert parse_command("/stop now", ["stop"], lenient=True) == Command("stop", "now")
