"""An agent's Markdown as messages that Lark accepts."""

import re
from collections.abc import Iterator
from itertools import pairwise

import msgspec
from markdown_it.token import Token
from msgspec import Struct

from longwatch.channels.lark import cards
from longwatch.channels.lark.api.messages import Outgoing
from longwatch.channels.lark.escaping import escape, parse_blocks
from longwatch.text import storable

PART_BYTES = 20_000  # Lark takes 30 KB for a card, counted after it has expanded the styling
PART_TABLES = 3  # the documentation allows four, but four have been refused
_MARKUP = re.compile(r"[`*|~]|\]\(|(?<!\w)_|^ *(?:[#>]|[-+] |\d+[.)] |---|===)", re.MULTILINE)


class Part(Struct, frozen=True):
    markdown: str  # this part of the source, not yet escaped
    message: Outgoing  # a card, or text if there is nothing to render
    fallback: Outgoing  # text, for when Lark refuses the card


class _Block(Struct, frozen=True):
    """A block of Markdown. If `body` has to be cut, `head` and `tail` go around every piece."""

    body: list[str]
    head: str = ""
    tail: str = ""
    tables: int = 0


def text(words: str) -> Outgoing:
    """Make a short message with no formatting."""
    return Outgoing.of("text", {"text": escape(words)})


def split(markdown: str, size: int = PART_BYTES) -> list[Part]:
    """Cut text into ordered parts, or none if it is blank. The same text gives the same parts.

    Cuts fall between blocks where they can. A code block or table that is cut is reopened in the next part.
    Markdown that costs too much to parse goes as plain text.
    """
    sources: list[list[str]] = [[]]
    used = tables = 0
    lines, tokens = parse_blocks(storable(markdown))
    for block in [_Block(lines)] if tokens is None else _blocks(lines, tokens, size):
        for piece in _pieces(block, size):
            cost = _cost(piece)
            if used + cost > size or tables + block.tables > PART_TABLES:
                sources.append([])
                used = tables = 0
            sources[-1].append(piece)
            used += cost
            tables += block.tables
    return [
        _part(source.strip("\n"), tokens is not None) for source in map("".join, sources) if source.strip()
    ]


def _part(source: str, drawn: bool) -> Part:
    plain = text(source)
    rich = cards.card(cards.markdown(source), summary=source) if drawn and _MARKUP.search(source) else plain
    return Part(source, rich, plain)


def _cost(source: str) -> int:
    """Give the most bytes that this adds to a request, in which it is escaped and then JSON inside JSON."""
    encoded = msgspec.json.encode(msgspec.json.encode(source).decode())
    return len(encoded) - len(r'"\"\""') + 4 * (source.count("<") + source.count("!"))


def _blocks(lines: list[str], tokens: list[Token], size: int) -> Iterator[_Block]:
    framed = {token.map[0]: token for token in tokens if token.map and token.type in ("fence", "table_open")}
    cuts = {0, len(lines), *(token.map[0] for token in tokens if token.map and token.level == 0)}
    cuts.update(row for token in framed.values() for row in token.map or ())
    for start, end in pairwise(sorted(cuts)):
        rows = lines[start:end]
        block = _framed(framed[start], rows) if start in framed and rows else _Block(rows)
        # A frame that fills most of a part can't be repeated.
        yield block if _cost(block.head + block.tail) < size // 2 else _Block(rows, tables=block.tables)


def _framed(token: Token, rows: list[str]) -> _Block:
    if token.type == "table_open":
        return _Block(rows[2:], head="".join(rows[:2]), tables=1)
    margin = re.sub(r"[^>\s]", " ", rows[0].partition(token.markup)[0])  # inside a list or a quotation
    closed = len(rows) > 1 and len(rows) - 2 == token.content.count("\n") and token.markup in rows[-1]
    return _Block(rows[1:-1] if closed else rows[1:], rows[0], f"{margin}{token.markup}\n")


def _pieces(block: _Block, size: int) -> Iterator[str]:
    room = size - _cost(f"{block.head}\n{block.tail}")
    taken: list[str] = []
    used = 0
    for line in block.body:
        # No character costs more than 7, so each of a long line's fragments fits.
        for fragment in [line] if _cost(line) <= room else re.findall(r"\S{1,20}\s?|\s", line):
            cost = _cost(fragment)
            if used + cost > room:
                yield _piece(block, taken)
                taken, used = [], 0
            taken.append(fragment)
            used += cost
    yield _piece(block, taken)


def _piece(block: _Block, taken: list[str]) -> str:
    piece = block.head + "".join(taken)
    return piece.removesuffix("\n") + "\n" + block.tail
