"""What a goal changed: showing it, undoing it, and bringing its branch into the owner's checkout."""

import time
from pathlib import Path

from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal, GoalState
from longwatch.core.goals import spans
from longwatch.core.turns import turns
from longwatch.errors import Conflict, NotFound
from longwatch.home import Home
from longwatch.store.database import Store
from longwatch.workspace.snapshots import FileChange, Snapshots, Span
from longwatch.workspace.worktrees import apply_branch


def changed_files(home: Home, store: Store, id: str) -> list[FileChange]:
    snapshots, found = _goal_spans(home, store, id)
    return snapshots.changes(found)


def goal_diff(home: Home, store: Store, id: str, limit: int | None = None) -> str:
    snapshots, found = _goal_spans(home, store, id)
    return snapshots.diff(found, limit) if found else ""


def undo_goal(home: Home, store: Store, actor: Actor, id: str, redo: bool | None = None) -> list[FileChange]:
    """Revert the turns' own changes, or the last undo. Gives what this did to the files."""
    goal, _ = store.read(spans.to_undo, actor, id, redo)
    snapshots = _snapshots(home, goal)
    if abandoned := store.read(spans.abandoned, str(goal.folder), goal.id):
        close_abandoned(store, snapshots, *abandoned)
    goal, found = store.read(spans.to_undo, actor, id, redo)
    if not found:
        raise Conflict(
            "nothing_to_undo", f"no turn of goal {goal.id} changed a file; there is nothing to undo"
        )
    first, last = snapshots.revert(_closed(snapshots, found))
    store.write(spans.record_undo, goal, first, last)
    return snapshots.changes([(first, last)])


def doubtful_files(home: Home, store: Store, id: str) -> list[FileChange]:
    """What changed after a crash, which an undo leaves alone."""
    goal = store.read(get, Goal, id)
    snapshots, found = _snapshots(home, goal), store.read(spans.list_spans, goal.id, goal.folder)
    return snapshots.changes(_closed(snapshots, [span for span in found if span.doubtful]))


def close_abandoned(store: Store, snapshots: Snapshots, span: spans.Span, silence: float) -> None:
    """The owner may have had the folder for days since the crash. Files' times tell their edits apart."""
    last_heard, present = time.time() - silence, snapshots.take()
    try:
        heard = snapshots.as_of((span.first, present), last_heard)
    except NotFound:  # pruned, or restored without its snapshots: no reason to hold up the next goal
        heard = span.first
    store.write(spans.close_abandoned, span, heard, present)


def apply_goal(home: Home, store: Store, actor: Actor, id: str, unfinished: bool = False) -> list[str]:
    """Merge the goal's branch into the owner's checkout. Gives the paths that changed."""
    actor.require("apply a goal")
    goal = store.read(get, Goal, id)
    if goal.branch is None or goal.dir is None:
        raise Conflict(
            "no_branch", f"goal {goal.id} has no branch; its changes, if any, are in its folder already"
        )
    if goal.state is not GoalState.DONE and not unfinished:
        raise Conflict(
            "not_done",
            f"goal {goal.id} is {goal.state}, so its branch is unverified; add --unfinished to take it",
        )
    _require_here(home, goal)
    if writer := store.read(turns.writer_of, home.machine, goal.dir):
        raise Conflict("running", f"turn {writer} is writing in {goal.dir}; stop it or wait for it")
    return apply_branch(Path(goal.dir), goal.branch)


def _goal_spans(home: Home, store: Store, id: str) -> tuple[Snapshots, list[Span]]:
    goal = store.read(get, Goal, id)
    snapshots = _snapshots(home, goal)
    if goal.manual:  # no turns: all that has changed since it was added
        if goal.start is None:
            raise Conflict(
                "no_start", f"{goal.id}'s files were not recorded; add a manual goal with a --check"
            )
        return snapshots, [(goal.start.snapshot, goal.closing.snapshot or snapshots.take())]
    return snapshots, _closed(snapshots, store.read(spans.list_spans, goal.id, goal.folder))


def _closed(snapshots: Snapshots, found: list[spans.Span]) -> list[Span]:
    return [(span.first, span.last or snapshots.take()) for span in found]


def _snapshots(home: Home, goal: Goal) -> Snapshots:
    _require_here(home, goal)
    return Snapshots(home, Path(goal.folder or home.work))


def _require_here(home: Home, goal: Goal) -> None:
    if goal.machine not in (None, home.machine):
        raise Conflict("other_machine", f"goal {goal.id}'s files are on {goal.machine}; ask there")
