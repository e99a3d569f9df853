"""Taking back what a goal's turns changed."""

from msgspec.structs import asdict

from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal
from longwatch.core.goals import spans
from longwatch.errors import Code, Conflict
from longwatch.home import Home
from longwatch.operations.changes import close_abandoned, closed_spans, goal_snapshots
from longwatch.store.database import Store
from longwatch.workspace.snapshots import FileChange


class Undone(Goal, frozen=True, kw_only=True):
    reverted: list[FileChange]
    kept: list[FileChange]  # changed after a crash, perhaps by the owner


def undo_goal(home: Home, store: Store, actor: Actor, id: str, redo: bool | None = None) -> Undone:
    """Revert the turns' own changes, or the last undo. `redo` insists on one of the two."""
    goal, _ = store.read(spans.to_undo, actor, id, redo)
    snapshots = goal_snapshots(home, goal)
    if abandoned := store.read(spans.abandoned, str(goal.folder), goal.id):
        close_abandoned(store, snapshots, *abandoned)
    goal, found = store.read(spans.to_undo, actor, id, redo)
    if not found:
        message = "no turn of goal {} changed a file; there is nothing to undo"
        raise Conflict(Code.NOTHING_TO_UNDO, message, goal.id)
    key = f"undo {goal.id} {found[-1].id} {found[-1].last}"
    first, last = snapshots.revert(closed_spans(snapshots, found), key)
    store.write(spans.record_undo, goal, first, last)
    snapshots.landings.forget(key)
    doubtful = [span for span in store.read(spans.list_spans, goal.id, goal.folder) if span.doubtful]
    return Undone(
        **asdict(store.read(get, Goal, id)),
        reverted=snapshots.changes([(first, last)]),
        kept=snapshots.changes(closed_spans(snapshots, doubtful)),
    )
