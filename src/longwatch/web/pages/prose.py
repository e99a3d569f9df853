"""An agent's Markdown as HTML that runs nothing and fetches nothing."""

from collections.abc import Iterator
from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

_LONGEST = 200_000  # characters; parsing more would hold up the service
_LONGEST_KEPT = 20_000
_parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])


def markdown(text: str) -> Markup:
    if len(text) > _LONGEST:
        return Markup('<div class="typed">{}</div>').format(text)
    return _kept(text) if len(text) <= _LONGEST_KEPT else _render(text)


def _render(text: str) -> Markup:
    tokens = _parser.parse(text)
    for token in tokens:
        if alignment := token.attrs.pop("style", None):  # the content policy allows no inline style
            token.attrs["class"] = str(alignment).removeprefix("text-align:")
        if token.children:
            token.children = list(_inert(token.children))
    return Markup(_parser.renderer.render(tokens, _parser.options, {}))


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
