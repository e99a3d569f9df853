"""Text on its way from GitHub to an agent, and from an agent to GitHub."""

import re
import textwrap
from collections.abc import Callable

from longwatch.core.goals.brief_parts import quoted
from longwatch.core.goals.report.markdown import code
from longwatch.text import clip, fence_for, printable, storable

_OURS = "<!-- longwatch:"
_TITLE = r"""(?:"[^"\n]*"|'[^'\n]*'|\([^()\n]*\))"""
_ATTRIBUTE = r"""\s++[\w:.-]++(?:\s*+=\s*+(?:"[^"]*+"|'[^']*+'|[^\s"'<>]++))?+"""
# Each group is what stays of a match. Code comes first, since GitHub shows what is in it.
_UNSEEN = re.compile(
    "|".join(
        [
            r"(?P<code>^ {0,3}(?P<fence>`{3,}|~{3,})[^`\n]*\n.*?^ {0,3}(?P=fence)[`~]* *$"
            r"|(?<![`\\])(?P<ticks>`+)[^`\n]+(?P=ticks)(?!`))",
            r"<!--.*?(?:-->|\Z)",
            r"^ {0,3}\[[^\]\n]*\]: *(?:#|<>)[^\n]*",  # a comment in Markdown
            rf"(?P<definition>^ {{0,3}}\[[^\]\n]*\]: *\S++)\s++{_TITLE} *$",
            r"(?P<image>!\[)(?:[^\[\]]|\[[^\[\]]*+\])++(?=\][(\[])",  # its description
            rf"(?P<link>\]\([^\s()]*+)\s++{_TITLE}\s*+(?=\))",
            rf"(?P<tag><[A-Za-z][\w-]*+)(?:{_ATTRIBUTE})++\s*+/?(?=>)",
        ]
    ),
    re.MULTILINE | re.DOTALL,
)
_ADDRESS = re.compile(r""" (?:src|href)="https?://[^\s"]*\"""")
_INVISIBLE = re.compile("[\u200b\u2060-\u2064\ufeff\U000e0000-\U000e007f]")
_WIDTH = 100


def marker(key: str) -> str:
    """What a text of ours starts with, by which it is found again. GitHub does not show it."""
    return f"{_OURS}{key} -->"


def is_marked(body: str) -> bool:
    """Whether any longwatch wrote it, so that no two can answer each other for ever."""
    return body.startswith(_OURS)


def plain(text: str) -> str:
    return _INVISIBLE.sub("", printable(storable(text.replace("\r\n", "\n"))))


def as_seen(markdown: str) -> str:
    """Without what GitHub hides from the person who labels or reads it."""

    def shown(found: re.Match[str]) -> str:
        addresses = _ADDRESS.findall(found[0]) if found["tag"] else []
        return "".join([found[found.lastgroup] if found.lastgroup else "", *addresses])

    return _UNSEEN.sub(shown, plain(markdown)).strip()


def for_agent(markdown: str, size: int) -> str:
    return quoted(clip(as_seen(markdown), size))


class Writer:
    """Sets others' words as code, in which nothing mentions, links, closes an issue or passes for ours."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = redact

    def span(self, text: str, width: int = 300) -> str:
        return code(self._safe(text), width)

    def block(self, text: str, size: int) -> str:
        lines = clip(self._safe(text).strip(), size).splitlines()
        wrapped = (textwrap.fill(line, _WIDTH, break_on_hyphens=False) for line in lines)
        inside = "\n".join(wrapped)
        fence = fence_for(inside)
        return f"{fence}text\n{inside}\n{fence}"

    def _safe(self, text: str) -> str:
        return self._redact(plain(text)).replace("<!--", "<!\u2011-")
