"""The one place where a todo changes state, and where what it waits for is worked out.

Both are stored, with the goal's counts, so that finding the next todo costs the same in a goal of any size.
"""

from typing import Any

from msgspec.structs import replace

from longwatch.core import attention
from longwatch.core.lookup import get
from longwatch.core.model import Goal, GoalState, Todo, TodoCounts, TodoState
from longwatch.errors import Conflict
from longwatch.store.transaction import Transaction
from longwatch.text import one_line

_WAITS = """CASE
    WHEN EXISTS (SELECT 1 FROM gated_todos JOIN gates ON gates.id = gated_todos.gate
                 WHERE gated_todos.todo = todos.id AND gates.ended IS NULL) THEN 'gate'
    WHEN EXISTS (SELECT 1 FROM monitors WHERE monitors.id = todos.id) THEN 'monitor'
    WHEN EXISTS (SELECT 1 FROM dependencies JOIN todos AS needed ON needed.id = dependencies.needs
                 WHERE dependencies.todo = todos.id AND needed.state <> 'done') THEN 'dependency'
END"""


def unfinished_goal(tx: Transaction, id: str) -> Goal:
    goal = get(tx, Goal, id)
    if goal.state in (GoalState.DONE, GoalState.CANCELLED):
        raise Conflict(
            f"goal_{goal.state}", f"goal {goal.id} is {goal.state} and takes no work; add a new goal"
        )
    return goal


def unfinished_todo(tx: Transaction, id: str) -> Todo:
    todo = get(tx, Todo, id)
    unfinished_goal(tx, todo.goal)
    if todo.ended is not None:
        raise Conflict(f"todo_{todo.state}", f"todo {todo.id} is {todo.state} already; add a new todo")
    return todo


def refresh(tx: Transaction, *todos: str) -> None:
    tx.run_many(f"UPDATE todos SET waits = {_WAITS} WHERE id = ?", ((todo,) for todo in todos))


def count(tx: Transaction, goal: str, **deltas: int) -> None:
    counts = TodoCounts(**tx.value("SELECT todos FROM goals WHERE id = ?", goal))
    counts = replace(counts, **{state: getattr(counts, state) + delta for state, delta in deltas.items()})
    tx.run("UPDATE goals SET todos = ? WHERE id = ?", counts, goal)


def move(tx: Transaction, todo: Todo, state: TodoState, event: str, **changes: Any) -> Todo:
    if todo.state is TodoState.CLAIMED:
        tx.run("DELETE FROM leases WHERE todo = ?", todo.id)
    ended = tx.now if state in (TodoState.DONE, TodoState.DROPPED) else None
    if state is TodoState.OPEN:
        changes["holder"] = None
    moved = tx.update(todo, state=state, ended=ended, **changes)
    count(tx, todo.goal, **{todo.state: -1, state: 1})
    tx.emit(f"todo.{event}", goal=todo.goal, todo=todo.id, title=one_line(todo.title), holder=moved.holder)
    if TodoState.DONE in (state, todo.state):
        tx.run(
            f"UPDATE todos SET waits = {_WAITS} WHERE id IN (SELECT todo FROM dependencies WHERE needs = ?)",
            todo.id,
        )
    if TodoState.DROPPED in (state, todo.state):
        flag_if_stranding(tx, todo.id)
    return moved


def flag_if_stranding(tx: Transaction, id: str) -> None:
    """A dropped todo is not done, so the owner must decide about whatever still waits for it."""
    todo = get(tx, Todo, id)
    stranded = todo.state is TodoState.DROPPED and tx.column(
        "SELECT todo FROM dependencies JOIN todos ON todos.id = dependencies.todo "
        "WHERE needs = ? AND todos.ended IS NULL ORDER BY todos.number LIMIT 10",
        id,
    )
    if stranded:
        text = (
            f"{', '.join(stranded)} can't start: {id} was dropped. Drop them too, or remove the link to it."
        )
        attention.raise_item(tx, "dropped", id, text, goal=todo.goal)
    else:
        attention.clear(tx, "dropped", id)
