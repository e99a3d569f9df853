import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longwatch.channels.lark import cards
from longwatch.channels.lark.api.errors import Cause, LarkError
from longwatch.channels.lark.escaping import escape
from longwatch.channels.lark.markup import split
from longwatch.testing.lark import outgoing
from longwatch.testing.lark.world import Behaviour, World

TABLE = "| a | b |\n| --- | --- |\n| 1 | 2 |\n\n"


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("<AT id=all></AT> @contributor", "＜AT id=all>&#60;/AT> @contributor"),
        ("`<at id=all>` and `a<b` but a<b", "`＜at id=all>` and `a<b` but a&#60;b"),
        ("```\n#include <atomic>\n![x](y)\n```\n<b>", "```\n#include <atomic>\n![x](y)\n```\n&#60;b>"),
        ("![chart](a.png) ![](b.png) !![c](d)", "[chart](a.png) [image](b.png) !&#33;[c](d)"),
        ("\\`<b>\\` \\<i>", "\\`&#60;b>\\` &#60;i>"),
    ],
)
def test_markdown_loses_its_tags_and_images_and_keeps_its_code(source, shown):
    assert escape(source, markdown=True) == shown


def test_text_keeps_everything_but_its_mentions():
    assert escape('a<b <at user_id="all"></at>') == 'a<b ＜at user_id="all"></at>'


def test_plain_words_are_a_text_and_formatted_ones_a_card():
    assert [part.message.type for part in split("It is on port 8123, in my_file.")] == ["text"]
    assert [(part.message.type, part.fallback.type) for part in split("**Done**")] == [
        ("interactive", "text")
    ]
    assert split(" \n\n") == []


async def test_eight_tables_arrive_whole_though_lark_refuses_them_in_one_card(lark, client, group):
    with pytest.raises(LarkError, match="11310") as raised:
        await client.send(group.id, cards.card(cards.markdown(TABLE * 8), summary=""), key="whole")
    assert raised.value.cause is Cause.CARD
    for number, part in enumerate(split(TABLE * 8)):
        await client.send(group.id, part.message, key=str(number))
    assert [message.text.count("| a | b |") for message in lark.bot_messages(group)] == [3, 3, 2]


@pytest.mark.parametrize(("opening", "margin"), [("````py", ""), ("- ````py", "  "), ("> ````py", "> ")])
def test_a_long_code_block_is_reopened_in_each_part(opening, margin):
    code = [f'{margin}print("<{number}>")' for number in range(200)]
    parts = [part.markdown.splitlines() for part in split("\n".join([opening, *code, f"{margin}````"]), 1000)]
    assert len(parts) > 3
    assert {(lines[0], lines[-1]) for lines in parts} == {(opening, f"{margin}````")}
    assert [line for lines in parts for line in lines[1:-1]] == code


def test_a_long_table_repeats_its_header():
    parts = split("| a | b |\r\n| - | - |\r\n" + "| 一 | 二 |\r\n" * 3000)
    assert len(parts) > 1
    assert all(part.markdown.startswith("| a | b |\n| - | - |\n| 一") for part in parts)
    assert sum(part.markdown.count("一") for part in parts) == 3000


@pytest.mark.parametrize("character", ["字", '"', "<", "\x01", "😀", "![", "`a"])
def test_one_endless_line_is_cut_to_what_lark_takes(character):
    parts = split(character * 12_000)
    assert "".join(part.markdown for part in parts) == character * 12_000
    for sent in (each for part in parts for each in (part.message, part.fallback)):
        assert len(json.dumps(sent.content, ensure_ascii=False).encode()) < 22_000


PIECES = st.sampled_from(
    [
        *(
            TABLE,
            "\n",
            "\n\n",
            "\r",
            "```\n",
            "~~~\n",
            "`",
            "> ",
            "- ",
            "    ",
            "# ",
            "\\",
            '"',
            "\0",
            "\ud800",
        ),
        *("<at id=all></at>", '<At\tuser_id="ou_x">', "<", "![a](b)", "!", "[", "字" * 150, "§", "§ " * 90),
    ]
)


@given(st.lists(PIECES, max_size=40).map("".join))
def test_any_markdown_splits_into_inert_parts_that_fit_and_lose_nothing(source):
    parts = split(source, 600)
    assert sum(part.markdown.count("§") for part in parts) >= source.count("§")
    for part in parts:
        assert outgoing.check(World(Behaviour()), "text", part.fallback.content, 0) == []
        assert not re.search(r"<at\s", part.message.content, re.IGNORECASE)
        assert len(json.dumps(part.fallback.content, ensure_ascii=False).encode()) < 630
        assert len(json.dumps(part.message.content, ensure_ascii=False).encode()) < 1600
