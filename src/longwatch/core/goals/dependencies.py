"""Which todo waits for which."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from longwatch.core.base.lookup import get
from longwatch.core.base.model import Todo, TodoState
from longwatch.core.goals import readiness
from longwatch.errors import Code, Conflict, Invalid
from longwatch.store.transaction import Transaction, marks

T = TypeVar("T")


def needs(tx: Transaction, todo: str) -> list[str]:
    return tx.column("SELECT needs FROM dependencies WHERE todo = ? ORDER BY LENGTH(needs), needs", todo)


def links_between(tx: Transaction, todos: Sequence[str]) -> list[tuple[str, str]]:
    """List what each of these todos waits for, as (todo, needed todo) pairs."""
    sql = f"SELECT todo, needs FROM dependencies WHERE todo IN ({marks(todos)})"
    return tx.rows(sql, *todos) if todos else []


def set_needs(tx: Transaction, todo: Todo, after: Sequence[str]) -> bool:
    """Make the todo wait for exactly these. False if it did already."""
    before = set(needs(tx, todo.id))
    needed = {other.id: other for other in (get(tx, Todo, id) for id in after)}
    added = [other for id, other in needed.items() if id not in before]
    for other in added:
        if other.goal != todo.goal:
            message = "{} belongs to goal {}; name a todo of {}"
            raise Invalid(Code.OTHER_GOAL, message, other.id, other.goal, todo.goal)
    if added:
        _refuse_cycle(tx, todo.id, {other.id for other in added})
    dropped = readiness.dropped_needs(tx, todo.id)
    removed = ((todo.id, id) for id in before - needed.keys())
    tx.run_many("DELETE FROM dependencies WHERE todo = ? AND needs = ?", removed)
    link(tx, ((todo.id, other.id, other.state is TodoState.DONE) for other in added))
    readiness.refresh(tx, todo.id)
    for id in {*dropped, *readiness.dropped_needs(tx, todo.id)}:
        readiness.flag_if_stranding(tx, id)
    return before != needed.keys()


def link(tx: Transaction, links: Iterable[tuple[str, str, bool]]) -> None:
    """Store dependencies, each given as a todo, one that it needs, and whether that one is done."""
    tx.run_many("INSERT INTO dependencies (todo, needs, met) VALUES (?, ?, ?)", links)


def cycle_error(cycle: Sequence[T], name: Callable[[T], str] = str) -> Conflict:
    long = len(cycle) > 20
    shown = [*map(name, cycle[:10]), "…", *map(name, cycle[-9:])] if long else map(name, cycle)
    message = "that makes a cycle: {} (each waits for the next); remove a link"
    return Conflict(Code.CYCLE, message, " → ".join(shown))


def _refuse_cycle(tx: Transaction, todo: str, needed: set[str]) -> None:
    """Refuse a dependency that would close a cycle. Searching from both ends keeps long chains cheap."""
    later = _search(tx, "SELECT todo FROM dependencies WHERE needs = ?", {todo}, needed)
    earlier = _search(tx, "SELECT needs FROM dependencies WHERE todo = ?", needed, {todo})
    for forwards, backwards in zip(later, earlier, strict=False):
        if path := forwards or backwards[::-1]:
            raise cycle_error([todo, *path])


def _search(tx: Transaction, neighbours: str, starts: set[str], ends: set[str]) -> Iterator[list[str]]:
    """Walk dependencies, yielding at each todo: the path back to a start if it is an end, else nothing."""
    came_from: dict[str, str | None] = dict.fromkeys(starts)
    frontier = list(starts)
    while frontier:
        current = frontier.pop()
        path = [current] if current in ends else []
        while path and (step := came_from[path[-1]]):
            path.append(step)
        yield path
        for neighbour in tx.column(neighbours, current):
            if neighbour not in came_from:
                came_from[neighbour] = current
                frontier.append(neighbour)
