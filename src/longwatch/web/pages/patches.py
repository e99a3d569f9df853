"""One file's patch as numbered lines, a part at a time."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Literal

from msgspec import Struct

MOST_LINES, MOST_CHARACTERS = 1000, 100_000  # of one part
WIDEST = 5000  # characters of one line
_HUNK = re.compile(rb"@@ -(\d+)\S* \+(\d+)")
_UNSAID = (b"diff ", b"index ", b"--- ", b"+++ ", b"similarity ", b"new file mode 100644", b"deleted file")
Kind = Literal["added", "removed", "same", "remark"]
_Row = tuple[Kind, bytes, int | None, int | None]


class Line(Struct, frozen=True):
    kind: Kind
    text: str
    old: int | None = None
    new: int | None = None
    cut: int = 0  # how many characters are left out
    crlf: bool = False


class Part(Struct, frozen=True):
    lines: list[Line]
    next: int | None  # the offset of the rest

    @property
    def mixed(self) -> bool:
        """Whether its lines differ in their endings, which the reader must then be shown."""
        unended = {
            number - 1
            for number, line in enumerate(self.lines)
            if line.kind == "remark" and line.text[:1] == "\\"
        }
        ended = (line for number, line in enumerate(self.lines) if number not in unended)
        return len({line.crlf for line in ended if line.kind != "remark"}) > 1


def read_part(patch: Iterable[bytes], offset: int = 0) -> Part:
    lines: list[Line] = []
    size = 0
    for kind, row, old, new in islice(_numbered(patch), offset, None):
        if len(lines) == MOST_LINES or size > MOST_CHARACTERS:
            return Part(lines, offset + len(lines))
        text = line_text(row)
        lines.append(Line(kind, text[:WIDEST], old, new, max(len(text) - WIDEST, 0), row.endswith(b"\r\n")))
        size += len(lines[-1].text)
    return Part(lines, None)


def line_text(row: bytes) -> str:
    return row.removesuffix(b"\n").removesuffix(b"\r").decode(errors="backslashreplace")


def _numbered(patch: Iterable[bytes]) -> Iterator[_Row]:
    """Every line of content starts with a mark, so none can pass for a header."""
    old, new, in_hunk = 0, 0, False
    for row in patch:
        mark = row[:1]
        if in_hunk and mark == b"+":
            yield "added", row[1:], None, new
            new += 1
        elif in_hunk and mark == b"-":
            yield "removed", row[1:], old, None
            old += 1
        elif in_hunk and mark in b" \n":  # the owner's settings may leave an empty line unmarked
            yield "same", row[1:], old, new
            old, new = old + 1, new + 1
        elif hunk := _HUNK.match(row):
            old, new, in_hunk = int(hunk[1]), int(hunk[2]), True
            yield "remark", row, None, None
        else:
            in_hunk = mark == b"\\"  # a file that becomes a link has a second header
            if not row.startswith(_UNSAID):
                yield "remark", row, None, None
