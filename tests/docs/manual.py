"""The manual's pages, and the examples in them."""

import re
import shlex
from functools import cache

import click
from markdown_it import MarkdownIt

from longwatch.cli.root import longwatch
from longwatch.cli.session import Session
from tests.support.scratch import CHECKOUT

ROOT = click.Context(longwatch, info_name="longwatch", obj=Session(), **longwatch.context_settings)
PAGES = [
    str(path.relative_to(CHECKOUT))
    for path in sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")])
]


@cache
def tokens(page):
    blocks = MarkdownIt().enable("table").parse((CHECKOUT / page).read_text(encoding="utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def spans(page):
    return [token.content for token in tokens(page) if token.type == "code_inline"]


def links(page):
    return [token.attrs[key] for token in tokens(page) for key in ("href", "src") if key in token.attrs]


def anchors(page):
    """As GitHub makes them from headings."""
    found = tokens(page)
    titles = (found[at + 1].content for at, token in enumerate(found) if token.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def below(context, name):
    command = context.command.get_command(context, name)
    assert command, f"`{context.command_path}` has no command {name!r}"
    return click.Context(command, context, name, **command.context_settings)


def resolve(words):
    """The command that these words name, and the rest of them. A word in capitals stands for any."""
    context = ROOT
    while isinstance(context.command, click.Group) and words and words[0][0].islower():
        context, words = below(context, words[0]), words[1:]
    return context, words


def parse(line):
    """The options of a `longwatch` command, read as it would read them."""
    context, rest = resolve(shlex.split(line, comments=True)[1:])
    return context.command.make_context(context.info_name, rest, context.parent).params
