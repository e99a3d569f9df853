"""Reading a list of todos as people save it: a Markdown checklist, or JSON Lines."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import msgspec
from msgspec import Struct

from longwatch.core.base.model import DEFAULT_PRIORITY
from longwatch.core.goals.todos import TODO_LIMIT
from longwatch.errors import Code, Invalid
from longwatch.text import TEXT_LIMIT, one_line
from longwatch.texts import Phrase

FILE_LIMIT = 100 * 2**20
_BULLET = r"(?:[-*+•–—]|\d++[.)、])"
_TASK = re.compile(rf"(?:{_BULLET}\s*+)?(?:[\[【]\s*+([xX✓✔√-]?)\s*+[\]】](?![(\[])|([☐☑☒]))\s*+(.*)")
_PLAIN = re.compile(rf"{_BULLET}\s++(?![-*\s]*+$)(.*)")
_STRAY_BOX = re.compile(r"(?<!`)[-*+] \[[ xX]\] ")
_FENCE = re.compile(r"(```|~~~)[^`]*+$")
_STATES = {"": "open", "☐": "open", "-": "dropped"}  # any other mark is a tick


class Draft(Struct, gc=False):
    line: int
    title: str
    name: str | None = None  # what other lines of the file call it
    checks: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    priority: int = DEFAULT_PRIORITY
    state: str = "open"


class _Record(Struct, forbid_unknown_fields=True):
    title: str
    id: str | int | None = None
    check: str | tuple[str, ...] = ()
    checks: str | tuple[str, ...] = ()
    after: str | int | tuple[str | int, ...] = ()
    priority: int = DEFAULT_PRIORITY
    done: bool = False


class _Line(Struct, gc=False):
    number: int
    indent: int
    text: str  # with no space around it
    code: bool  # in a fenced block


class _Item(Struct, gc=False):
    """A list item that later lines may still belong to."""

    line: _Line
    draft: Draft
    more: list[_Line] = []
    children: list[str] = []
    size: int = 0


def read_todos(data: bytes) -> list[Draft]:
    if len(data) > FILE_LIMIT:
        raise Invalid(Code.TOO_LARGE, "the file is over the limit of 100 MB; split it")
    if b"\0" in data:
        raise Invalid(Code.BAD_TEXT, "the file holds NUL bytes, as UTF-16 does; save it as UTF-8")
    try:
        drafts = list(islice(_drafts(data), TODO_LIMIT + 1))
    except UnicodeDecodeError:
        raise Invalid(Code.BAD_TEXT, "the file is not UTF-8 text; save it as UTF-8") from None
    if len(drafts) > TODO_LIMIT:
        raise Invalid(Code.TOO_MANY, "the file holds over {:,} todos; split it between goals", TODO_LIMIT)
    if not drafts:
        where = Phrase(" outside code blocks") if b"```" in data else ""
        example = '`- [ ] title` or {"title": "…"}'
        raise Invalid(Code.NO_TODOS, "the file holds no todo{}; write one a line, as {}", where, example)
    return drafts


def at_line(number: int, problem: str) -> Invalid:
    return Invalid(Code.BAD_LINE, "line {}: {}; nothing was imported", number, problem)


def _drafts(data: bytes) -> Iterator[Draft]:
    """Parse a file as the kind that its first box or object shows, or else as a plain list."""
    for line in islice(_shown(data), TODO_LIMIT + 1):
        if not line.code and _TASK.match(line.text):
            return _checklist(_shown(data), boxes=True)
        if not line.code and line.text.startswith(("{", "[{")):
            return _json_lines(_shown(data))
    return _checklist(_shown(data), boxes=False)


def _json_lines(lines: Iterable[_Line]) -> Iterator[Draft]:
    begun = False
    for line in lines:
        if not (begun or line.text.startswith(("{", "[")) or '"title"' in line.text):
            continue  # a title on top
        begun = True
        try:
            given = msgspec.json.decode(line.text, type=dict[str, Any])
            fields = {key.strip().lower(): value for key, value in given.items() if value not in (None, "")}
            record = msgspec.convert(fields, _Record, strict=False)
        except (msgspec.DecodeError, RecursionError) as error:
            problem = Phrase('{}; write one object a line, like {{"title": "…"}}', one_line(str(error)))
            raise at_line(line.number, problem) from None
        name = None if record.id is None else str(record.id)
        checks, state = _several(record.check) + _several(record.checks), "done" if record.done else "open"
        yield Draft(line.number, record.title, name, checks, _several(record.after), record.priority, state)


def _several(given: str | int | tuple[str | int, ...]) -> tuple[str, ...]:
    return tuple(map(str, given if isinstance(given, tuple) else [given]))


def _checklist(lines: Iterable[_Line], boxes: bool) -> Iterator[Draft]:
    """Parse a checklist. An item waits for those nested in it; other indented lines are its text.

    A draft is given out as its item begins, and is whole once the file has been read.
    """
    items: list[_Item] = []
    label: _Line | None = None  # an item with no box, which is fine as a heading over boxes
    for line in lines:
        if label and line.indent <= label.indent:
            break
        match = None if line.code else (_TASK if boxes else _PLAIN).match(line.text)
        if match and not match.groups()[-1]:
            continue  # an empty box, as editors leave at the end of a list
        while items and items[-1].line.indent >= line.indent:
            _close(items.pop())
        if match:
            *marks, title = match.groups("")
            draft, label = Draft(line.number, title, state=_STATES.get("".join(marks), "done")), None
            if items and draft.state == "open":
                draft.name = f"line {line.number}"
                items[-1].children.append(draft.name)
            items.append(_Item(line, draft))
            yield draft
        elif items:
            items[-1].more.append(line)
            items[-1].size += len(line.text) + 1
            if items[-1].size > TEXT_LIMIT:
                raise at_line(items[-1].line.number, Phrase("the todo is over the limit of 1 MB; shorten it"))
        elif not line.code and _PLAIN.match(line.text):
            label = line
        elif not line.code and _STRAY_BOX.search(line.text):
            raise at_line(
                line.number, Phrase("something stands before this item; start the line with `- [ ]`")
            )
    if label:
        problem = Phrase("this list item has no [ ] box, though others do; add one, or remove the line")
        raise at_line(label.number, problem)
    for item in items:
        _close(item)


def _close(item: _Item) -> None:
    item.draft.after = tuple(item.children)
    if item.more:
        margin = min(line.indent for line in item.more)
        more = (" " * (line.indent - margin) + line.text for line in item.more)
        item.draft.title = "\n".join([item.draft.title, *more])


def _shown(data: bytes) -> Iterator[_Line]:
    """The lines that a reader sees: none that is blank, a comment or front matter."""
    closer, opened_at = None, 0  # what ends the code block or comment that is open
    front_matter = re.match(rb"(?:\xef\xbb\xbf)?---\s*+[\w-]++:", data)
    for number, raw in enumerate(io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig"), 1):
        if not (text := raw.strip()):
            continue
        if closer in ("-->", "---"):
            closer = None if text == closer or (closer == "-->" and "-->" in text) else closer
        elif closer is None and text.startswith("<!--"):
            closer, opened_at = None if "-->" in text else "-->", number
        elif number == 1 and front_matter:
            closer, opened_at = "---", number
        else:
            code = closer is not None
            if (fence := _FENCE.match(text)) and closer in (None, fence[1]):
                closer, opened_at, code = None if closer else fence[1], number, True
            yield _Line(number, len(raw[: raw.index(text[0])].expandtabs(4)), text, code)
    if closer:
        raise at_line(opened_at, Phrase("what begins here is never closed; end it with {}", closer))
