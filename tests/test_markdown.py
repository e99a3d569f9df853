"""Markdown that would cost far more than its length suggests is shown as plain text, at every door."""

import pytest

from longwatch.channels.lark import markup
from longwatch.cli.commands.chat.markdown import Arriving, draw
from longwatch.markdown import parse
from longwatch.web.pages.prose import markdown

RAGGED_TABLES = ("|a" * 250 + "|\n" + "|-" * 250 + "|\n" + "|b\n" * 250 + "\n") * 13
COSTLY = {
    "ragged tables": RAGGED_TABLES,
    "a wide table": "|a" * 40_000 + "|\n" + "|-" * 40_000 + "|\n",
    "reference links": "[a]: http://example.org/" + "y" * 1900 + "\n\n" + "[a] " * 1000,
    "unclosed links": ("[a](" * 30 + "b" * 1800 + "\n") * 100,
    "nested quotations": (">" * 19 + "a\n\n") * 9000,
    "emphasis": "*a " * 60_000,
}


@pytest.mark.parametrize("text", COSTLY.values(), ids=COSTLY)
def test_the_page_and_the_terminal_show_costly_markdown_whole_as_text(text):
    assert markdown(text).unescape() == f'<div class="typed">{text}</div>'
    assert draw(text, 80) == text.strip()


def test_a_chat_gets_costly_markdown_whole_as_text():
    parts = markup.split(RAGGED_TABLES)

    assert all(part.message == part.fallback for part in parts)
    assert "\n".join(part.markdown for part in parts).split() == RAGGED_TABLES.split()


def test_costly_markdown_that_is_still_arriving_loses_nothing():
    arriving = Arriving()

    shown = [arriving.add(line) for line in RAGGED_TABLES.splitlines(keepends=True)]

    assert "\n".join([*shown, arriving.finish()]).split() == RAGGED_TABLES.split()


def test_a_long_ordinary_answer_is_still_rendered():
    section = "## Step\n\nRun `make`, then read [the log](http://example.org/log).\n\n- 第一\n- **two**\n\n"
    table = "| a | b | c |\n| - | - | - |\n" + "| one | two | three |\n" * 300

    assert parse(section * 100 + table + "\n```\n" + "x = 1\n" * 5000 + "```")
