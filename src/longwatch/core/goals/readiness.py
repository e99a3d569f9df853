"""The one place where a todo changes state, and where what it waits for is worked out.

Both are stored, with the goal's counts, so that finding the next todo costs the same in a goal of any size.
"""

from typing import Any

from msgspec.structs import replace

from longwatch.core.base import attention
from longwatch.core.base.goal_parts import TodoCounts
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal, GoalState, Todo, TodoState
from longwatch.core.goals import standing
from longwatch.errors import Code, Conflict
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.text import one_line
from longwatch.texts import Action, Phrase
from longwatch.texts.actions import Do

_WAITS = """CASE
    WHEN todos.ended IS NOT NULL THEN NULL
    WHEN EXISTS (SELECT 1 FROM gated_todos JOIN gates ON gates.id = gated_todos.gate
                 WHERE gated_todos.todo = todos.id AND gates.ended IS NULL) THEN 'gate'
    WHEN EXISTS (SELECT 1 FROM monitors WHERE monitors.id = todos.id) THEN 'monitor'
    WHEN EXISTS (SELECT 1 FROM dependencies WHERE dependencies.todo = todos.id AND NOT met) THEN 'dependency'
END"""


def unfinished_goal(tx: Transaction, id: str) -> Goal:
    goal = get(tx, Goal, id)
    if goal.state in (GoalState.DONE, GoalState.CANCELLED):
        message = "goal {} is {} and takes no work; {}"
        raise Conflict(Code(f"goal_{goal.state}"), message, goal.id, Phrase(goal.state), another_round(goal))
    return goal


def another_round(goal: Goal) -> Action:
    return Action(Do.CONTINUE, "give it another round with `longwatch goal continue {} TEXT`", goal.id)


def unfinished_todo(tx: Transaction, id: str) -> Todo:
    todo = get(tx, Todo, id)
    unfinished_goal(tx, todo.goal)
    if todo.ended is not None:
        message = "todo {} is {} already; add a new todo"
        raise Conflict(Code(f"todo_{todo.state}"), message, todo.id, Phrase(todo.state))
    return todo


def order(todo: Todo) -> tuple[int, int]:
    return todo.priority, todo.number


def lapsed(tx: Transaction, goal: Goal) -> list[Todo]:
    """Give the todos whose leases have expired, shown as open, which the next write will make them."""
    if not goal.todos.claimed:
        return []
    expired = "id IN (SELECT todo FROM leases WHERE goal = ? AND expires <= ?)"
    return [
        replace(todo, state=TodoState.OPEN, holder=None) for todo in tx.all(Todo, expired, goal.id, tx.now)
    ]


def last_done(tx: Transaction, goal: str, limit: int) -> list[Todo]:
    """The todos that were finished last, in that order."""
    done = "goal = ? AND state = 'done' ORDER BY ended DESC, number DESC LIMIT ?"
    return tx.all(Todo, done, goal, limit)[::-1]


def refresh(tx: Transaction, *todos: str) -> None:
    tx.run_many(f"UPDATE todos SET waits = {_WAITS} WHERE id = ?", ((todo,) for todo in todos))


def count(tx: Transaction, goal: str, **deltas: int) -> None:
    counts = TodoCounts(**tx.value("SELECT todos FROM goals WHERE id = ?", goal))
    counts = replace(counts, **{state: getattr(counts, state) + delta for state, delta in deltas.items()})
    tx.send("UPDATE goals SET todos = ? WHERE id = ?", counts, goal)


def move(tx: Transaction, todo: Todo, state: TodoState, event: EventKind, **changes: Any) -> Todo:
    if todo.state is TodoState.CLAIMED:
        tx.send("DELETE FROM leases WHERE todo = ?", todo.id)
    ended = tx.now if state in (TodoState.DONE, TodoState.DROPPED) else None
    if state is TodoState.OPEN:
        changes["holder"] = None
    moved = tx.update(todo, state=state, ended=ended, **changes)
    count(tx, todo.goal, **{todo.state: -1, state: 1})
    tx.emit(event, goal=todo.goal, todo=todo.id, title=one_line(todo.title), holder=moved.holder)
    if TodoState.DONE in (state, todo.state):
        done = state is TodoState.DONE
        (standing.add if done else standing.remove)(tx, todo)
        refresh(
            tx, *tx.column("UPDATE dependencies SET met = ? WHERE needs = ? RETURNING todo", done, todo.id)
        )
    if TodoState.DROPPED in (state, todo.state):
        flag_if_stranding(tx, todo.id)
    if state is TodoState.DROPPED or todo.ended is not None:  # it stops waiting, or begins to again
        refresh(tx, todo.id)
        for dropped in dropped_needs(tx, todo.id):
            flag_if_stranding(tx, dropped)
        return get(tx, Todo, todo.id)
    return moved


def dropped_needs(tx: Transaction, todo: str) -> list[str]:
    dropped = "(SELECT state FROM todos WHERE id = needs) = 'dropped'"
    return tx.column(f"SELECT needs FROM dependencies WHERE todo = ? AND NOT met AND {dropped}", todo)


def stranded_by(tx: Transaction, id: str) -> list[str]:
    """Some of the todos that still wait for this one, if it was dropped and so will never be done."""
    if get(tx, Todo, id).state is not TodoState.DROPPED:
        return []
    unfinished = "(SELECT ended FROM todos WHERE id = todo) IS NULL"
    stranded = tx.column(f"SELECT todo FROM dependencies WHERE needs = ? AND {unfinished} LIMIT 10", id)
    return sorted(stranded, key=lambda name: (len(name), name))


def flag_if_stranding(tx: Transaction, id: str) -> None:
    if stranded := stranded_by(tx, id):
        todo, names = get(tx, Todo, id), ", ".join(stranded)
        remedy = Phrase(
            "{}, or drop or edit what waits for it",
            Action(Do.REOPEN, "reopen it with `longwatch todo reopen {}`", id),
        )
        attention.raise_item(
            tx, "dropped", id, Phrase("{} can't start: {} was dropped; {}", names, id, remedy), goal=todo.goal
        )
    else:
        attention.clear(tx, "dropped", id)
