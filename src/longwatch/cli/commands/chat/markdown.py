"""Markdown that is still arriving, drawn for a terminal."""

import re

from rich.console import Console
from rich.markdown import Heading, Markdown
from rich.theme import Theme

from longwatch.markdown import parse
from longwatch.text import printable

_THEME = Theme({"markdown.code": "cyan", "markdown.item.bullet": "none"})
# Beyond these sizes, drawing would hold up the runner that shares this process.
_LONGEST_LIVE = 4_000
_LONGEST_DRAWN = 100_000
_MOST_CODE = 15_000
_STEPS = 3_000  # rich takes far longer over a cell or a list item than the parser does
_PADDING = re.compile(r" +((?:\x1b\[0m)?)$", re.MULTILINE)


class _Heading(Heading):
    LEVEL_ALIGN = dict.fromkeys(Heading.LEVEL_ALIGN, "left")


class _Markdown(Markdown):
    elements = Markdown.elements | {"heading_open": _Heading}


class Arriving:
    """Splits streamed Markdown into blocks, so that only the last, unfinished one is redrawn."""

    def __init__(self) -> None:
        self.open = ""
        self._plain = False  # it costs too much to split

    def add(self, words: str) -> str:
        """Take more words, and give the blocks that they finish."""
        self.open += printable(words)
        if "\n" not in words or self._plain or len(self.open) > _LONGEST_DRAWN:
            return ""
        lines = self.open.split("\n")
        # Half a line may yet turn out to be something else.
        whole = parse("\n".join(lines[:-1]), inline=False, steps=_STEPS)
        self._plain = whole is None
        last = max((token.map[0] for token in whole or () if token.level == 0 and token.map), default=0)
        self.open = "\n".join(lines[last:])
        return "\n".join(lines[:last])

    def finish(self) -> str:
        rest, self.open, self._plain = self.open, "", False
        return rest

    def preview(self, width: int, height: int) -> str:
        shown = draw(self.open, width) if len(self.open) <= _LONGEST_LIVE else self.open[-width * height :]
        return "\n".join(shown.expandtabs().split("\n")[-height:])


def draw(source: str, width: int) -> str:
    """Render Markdown as text with colour codes."""
    # rich's own parser drops whatever looks like HTML, such as the <T> of a generic type.
    if len(source) > _LONGEST_DRAWN or not (tokens := parse(source, steps=_STEPS)):
        return source.strip()
    if sum(len(token.content) for token in tokens if token.type == "fence") > _MOST_CODE:
        return source.strip()
    markdown = _Markdown("", code_theme="ansi_dark", hyperlinks=False)
    markdown.parsed = tokens
    console = Console(width=width, force_terminal=True, color_system="standard", theme=_THEME)
    with console.capture() as captured:
        console.print(markdown)
    return _PADDING.sub(r"\1", captured.get()).strip("\n")
