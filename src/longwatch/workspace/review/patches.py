"""A change of any size as a patch in a file, with a table of its contents."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from longwatch.text import one_line
from longwatch.workspace.trees import Edit, Trees

_HEADER = b"diff --git "


def write_patch(trees: Trees, edits: Mapping[bytes, Edit], target: Path) -> list[str]:
    """Give a line for each file in the patch."""
    git = trees.store.git.using(settings={"core.quotePath": "false"})
    git.run("diff-tree", "--patch", "--find-renames", f"--output={target}", *trees.for_showing(edits))
    return list(_contents(target))


def _contents(patch: Path) -> Iterator[str]:
    """Git quotes odd names and indents every line of content, so none can pass for a header."""
    name, start, added, removed, binary, in_hunk = b"", 0, 0, 0, False, False

    def entry() -> str:
        size = "binary or very large, so look at the file" if binary else f"+{added} -{removed}"
        return f"line {start}: {one_line(name.decode(errors='replace'), 200)} ({size})"

    with patch.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if line.startswith(_HEADER):
                if start:
                    yield entry()
                name = _name(line.removeprefix(_HEADER).rstrip(b"\n"))
                start, added, removed, binary, in_hunk = number, 0, 0, False, False
            elif in_hunk:
                added, removed = added + line.startswith(b"+"), removed + line.startswith(b"-")
            else:
                in_hunk, binary = line.startswith(b"@@"), line.startswith(b"Binary files ")
    if start:
        yield entry()


def _name(both: bytes) -> bytes:
    """`a/x b/x` is `x`. A renamed or quoted file keeps both names."""
    name = both[2 : len(both) // 2]
    return name if both == b"a/%s b/%s" % (name, name) else both
