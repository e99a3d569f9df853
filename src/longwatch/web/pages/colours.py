"""Syntax colours for the lines of a patch. What would take too long to colour stays plain."""

import time
from collections.abc import Collection
from functools import cache
from pathlib import PurePosixPath

from markupsafe import Markup, escape
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, String, _TokenType, is_token_subtype

from longwatch.text import visible

# A file is read from its start, since only that tells whether a line is inside a string or a comment.
MOST_BYTES = 64_000
_WIDEST = 1000  # of a line. Nothing can interrupt one match of a lexer, whose cost may grow steeply with that
_SECONDS = 0.05  # for each side
# Lexers that were tried on costly input. Pygments has hundreds more.
_LANGUAGES = {
    "python": "py pyi",
    "javascript": "js mjs cjs",
    "typescript": "ts mts cts",
    "jsx": "jsx",
    "tsx": "tsx",
    "rust": "rs",
    "go": "go",
    "c": "c h",
    "cpp": "cc cpp cxx hh hpp",
    "csharp": "cs",
    "java": "java",
    "kotlin": "kt kts",
    "swift": "swift",
    "ruby": "rb gemfile rakefile",
    "php": "php",
    "lua": "lua",
    "bash": "sh bash zsh",
    "sql": "sql",
    "html": "html htm vue",
    "xml": "xml svg",
    "css": "css",
    "scss": "scss",
    "json": "json",
    "yaml": "yaml yml",
    "toml": "toml",
    "ini": "ini cfg",
    "markdown": "md",
    "make": "mk makefile",
    "cmake": "cmake",
    "docker": "dockerfile",
}
_BY_ENDING = {ending: name for name, endings in _LANGUAGES.items() for ending in endings.split()}
_CLASSES = (
    (Comment.Preproc, "k"),
    (Comment, "c"),
    (Keyword, "k"),
    (String, "s"),
    (Number, "n"),
    (Name.Function, "f"),
    (Name.Class, "f"),
    (Name.Tag, "f"),
    (Name.Decorator, "f"),
    (Generic.Heading, "f"),
    (Generic.Subheading, "f"),
)
Coloured = dict[int, tuple[str, Markup]]  # by a line's number, its text and that as HTML


def language_of(path: str) -> str | None:
    return _BY_ENDING.get(PurePosixPath(path).name.rpartition(".")[2].lower())


def colour(language: str, lines: list[str], wanted: Collection[int]) -> Coloured:
    """The `wanted` lines, as far as time allows. The first is line 1."""
    lines = lines[: max(wanted)]
    lines = lines[: next((at for at, line in enumerate(lines) if len(line) > _WIDEST), None)]
    tokens = _lexer(language).get_tokens_unprocessed("\n".join(lines) + "\n")
    deadline, number = time.thread_time() + _SECONDS, 1
    coloured: Coloured = {}
    text, html = "", ""
    for _, kind, value in tokens:
        for at, piece in enumerate(value.split("\n")):
            if at:
                if number in wanted:
                    coloured[number] = text, Markup(html)
                number, text, html = number + 1, "", ""
            if piece and number in wanted:
                safe, name = str(escape(visible(piece))), _class_of(kind)
                text, html = text + piece, html + (f'<i class="{name}">{safe}</i>' if name else safe)
        if time.thread_time() > deadline:
            break
    return coloured


@cache
def _lexer(language: str) -> Lexer:
    return get_lexer_by_name(language, handlecodeblocks=False)  # Markdown could name any lexer


@cache
def _class_of(kind: _TokenType) -> str | None:
    return next((name for parent, name in _CLASSES if is_token_subtype(kind, parent)), None)
