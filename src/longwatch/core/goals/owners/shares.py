"""The share of a goal's change that one todo or one turn made."""

from msgspec import Struct

from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal, Todo, Turn
from longwatch.core.goals import spans
from longwatch.core.goals.spans import Span
from longwatch.errors import Code, Conflict
from longwatch.store.transaction import Transaction


class Share(Struct, frozen=True):
    """A todo's work. Reverting `spans` takes it out of the goal's files or, if `undone`, brings it back."""

    spans: list[Span]
    work: list[Span]  # what its workers wrote, since it last began afresh
    undone: bool = False


def undo_author(todo: str) -> str:
    """Stands for the turn in a span that undid or redid one todo."""
    return f"undo {todo}"


def of_todo(tx: Transaction, goal: Goal, todo: Todo) -> Share:
    """With several workers, work that has not been merged is in `work` alone."""
    turns = tx.column("SELECT id FROM turns WHERE todo = ?", todo.id)
    authors = {*turns, todo.id}  # an outside worker has no turn, so its spans bear the todo's id
    every = tx.all(Span, "goal = ? AND last IS NOT NULL AND NOT doubtful ORDER BY number", goal.id)
    share = before = Share([], [])
    whole_undone = False
    for span in (span for span in every if _is_shared(goal, span)):
        if span.turn is None:  # the whole goal's undo, or its redo
            share, before = (before, before) if whole_undone else (Share([], share.work, undone=True), share)
        elif span.turn == undo_author(todo.id):
            share = Share([span], share.work, not share.undone)
        elif span.turn in authors and share.undone:
            share = Share([span], [span])
        elif span.turn in authors:
            share = Share([*share.spans, span], [*share.work, span])
        whole_undone = span.turn is None and not whole_undone
    return share if share.work else Share([], [span for span in every if span.turn in authors])


def to_undo(tx: Transaction, id: str, redo: bool | None) -> tuple[Goal, Todo, Share]:
    """As `spans.to_undo`, for one todo."""
    todo = get(tx, Todo, id)
    goal = get(tx, Goal, todo.goal)
    spans.require_at_rest(tx, goal)
    if goal.measure:
        raise Conflict(
            Code.BAD_MEASURE, "each try of {} builds on the last, so it can be undone only whole", goal.id
        )
    if goal.worktree and (goal.discarded or (goal.last_apply and goal.last_apply.files)):
        message = "the branch of {} was applied or discarded; {}"
        raise Conflict(Code.ON_BRANCH, message, goal.id, spans.REVERT_COMMITS)
    share = of_todo(tx, goal, todo)
    present = [span for span in share.spans if span.folder == goal.folder]
    if not present:
        raise Conflict(
            Code.NOTHING_TO_UNDO, "the goal's files hold no change of {}; there is nothing to undo", todo.id
        )
    if redo is not None and redo != share.undone:
        message = "{} is not undone; there is nothing to redo" if redo else "{} is undone already"
        raise Conflict(Code.NOT_UNDONE if redo else Code.UNDONE, message, todo.id)
    return goal, todo, Share(present, share.work, share.undone)


def of_turn(tx: Transaction, goal: Goal, turn: Turn) -> list[Span]:
    """As the turn wrote it, which for one of several workers is before any merge."""
    own = tx.all(Span, "goal = ? AND turn = ? AND last IS NOT NULL ORDER BY number", goal.id, turn.id)
    return [span for span in own if not _is_shared(goal, span)] or own


def _is_shared(goal: Goal, span: Span) -> bool:
    """Whether it is of the goal's own folder. Those of an earlier round have a remark after its name."""
    return span.folder == goal.folder or span.folder.startswith(f"{goal.folder} (")
