"""A git patch, split into files and numbered lines."""

import codecs
import re
from typing import Literal

from msgspec import Struct


class Line(Struct, frozen=True):
    kind: Literal["added", "removed", "same", "remark"]
    text: str
    old: int | None = None
    new: int | None = None


class File(Struct, frozen=True):
    path: str
    lines: list[Line]

    def count(self, kind: str) -> int:
        return sum(line.kind == kind for line in self.lines)


def split_patch(patch: str) -> list[File]:
    # Every line of content starts with a mark, so none can pass for a header.
    return [_file(part.removesuffix("\n").split("\n")) for part in re.split(r"(?m)^diff --git ", patch)[1:]]


def _file(rows: list[str]) -> File:
    # Unless the file was renamed, the first row is one name twice: `a/NAME b/NAME`.
    path = _unquoted(rows[0][len(rows[0]) // 2 + 1 :]).removeprefix("b/")
    lines, old, new, begun = [], 0, 0, False
    for row in rows[1:]:
        if hunk := re.match(r"@@ -(\d+)\S* \+(\d+)", row):
            old, new, begun = int(hunk[1]), int(hunk[2]), True
            lines.append(Line("remark", row))
        elif not begun:
            if row.startswith("rename to "):
                path = _unquoted(row.removeprefix("rename to "))
            elif not row.startswith(("index ", "--- ", "+++ ", "similarity ", "new file mode 100644")):
                lines.append(Line("remark", row))
        elif row.startswith("+"):
            lines.append(Line("added", row[1:], new=new))
            new += 1
        elif row.startswith("-"):
            lines.append(Line("removed", row[1:], old=old))
            old += 1
        elif row.startswith(" "):
            lines.append(Line("same", row[1:], old, new))
            old, new = old + 1, new + 1
        else:
            lines.append(Line("remark", row))
    return File(path, lines)


def _unquoted(name: str) -> str:
    """Decode a file name, which git writes as a C string if it is unusual."""
    if not (name.startswith('"') and name.endswith('"')):
        return name
    return codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1").decode(errors="replace")
