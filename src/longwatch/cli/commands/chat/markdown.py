"""Markdown that is still arriving, drawn for a terminal."""

import re

from markdown_it import MarkdownIt
from rich.console import Console
from rich.markdown import Heading, Markdown
from rich.theme import Theme

from longwatch.text import printable

# rich's own parser drops whatever looks like HTML, such as the <T> of a generic type.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
_THEME = Theme({"markdown.code": "cyan", "markdown.item.bullet": "none"})
# Beyond these sizes, drawing would hold up the runner that shares this process.
_LONGEST_LIVE = 4_000
_LONGEST_DRAWN = 100_000
_PADDING = re.compile(r" +((?:\x1b\[0m)?)$", re.MULTILINE)


class _Heading(Heading):
    LEVEL_ALIGN = dict.fromkeys(Heading.LEVEL_ALIGN, "left")


class _Markdown(Markdown):
    elements = Markdown.elements | {"heading_open": _Heading}


class Arriving:
    """Splits streamed Markdown into blocks, so that only the last, unfinished one is redrawn."""

    def __init__(self) -> None:
        self.open = ""

    def add(self, words: str) -> str:
        """Take more words, and give the blocks that they finish."""
        self.open += printable(words)
        if "\n" not in words or len(self.open) > _LONGEST_DRAWN:
            return ""
        lines = self.open.split("\n")
        whole = _PARSER.parse("\n".join(lines[:-1]))  # half a line may yet turn out to be something else
        last = max((token.map[0] for token in whole if token.level == 0 and token.map), default=0)
        self.open = "\n".join(lines[last:])
        return "\n".join(lines[:last])

    def finish(self) -> str:
        rest, self.open = self.open, ""
        return rest

    def preview(self, width: int, height: int) -> str:
        shown = draw(self.open, width) if len(self.open) <= _LONGEST_LIVE else self.open[-width * height :]
        return "\n".join(shown.expandtabs().split("\n")[-height:])


def draw(source: str, width: int) -> str:
    """Render Markdown as text with colour codes."""
    if not source.strip() or len(source) > _LONGEST_DRAWN:
        return source.strip()
    markdown = _Markdown("", code_theme="ansi_dark", hyperlinks=False)
    markdown.parsed = _PARSER.parse(source)
    console = Console(width=width, force_terminal=True, color_system="standard", theme=_THEME)
    with console.capture() as captured:
        console.print(markdown)
    return _PADDING.sub(r"\1", captured.get()).strip("\n")
