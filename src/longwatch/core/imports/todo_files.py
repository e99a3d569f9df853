"""Telling which kind of list of todos a file is, and reading it as that."""

import re
from collections.abc import Iterator
from itertools import islice

import msgspec
from msgspec import Struct

from longwatch.core.goals.todos import TODO_LIMIT
from longwatch.core.imports import spec_kit
from longwatch.core.imports.checklists import BOX, Checklist, shown
from longwatch.core.imports.drafts import Draft
from longwatch.core.imports.records import Records, task_list
from longwatch.errors import Code, Invalid
from longwatch.text import one_line
from longwatch.texts import Phrase

FILE_LIMIT = 100 * 2**20
_JSON = re.compile(r'\{|\[\s*+(?:[{"\]]|$)')
# Looked for only in a file with no box and no JSON, some of which would otherwise pass for a plain list.
_OTHER_KINDS = {
    Phrase("a PDF"): rb"\A%PDF",
    Phrase("a zip or office file"): rb"\APK\x03\x04",
    Phrase("one task of Task Master, whose tasks.json has them all"): rb"^# Task ID:",
    Phrase(
        "YAML"
    ): rb"^ *+- ++(?:id|title|name|task|description): .*\n +\w++:|^\w++:\s*\n *+- ++(?:id|title): ",
    Phrase("TOML"): rb"^\[\[[\w.]++\]\]",
    Phrase("XML or HTML"): rb"\A\s*+<(?!!--)[?!\w]",
    Phrase("Org mode"): rb"^(?:#\+(?i:title):|\*\*++ (?:TODO|DONE) )",
    Phrase(
        "a table"
    ): rb"(?i)\A(?:[\w \"]*+[,;\t])*?\"?(?:title|task|summary|name)\"?(?:[,;\t]|(?<=[,;\t])\r?$)",
}


class TodoFile(Struct, frozen=True):
    drafts: list[Draft]
    remarks: tuple[str, ...]  # on what was left out


def read_todos(data: bytes, tag: str | None = None) -> TodoFile:
    """`tag` picks one of the lists in a Task Master file."""
    if len(data) > FILE_LIMIT:
        raise Invalid(Code.TOO_LARGE, "the file is over the limit of 100 MB; split it")
    if b"\0" in data:
        _refuse_other_kinds(data)
        raise Invalid(Code.BAD_TEXT, "the file holds NUL bytes, as UTF-16 does; save it as UTF-8")
    try:
        found = _read(data, tag)
    except UnicodeDecodeError:
        _refuse_other_kinds(data)
        raise Invalid(Code.BAD_TEXT, "the file is not UTF-8 text; save it as UTF-8") from None
    if not found.drafts:
        where = Phrase(" outside code blocks") if b"```" in data else ""
        example = '`- [ ] title` or {"title": "…"}'
        raise Invalid(Code.NO_TODOS, "the file holds no todo{}; write one a line, as {}", where, example)
    return found


def _read(data: bytes, tag: str | None) -> TodoFile:
    """Read a file as the kind that its first box or JSON shows, or else as a plain list."""
    for line in islice(shown(data), TODO_LIMIT + 1):
        if not line.code and BOX.match(line.text):
            return _checklist(data, boxes=True)
        if not line.code and _JSON.match(line.text):
            return _json(data, line.number, line.text, tag)
    _refuse_other_kinds(data)
    return _checklist(data, boxes=False)


def _checklist(data: bytes, boxes: bool) -> TodoFile:
    checklist = Checklist(boxes)
    drafts = _within_limit(checklist.read(shown(data)))
    spec_kit.link(checklist.tasks)
    return TodoFile(drafts, tuple(checklist.remarks()))


def _json(data: bytes, number: int, first: str, tag: str | None) -> TodoFile:
    """`first` is the line where the JSON begins."""
    records = Records()
    try:
        document = msgspec.json.decode(data[data.index(first.encode()) :])
    except (msgspec.DecodeError, RecursionError) as error:
        if first.startswith("[") or not ("}" in first or '"title"' in first.lower()):
            message = "the JSON that begins at line {} is not valid ({}); mend it, and put nothing after it"
            raise Invalid(Code.BAD_LINE, message, number, one_line(str(error))) from None
        found = records.lines(shown(data))
    else:
        tasks = task_list(document, tag)
        whole_line = tasks is None and first.endswith("}")
        found = (
            records.lines(shown(data))
            if whole_line
            else records.tasks([document] if tasks is None else tasks)
        )
    drafts = _within_limit(found)
    return TodoFile(drafts, tuple(records.link()))


def _within_limit(found: Iterator[Draft]) -> list[Draft]:
    drafts = list(islice(found, TODO_LIMIT + 1))
    if len(drafts) > TODO_LIMIT:
        raise Invalid(Code.TOO_MANY, "the file holds over {:,} todos; split it between goals", TODO_LIMIT)
    return drafts


def _refuse_other_kinds(data: bytes) -> None:
    for kind, sign in _OTHER_KINDS.items():
        if re.search(sign, data[:4096].removeprefix(b"\xef\xbb\xbf"), re.M):
            message = "this file is {}; convert it to a Markdown checklist (`- [ ] title`) or to JSON"
            raise Invalid(Code.OTHER_KIND, message, kind)
