"""Taking back what a goal's turns changed."""

from pathlib import Path

from msgspec.structs import asdict

from longwatch.core.base.actors import Actor
from longwatch.core.base.goal_parts import Move
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Goal, GoalState, Todo
from longwatch.core.goals import attempts, spans
from longwatch.core.goals.owners import moves, shares
from longwatch.errors import Code, Conflict
from longwatch.home import Home
from longwatch.operations.changes import closed_spans, require_here
from longwatch.operations.delivery import record_delivered
from longwatch.operations.goal_folder import report_files
from longwatch.operations.messages import goal_message
from longwatch.operations.stopping import wait_for_stop
from longwatch.operations.upkeep.abandoned import land_abandoned
from longwatch.store.database import Store
from longwatch.workspace.repository import Repository
from longwatch.workspace.snapshots import FileChange, Snapshots
from longwatch.workspace.worktrees import Worktree, current_branch


class Undone(Goal, frozen=True, kw_only=True):
    reverted: list[FileChange]
    kept: list[FileChange]  # changed outside a turn, perhaps by the owner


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


def undo_todo(home: Home, store: Store, actor: Actor, id: str, redo: bool | None = None) -> Undone:
    """Revert one todo's changes, or that undo: in the owner's folder, or by a commit on the branch."""
    actor.require("undo a goal")
    goal = store.read(get, Goal, store.read(get, Todo, id).goal)
    require_here(home, goal)
    wait_for_stop(home, store, goal.id, saved=True)
    land_abandoned(home, store, lambda turn: turn.goal == goal.id)
    goal, todo, share = store.read(shares.to_undo, id, redo)
    worktree = _checked_out(home, goal) if goal.worktree else None
    snapshots, key = Snapshots(home, Path(known(goal.folder))), f"undo {todo.id} {share.spans[-1].id}"
    try:
        span = snapshots.revert(closed_spans(snapshots, share.spans), key)
        if worktree:
            title = f"{'Bring back' if share.undone else 'Undo'}: {todo.title}"
            worktree.commit(goal_message(home, goal, title, "", by="the owner"))
    finally:
        if worktree and goal.state is GoalState.DONE:
            worktree.remove()
    reverted = snapshots.changes([span])
    move = Move(
        kind="redone" if share.undone else "undone",
        folder=known(goal.dir),
        branch=goal.branch or current_branch(snapshots.folder),
        files=len(reverted),
        todo=todo.id,
    )
    store.write(moves.record_todo_undo, goal.id, span, move)
    snapshots.landings.forget(key)
    left = closed_spans(snapshots, store.read(spans.list_spans, goal.id, goal.folder))
    store.write(attempts.note_files, goal.id, report_files(snapshots.changes(left), goal.files))
    return Undone(**asdict(store.read(get, Goal, goal.id)), reverted=reverted, kept=[])


def _checked_out(home: Home, goal: Goal) -> Worktree:
    folder, branch = Path(known(goal.dir)), known(goal.branch)
    worktree = Worktree(home, folder, goal.id)
    if not worktree.exists():
        Repository.require(folder).require_not_checked_out(branch)
        worktree.resume(branch)
    return worktree
