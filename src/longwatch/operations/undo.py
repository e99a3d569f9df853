"""Taking back what a goal's turns changed."""

from pathlib import Path

from msgspec.structs import asdict

from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal
from longwatch.core.goals import spans
from longwatch.core.goals.owners import moves
from longwatch.errors import Code, Conflict
from longwatch.home import Home
from longwatch.operations.changes import closed_spans, require_here
from longwatch.operations.delivery import record_delivered
from longwatch.operations.stopping import wait_for_stop
from longwatch.operations.upkeep.abandoned import land_abandoned
from longwatch.store.database import Store
from longwatch.workspace.snapshots import FileChange, Snapshots
from longwatch.workspace.worktrees import current_branch


class Undone(Goal, frozen=True, kw_only=True):
    reverted: list[FileChange]
    kept: list[FileChange]  # changed after a crash from before layers, perhaps by the owner


def undo_goal(home: Home, store: Store, actor: Actor, id: str, redo: bool | None = None) -> Undone:
    """Revert the turns' own changes, or the last undo. `redo` insists on one of the two."""
    actor.require("undo a goal")
    wait_for_stop(home, store, id, saved=True)
    record_delivered(home, store, store.read(get, Goal, id))
    goal, _ = store.read(spans.to_undo, actor, id, redo)
    require_here(home, goal)
    snapshots = Snapshots(home, Path(goal.dir or home.work))
    land_abandoned(home, store, lambda turn: turn.goal == goal.id)
    if store.read(spans.left_open, goal.id, str(goal.dir)):
        store.write(spans.close_left_open, goal.id, str(goal.dir), snapshots.take())
    goal, found = store.read(spans.to_undo, actor, id, redo)
    doubtful = [span for span in store.read(spans.list_spans, goal.id, goal.dir) if span.doubtful]
    if not (found or doubtful):
        message = "no turn of goal {} changed a file; there is nothing to undo"
        raise Conflict(Code.NOTHING_TO_UNDO, message, goal.id)
    reverted = []
    if found:
        key = f"undo {goal.id} {found[-1].id} {found[-1].last}"
        first, last = snapshots.revert(closed_spans(snapshots, found), key)
        reverted, branch = snapshots.changes([(first, last)]), current_branch(snapshots.folder)
        store.write(moves.record_undo, goal.id, found, (first, last), len(reverted), branch)
        snapshots.landings.forget(key)
    return Undone(
        **asdict(store.read(get, Goal, id)),
        reverted=reverted,
        kept=snapshots.changes(closed_spans(snapshots, doubtful)),
    )
