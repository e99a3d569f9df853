"""Reading a list of todos as people save it: a Markdown checklist, or JSON Lines."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from longwatch.core.todos import DEFAULT_PRIORITY
from longwatch.errors import Invalid
from longwatch.text import one_line

FILE_LIMIT = 100 * 2**20
_BULLET = r"(?:[-*+•–—]|\d+[.)、])"
_TASK = re.compile(rf"(\s*)(?:{_BULLET}\s*)?(?:\[\s*([xX✓✔-]?)\s*\](?![(\[])|([☐☑☒]))\s*(.*)")
_PLAIN = re.compile(rf"(\s*){_BULLET}\s+(?![-*\s]*$)(.*)")
_FENCE = re.compile(r"\s*(```|~~~)[^`]*$")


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


def read_todos(data: bytes) -> list[Draft]:
    if len(data) > FILE_LIMIT:
        raise Invalid("too_large", "the file is over the limit of 100 MB; split it")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Invalid("bad_text", "the file is not UTF-8 text; save it as UTF-8") from None
    if "\0" in text:
        raise Invalid("bad_text", "the file holds NUL bytes, as UTF-16 does; save it as UTF-8")
    lines = re.split(r"\r\n|\r|\n", text)
    first = next(
        (line for line in lines if line.lstrip().startswith("{") or _TASK.match(line) or _FENCE.match(line)),
        "",
    )
    drafts = list(_json_lines(lines)) if first.lstrip().startswith("{") else _checklist(lines)
    if not drafts:
        raise Invalid(
            "no_todos", 'the file holds no todo; write one a line, as `- [ ] title` or {"title": "…"}'
        )
    return drafts


def at_line(number: int, problem: str) -> Invalid:
    return Invalid("bad_line", f"line {number}: {problem}; nothing was imported")


def _json_lines(lines: Sequence[str]) -> Iterator[Draft]:
    begun = False
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or (not begun and not line.startswith(("{", "[")) and '"title"' not in line):
            continue  # a blank row, or a title on top
        begun = True
        try:
            given = msgspec.json.decode(line, type=dict[str, Any])
            fields = {key.strip().lower(): value for key, value in given.items() if value not in (None, "")}
            record = msgspec.convert(fields, _Record, strict=False)
        except (msgspec.DecodeError, RecursionError) as error:
            raise at_line(
                number, f'{one_line(str(error))}; write one object a line, like {{"title": "…"}}'
            ) from None
        name = None if record.id is None else str(record.id)
        checks, state = _several(record.check) + _several(record.checks), "done" if record.done else "open"
        yield Draft(number, record.title, name, checks, _several(record.after), record.priority, state)


def _several(given: str | int | tuple[str | int, ...]) -> tuple[str, ...]:
    return tuple(map(str, given if isinstance(given, tuple) else [given]))


def _checklist(lines: Sequence[str]) -> list[Draft]:
    """An item waits for those nested under it. Other indented lines are more of its text."""
    shown = list(_shown(lines))
    boxes = any(_TASK.match(line) for _, line, code in shown if not code)
    drafts: list[Draft] = []
    open_items: list[tuple[int, Draft, list[str], list[str]]] = []  # indent, item, its lines, its children

    def close_from(indent: int) -> None:
        while open_items and open_items[-1][0] >= indent:
            _, item, text, children = open_items.pop()
            item.title, item.after = "\n".join(text), tuple(children)

    for number, line, code in shown:
        indent = len(line.expandtabs(4)) - len(line.expandtabs(4).lstrip())
        match = None if code else (_TASK if boxes else _PLAIN).match(line)
        if match and not match.groups()[-1].strip():
            continue  # an empty box, as editors leave at the end of a list
        close_from(indent)
        if match:
            mark = (match[2] or match[3] or "").replace("☐", "") if boxes else ""
            draft = Draft(
                number, "", f"line {number}", state="dropped" if mark == "-" else "done" if mark else "open"
            )
            if open_items and draft.state == "open":
                open_items[-1][3].append(f"line {number}")
            drafts.append(draft)
            open_items.append((indent, draft, [match.groups()[-1].strip()], []))
        elif open_items:
            open_items[-1][2].append(line.strip())
        elif not code and _PLAIN.match(line):
            raise at_line(
                number, "this list item has no [ ] box, though others do; add one, or remove the line"
            )
    close_from(0)
    return drafts


def _shown(lines: Sequence[str]) -> Iterator[tuple[int, str, bool]]:
    """The lines that a reader sees, numbered, and whether each is in a code block."""
    fence, fenced_at, hidden_until = None, 0, None
    for number, line in enumerate(lines, 1):
        bare = line.strip()
        if hidden_until:
            hidden_until = None if bare.endswith(hidden_until) else hidden_until
        elif number == 1 and bare == "---" and ":" in "".join(lines[1:2]) and not _TASK.match(lines[1]):
            hidden_until = "---"  # front matter
        elif fence is None and bare.startswith("<!--"):
            hidden_until = None if "-->" in bare else "-->"
        elif (mark := _FENCE.match(line)) and fence in (None, mark[1]):
            fence, fenced_at = None if fence else mark[1], number
            yield number, line, True
        elif bare:
            yield number, line, fence is not None
    if fence:
        raise at_line(fenced_at, "this code block is never closed; close it")
