"""An agent's Markdown as HTML that runs nothing and fetches nothing."""

from collections.abc import Iterator
from functools import lru_cache

from markdown_it.token import Token
from markupsafe import Markup

from longwatch.markdown import PARSER, parse

_LONGEST_KEPT = 20_000


def markdown(text: str) -> Markup:
    return _kept(text) if len(text) <= _LONGEST_KEPT else _render(text)


def _render(text: str) -> Markup:
    if (tokens := parse(text)) is None:
        return Markup('<div class="typed">{}</div>').format(text)
    for token in tokens:
        if alignment := token.attrs.pop("style", None):  # the content policy allows no inline style
            token.attrs["class"] = str(alignment).removeprefix("text-align:")
        if token.children:
            token.children = list(_inert(token.children))
    return Markup(PARSER.renderer.render(tokens, PARSER.options, {}))


# A live page asks for the same finished answers with every new word of the last one.
_kept = lru_cache(maxsize=64)(_render)


def _inert(tokens: list[Token]) -> Iterator[Token]:
    for token in tokens:
        if token.type == "image":
            source = str(token.attrs["src"])
            yield _link(source)
            yield Token("text", "", 0, content=token.content or source[:200])
            yield Token("link_close", "a", -1)
        else:
            yield _link(str(token.attrs["href"])) if token.type == "link_open" else token


def _link(address: str) -> Token:
    """Open a link, with no target if it is a file path, which would be an address of this service."""
    if not address.lower().startswith(("https://", "http://", "mailto:")):
        return Token("link_open", "a", 1, attrs={"title": address[:200]})
    return Token(
        "link_open", "a", 1, attrs={"href": address, "rel": "noopener noreferrer", "target": "_blank"}
    )
