"""The order of spec-kit's `tasks.md`: one task after another, but for those marked [P]."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from longwatch.core.imports.drafts import Draft

_ID = re.compile(r"(?:\[P\] )?\**T(\d{3,6}[a-z]?)\b")
_DEPENDS = re.compile(r"(?i:depends on|blocked by)\W{0,6}((?:T\d{3,6}[a-z]?(?:[-–,&+ ]|and|through|to)*+)++)")
_NAMED = re.compile(r"T(\d+[a-z]?)(?: ?(?:[-–]|through|to) ?T(\d+))?")
_WIDEST = 30  # tasks side by side, and in a range; every one of the next step waits for each


class Task(Struct, gc=False):
    """A checklist's item, and where it stands."""

    draft: Draft
    root: Draft  # the outermost item that it is nested in, or itself
    heading: str
    phase: tuple[str, ...]


def link(tasks: Sequence[Task]) -> None:
    """If most of these are spec-kit's, give each what it waits for and what its phase is about."""
    roots = [task.draft for task in tasks if task.draft is task.root]
    if sum(bool(_ID.match(root.title)) for root in roots) * 2 <= len(roots):
        return
    unfinished = [task for task in tasks if task.draft.state == "open"]
    by_id = {found[1]: task for task in tasks if (found := _ID.match(task.draft.title))}
    before: list[Draft] = []  # the step before this one
    step: list[Draft] = []
    joinable: str | None = None  # the heading under which more tasks may join the step
    late: set[int] = set()  # lines of tasks that wait for a later one, and so hold up no step
    for task in unfinished:
        draft = task.draft
        named = [other for id in _dependencies(draft) if (other := by_id.get(id))]
        needed = [other.draft for other in named if other.root is not task.root]
        if any(other.line > draft.line or other.line in late for other in needed):
            late |= {draft.line, task.root.line}
            step = [other for other in step if other is not task.root] or before
        if draft is task.root:
            parallel = "[P]" in draft.title or not _ID.match(draft.title)
            if step and not (parallel and joinable == task.heading and len(step) < _WIDEST):
                before, step = step, []
            joinable = task.heading if parallel else None
            step = step if draft.line in late else [*step, draft]
        draft.after = tuple(dict.fromkeys([*draft.after, *(each.by_line() for each in (*before, *needed))]))
        draft.details = "\n".join(filter(None, [draft.details, *task.phase]))


def _dependencies(draft: Draft) -> Iterator[str]:
    for names in _DEPENDS.findall(f"{draft.title}\n{draft.details}"):
        for first, last in _NAMED.findall(names):
            yield first
            if last and first.isdigit():
                numbers = range(int(first), int(last) + 1)[-_WIDEST:]
                yield from (str(number).zfill(len(first)) for number in numbers)
