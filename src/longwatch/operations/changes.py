"""What a goal changed, as a list of files or a patch."""

from pathlib import Path

from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal
from longwatch.core.goals import spans
from longwatch.errors import Code, Conflict
from longwatch.home import Home
from longwatch.store.database import Store
from longwatch.workspace.snapshots import FileChange, Snapshots
from longwatch.workspace.trees import Span


def changed_files(home: Home, store: Store, id: str) -> list[FileChange]:
    snapshots, found = _goal_spans(home, store, id)
    return snapshots.changes(found)


def goal_diff(home: Home, store: Store, id: str, limit: int | None = None) -> str:
    snapshots, found = _goal_spans(home, store, id)
    return snapshots.diff(found, limit) if found else ""


def _goal_spans(home: Home, store: Store, id: str) -> tuple[Snapshots, list[Span]]:
    goal = store.read(get, Goal, id)
    snapshots = goal_snapshots(home, goal)
    if goal.manual:  # no turns: all that has changed since it was added
        if goal.start is None:
            message = "{}'s files were not recorded; add a manual goal with a --check"
            raise Conflict(Code.NO_START, message, goal.id)
        return snapshots, [(goal.start.snapshot, goal.closing.snapshot or snapshots.take())]
    return snapshots, closed_spans(snapshots, store.read(spans.list_spans, goal.id, goal.folder))


def closed_spans(snapshots: Snapshots, found: list[spans.Span]) -> list[Span]:
    return [(span.first, span.last or snapshots.take()) for span in found]


def goal_snapshots(home: Home, goal: Goal) -> Snapshots:
    require_here(home, goal)
    return Snapshots(home, Path(goal.folder or home.work))


def require_here(home: Home, goal: Goal) -> None:
    if goal.machine not in (None, home.machine):
        raise Conflict(Code.OTHER_MACHINE, "goal {}'s files are on {}; ask there", goal.id, goal.machine)
