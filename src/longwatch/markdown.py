"""Parsing an agent's Markdown at a bounded cost.

A few kilobytes of ragged tables or repeated reference links stand for millions of cells or bytes, so the
length of a text says little. The parser counts its work instead, and the same text always fares the same.
"""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

STEPS = 24_000  # at most about a tenth of a second
_ADDRESS_BYTES = 500_000  # of all links together
_LONG = 2000  # characters
_ADDRESS = re.compile(r"\]\([^\s)]*|<[^\s<>]*")
_INTERRUPTED = ["paragraph", "reference", "blockquote", "list"]  # each asks at every line if it has ended


class _TooCostly(Exception):
    pass


def parse(text: str, *, inline: bool = True, steps: int = STEPS) -> list[Token] | None:
    """Give the tokens, or None if the text should be shown as it is. HTML stays text."""
    left = steps - _uncounted(text)
    try:
        tokens = (PARSER if inline else _BLOCKS).parse(text, {"left": left}) if left > 0 else None
    except _TooCostly:
        return None
    links = (child.attrs.values() for token in tokens or () for child in token.children or ())
    return tokens if sum(len(str(value)) for link in links for value in link) <= _ADDRESS_BYTES else None


def _uncounted(text: str) -> int:
    """Estimate the work that one rule does in one go: finding the lines, a table's header, an address."""
    lines = text.split("\n")
    long = [line for line in lines if len(line) > _LONG]
    words = sum(
        len(word.encode(errors="replace")) for line in long for word in line.split() if len(word) > _LONG
    )
    return len(text) // 100 + len(lines) // 4 + 3 * sum(line.count("|") for line in long) + words // 10


def _count_block(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    _spend(state, 2 + (len(state.tokens) - state.env.get("tokens", 0)) // 2)
    state.env["tokens"] = len(state.tokens)
    return False


def _count_inline(state: StateInline, silent: bool) -> bool:
    address = _ADDRESS.match(state.src, state.pos)  # one that is never closed is read again from each bracket
    _spend(state, 2 + (len(address[0]) // 20 if address else 0))
    return False


def _spend(state: StateBlock | StateInline, steps: int) -> None:
    state.env["left"] -= steps
    if state.env["left"] < 0:
        raise _TooCostly


def _counting_parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    parser.block.ruler.before("table", "count", _count_block, {"alt": _INTERRUPTED})
    parser.inline.ruler.before("text", "count", _count_inline)
    return parser


PARSER = _counting_parser()
_BLOCKS = _counting_parser().disable("inline")
