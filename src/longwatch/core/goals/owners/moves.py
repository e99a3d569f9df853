"""The record of applying, undoing and redoing a goal's work, which keeps its outcome and its todos true."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from longwatch.core.base.goal_parts import Move
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Goal, GoalState, Todo, TodoState
from longwatch.core.goals import gates, readiness, spans
from longwatch.core.goals.owners import shares
from longwatch.core.goals.report.history import describe as describe
from longwatch.core.goals.spans import Span
from longwatch.errors import Code
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Event, Transaction
from longwatch.text import one_line
from longwatch.texts import Action, joined
from longwatch.texts.actions import Do

_KEPT = 20  # the log has them all
_LATELY = 86400
_EVENTS = {
    "applied": EventKind.GOAL_APPLIED,
    "refused": EventKind.GOAL_APPLY_REFUSED,
    "undone": EventKind.GOAL_UNDONE,
    "redone": EventKind.GOAL_REDONE,
    "discarded": EventKind.GOAL_DISCARDED,
    "merged": EventKind.GOAL_DISCARDED,
}


class Moved(Struct, frozen=True):
    goal: str
    objective: str
    move: Move


def record(tx: Transaction, goal_id: str, move: Move) -> Goal:
    goal = get(tx, Goal, goal_id)
    tx.emit(
        _EVENTS[move.kind],
        goal=goal.id,
        message=describe(move),
        folder=move.folder,
        branch=move.branch,
        files=move.files,
        checked=move.checked,
    )
    move = replace(move, at=tx.now, number=goal.moves[-1].number + 1 if goal.moves else 1)
    return tx.update(goal, moves=(*goal.moves, move)[-_KEPT:], moved=tx.now)


def record_undo(
    tx: Transaction,
    goal_id: str,
    reverted: Sequence[Span],
    span: tuple[str, str],
    files: int,
    branch: str | None,
) -> Goal:
    """`span` is what taking back the `reverted` spans wrote. If that was the last undo, this is a redo."""
    goal = get(tx, Goal, goal_id)
    folder = known(goal.dir)
    redo = spans.is_undone(spans.list_spans(tx, goal.id, folder))
    spans.record_span(tx, goal.id, None, folder, *span)
    move = Move(kind="redone" if redo else "undone", folder=folder, branch=branch, files=files)
    if not goal.worktree and span[0] != span[1]:  # of a branch only the outputs are taken back
        if goal.ended is not None:
            move = _end_as_a_whole(tx, goal, move)
        else:
            move = _restore(tx, goal, move) if redo else _take_back(tx, goal, move, reverted)
    return record(tx, goal.id, move)


def record_todo_undo(tx: Transaction, goal_id: str, span: tuple[str, str], move: Move) -> Goal:
    """`span` is what taking back the work of `move.todo` wrote, or bringing it back."""
    goal, todo = get(tx, Goal, goal_id), get(tx, Todo, known(move.todo))
    spans.record_span(tx, goal.id, shares.undo_author(todo.id), known(goal.folder), *span)
    if goal.ended is not None:
        return record(tx, goal.id, _end_in_part(tx, goal, move))
    if move.kind == "redone":
        return record(tx, goal.id, _restore(tx, goal, move))
    tx.update(goal, closing=replace(goal.closing, doubts=()))
    if todo.state is TodoState.DONE:
        readiness.move(tx, todo, TodoState.OPEN, EventKind.TODO_REOPENED, idle_turns=0, same_failures=0)
        move = replace(move, todos=(todo.id,))
    return record(tx, goal.id, move)


def _end_as_a_whole(tx: Transaction, goal: Goal, move: Move) -> Move:
    """The outcome is of the files that the goal ended on, so even a redo of an earlier undo takes it away."""
    last = next((each for each in reversed(goal.moves) if each.kind in ("undone", "redone")), None)
    if last and last.outcome and not last.todo and last.at >= known(goal.ended):
        tx.update(goal, outcome=last.outcome)
        return move
    tx.update(goal, outcome="undone" if goal.state is GoalState.DONE else None)
    return replace(move, outcome=goal.outcome)


def _end_in_part(tx: Transaction, goal: Goal, move: Move) -> Move:
    """The outcome was of all the work, so it comes back only once every part has."""
    since = [
        each for each in (*goal.moves, move) if each.todo and (each is move or each.at >= known(goal.ended))
    ]
    balance = Counter[str | None]()
    for each in since:
        balance[each.todo] += 1 if each.kind == "undone" else -1
    whole = not any(balance.values()) and since[0].kind == "undone"
    if goal.state is GoalState.DONE:
        tx.update(goal, outcome=since[0].outcome if whole else "undone")
    return replace(move, outcome=goal.outcome)


def ways_on(goal: str) -> str:
    """What the owner can do about a refused apply."""
    mend = Action(Do.MEND, "commit what the checks need and send it back with `longwatch goal mend {}`", goal)
    return joined(", ", [mend, Action(None, "or apply it with --unchecked")])


def unaware_since(tx: Transaction, goal: Goal) -> float:
    """After this moment, a file that the owner wrote is one that they may not expect an output to replace."""
    pauses = tx.all(Event, "goal = ? AND kind = ? ORDER BY id DESC LIMIT 20", goal.id, EventKind.GOAL_PAUSED)
    told = (event.at for event in pauses if event.data.get("code") == Code.OUTPUT_EDITED)
    put_back = (move.at for move in goal.moves if move.kind == "undone")
    return max([goal.round.created if goal.round else goal.created, *told, *put_back])


def lately(tx: Transaction, limit: int = 5) -> list[Moved]:
    """The newest move of each goal that had one in the last day, newest first."""
    found = tx.all(Goal, "moved > ? ORDER BY moved DESC LIMIT ?", tx.now - _LATELY, limit)
    return [Moved(goal.id, one_line(goal.objective, 200), goal.moves[-1]) for goal in found if goal.moves]


def _take_back(tx: Transaction, goal: Goal, move: Move, reverted: Sequence[Span]) -> Move:
    if reverted[-1].turn is None:  # a redo, which had brought back the work of all before it
        reverted = spans.list_spans(tx, goal.id, goal.dir)
    turns = {span.turn for span in reverted}
    worked = {
        todo for turn, todo in tx.rows("SELECT id, todo FROM turns WHERE goal = ?", goal.id) if turn in turns
    }
    gone = [
        t
        for t in tx.all(Todo, "goal = ? AND state = 'done' ORDER BY ended, number", goal.id)
        if t.id in worked
    ]
    tx.update(goal, closing=replace(goal.closing, doubts=()))
    for todo in gone:
        readiness.move(tx, todo, TodoState.OPEN, EventKind.TODO_REOPENED, idle_turns=0, same_failures=0)
    return replace(move, todos=tuple(todo.id for todo in gone))


def _restore(tx: Transaction, goal: Goal, move: Move) -> Move:
    undo = next(
        (each for each in reversed(goal.moves) if (each.kind, each.todo) == ("undone", move.todo)), None
    )
    if undo is None:
        return move
    # One that was reworded or given another check meanwhile has not been done as it now reads.
    edits = "SELECT todo FROM events WHERE goal = ? AND kind = ? AND at >= ?"
    edited = set(tx.column(edits, goal.id, EventKind.TODO_EDITED, undo.at))
    back = [id for id in undo.todos if id not in edited and get(tx, Todo, id).state is TodoState.OPEN]
    for id in back:
        tx.run("DELETE FROM monitors WHERE id = ?", id)
        readiness.move(tx, get(tx, Todo, id), TodoState.DONE, EventKind.TODO_DONE, waits=None)
        gates.withdraw_idle(tx, id)
    return replace(move, todos=tuple(back))
