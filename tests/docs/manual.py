"""The manual's pages, and the examples in them."""

import re
import shlex
from functools import cache

from markdown_it import MarkdownIt

from tests.support.scratch import CHECKOUT

PAGES = [
    str(path.relative_to(CHECKOUT))
    for path in sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")])
]


@cache
def tokens(page):
    blocks = MarkdownIt().enable("table").parse((CHECKOUT / page).read_text(encoding="utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def blocks(page, language):
    return [token.content for token in tokens(page) if token.type == "fence" and token.info == language]


def spans(page):
    return [token.content for token in tokens(page) if token.type == "code_inline"]


def links(page):
    return [token.attrs[key] for token in tokens(page) for key in ("href", "src") if key in token.attrs]


def anchors(page):
    """As GitHub makes them from headings."""
    found = tokens(page)
    titles = (found[at + 1].content for at, token in enumerate(found) if token.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def commands(script):
    """The arguments of each `longwatch` that a shell would run."""
    for line in script.replace("\\\n", "").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words = list(lexer) if "longwatch" in line else []
        for at, word in enumerate(words):
            if word in ("longwatch", "scripts/longwatch") and (at == 0 or words[at - 1] in _BEFORE):
                rest = words[at + 1 :]
                yield rest[: next((n for n, each in enumerate(rest) if each in _AFTER), None)]


_BEFORE = ("|", "&&", ";", "(", "--", "exec")
_AFTER = ("|", "&&", ";", ")", "&", "<", "<<", ">")
