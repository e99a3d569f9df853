"""Todos from a Markdown checklist, or a plain list."""

import io
import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from longwatch.core.imports.drafts import Draft, at_line, first_few
from longwatch.core.imports.spec_kit import Task
from longwatch.text import TEXT_LIMIT, one_line
from longwatch.texts import Phrase

_BULLET = r"(?:[-*+•–—]|\d++[.)、])"
_OPENS, _CLOSES = r"[\[【]\s*+", r"\s*+[\]】](?![(\[])"
# `[P]` is spec-kit's sign for "in parallel". Before a task's id it stands for a box; its notes explain it.
BOX = re.compile(
    rf"(?:{_BULLET}\s*+)?(?:{_OPENS}([xX✓✔√✅~/-]?)\ufe0f?{_CLOSES}(\*(?=\s))?|([☐☑☒])|(?=\[P\] T\d))\s*+(.*)"
)
_UNKNOWN_MARK = re.compile(
    rf"{_BULLET}\s*+({_OPENS}(?:(?!P\]|\d)\S\ufe0f?|(?i:wip|todo|doing|in.progress|done|skip(?:ped)?|blocked"
    rf"|deferred|cancell?ed|n/a)){_CLOSES})"
)
_PLAIN = re.compile(rf"{_BULLET}\s++(?![-*\s]*+$)(.*)")
_STRAY_BOX = re.compile(r"(?<!`)[-*+] \[[ xX]\] ")
_FENCE = re.compile(r"(```|~~~)[^`]*+$")
_HEADING = re.compile(r"(#++)\s++(.*)")
_FINISHED_HEADING = re.compile(r"\W*+(?:done|completed?|finished|已完成)(?: (?:tasks|items|work))?\W*+", re.I)
_FINISHED_ITEM = re.compile(r"[✅✔✓☑]|DONE\b|~~.+~~$|.*(?:✅|\((?i:done)\))$")
_AIM = re.compile(r"\*\*(?:Goal|Purpose|Independent Test)")
_STATES = {"": "open", "☐": "open", "~": "open", "/": "open", "-": "dropped"}  # any other mark is a tick


class Line(Struct, gc=False):
    number: int
    indent: int
    text: str  # with no space around it
    code: bool  # in a fenced block


class _Item(Struct, gc=False):
    """A list item that later lines may still belong to."""

    line: Line
    draft: Draft
    more: list[Line] = []
    children: list[str] = []
    size: int = 0


class Checklist:
    """An item waits for those nested in it, and its other indented lines are its details."""

    def __init__(self, boxes: bool) -> None:
        self.tasks: list[Task] = []
        self._boxes = boxes
        self._items: list[_Item] = []
        self._skipped: list[int] = []  # the lines of list items with no box
        self._label: Line | None = None  # the last of them, which is fine as a heading over boxes
        self._among: Line | None = None  # the first of them that follows a box in the same list
        self._last_box: Line | None = None  # of this list
        self._heading = ""
        self._phase: tuple[str, ...] = ()  # the nearest main heading, and what it says the work is for

    def read(self, lines: Iterable[Line]) -> Iterator[Draft]:
        """A draft is given out as its item begins, and is whole once the file has been read."""
        for line in lines:
            match = None if line.code else (BOX if self._boxes else _PLAIN).match(line.text)
            if match and not match.groups()[-1]:
                continue  # an empty box, as editors leave at the end of a list
            if not line.code and not BOX.match(line.text) and (mark := _UNKNOWN_MARK.match(line.text)):
                problem = "the mark {} is not known; use [ ] or [~] for open, [x] for done or [-] for dropped"
                raise at_line(line.number, Phrase(problem, one_line(mark[1])))
            while self._items and self._items[-1].line.indent >= line.indent:
                _close(self._items.pop())
            if match:
                yield self._begin(line, *match.groups(""))
            elif self._items:
                _extend(self._items[-1], line)
            elif not line.code:
                self._pass_over(line)
        for item in self._items:
            _close(item)

    def remarks(self) -> list[str]:
        if not (skipped := self._skipped):
            return []
        if len(skipped) == 1:
            return [Phrase("1 list item with no box was skipped (line {}).", skipped[0])]
        return [
            Phrase("{:,} list items with no box were skipped (lines {}).", len(skipped), first_few(skipped))
        ]

    def _begin(self, line: Line, *parts: str) -> Draft:
        draft = Draft(line.number, parts[-1])
        if self._boxes:
            mark, optional, symbol, _ = parts
            draft.state, draft.details = _STATES.get(mark + symbol, "done"), "Optional." * bool(optional)
        elif _FINISHED_ITEM.match(draft.title) or _FINISHED_HEADING.fullmatch(self._heading):
            draft.state = "done"
        if self._label and line.indent > self._label.indent:
            self._skipped.pop()
        elif self._among and self._among.indent == line.indent:
            problem = Phrase("this list item has no [ ] box, though others do; add one, or remove the line")
            raise at_line(self._among.number, problem)
        if self._items and draft.state == "open":
            self._items[-1].children.append(draft.by_line())
        self._items.append(_Item(line, draft))
        self._label, self._among, self._last_box = None, None, self._items[0].line
        self.tasks.append(Task(draft, self._items[0].draft, self._heading, self._phase))
        return draft

    def _pass_over(self, line: Line) -> None:
        if _PLAIN.match(line.text):
            self._skipped.append(line.number)
            self._label = line
            if self._last_box and self._last_box.indent == line.indent:
                self._among = self._among or line
            return
        if _STRAY_BOX.search(line.text):
            problem = Phrase("something stands before this item; start the line with `- [ ]`")
            raise at_line(line.number, problem)
        if self._label and line.indent > self._label.indent:
            return  # more of that item's text
        self._label = self._among = self._last_box = None
        if heading := _HEADING.match(line.text):
            self._heading = heading[2]
            self._phase = (one_line(heading[2], 200),) if len(heading[1]) <= 2 else self._phase
        elif _AIM.match(line.text) and len(self._phase) < 4:
            self._phase += (one_line(line.text, 500),)


def _extend(item: _Item, line: Line) -> None:
    item.more.append(line)
    item.size += len(line.text) + 1
    if item.size > TEXT_LIMIT:
        raise at_line(item.line.number, Phrase("the todo is over the limit of 1 MB; shorten it"))


def _close(item: _Item) -> None:
    """Lines that only go on with the item's first line are more of its title."""
    draft, wrapped = item.draft, 0
    draft.after = tuple(item.children)
    for line in item.more:
        if line.code or line.number != item.line.number + wrapped + 1 or _PLAIN.match(line.text):
            break
        wrapped += 1
    draft.title = "\n".join([draft.title, *(line.text for line in item.more[:wrapped])])
    if rest := item.more[wrapped:]:
        margin = min(line.indent for line in rest)
        more = (" " * (line.indent - margin) + line.text for line in rest)
        draft.details = "\n".join(filter(None, [draft.details, *more]))


def shown(data: bytes) -> Iterator[Line]:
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
            yield Line(number, len(raw[: raw.index(text[0])].expandtabs(4)), text, code)
    if closer:
        raise at_line(opened_at, Phrase("what begins here is never closed; end it with {}", closer))
