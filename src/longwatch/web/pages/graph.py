"""Lays out which todo waits for which: in columns from left to right, with no line behind a box."""

from statistics import fmean
from typing import ClassVar

from msgspec import Struct

from longwatch.core.base.model import Todo
from longwatch.core.views.overview import Plan

_WIDTH, _HEIGHT, _GAP, _SPACE = 184, 66, 44, 14


class Box(Struct, frozen=True):
    width: ClassVar[int] = _WIDTH
    height: ClassVar[int] = _HEIGHT
    todo: Todo
    x: int
    y: int


class Line(Struct, frozen=True):
    path: str
    met: bool  # the todo that it starts from is done


class Graph(Struct, frozen=True):
    boxes: list[Box]
    lines: list[Line]
    width: int
    height: int


def lay_out(plan: Plan) -> Graph | None:
    """Place the todos that have dependencies; the rest are left to the board. None if there are none."""
    if not plan.links:
        return None
    linked = {id for link in plan.links for id in link}
    todos = {todo.id: todo for todo in plan.todos if todo.id in linked}
    needs = _direct_needs(list(todos), plan.links)
    column: dict[str, int] = {}
    for id in todos:
        column[id] = max((column[needed] + 1 for needed in needs[id]), default=0)

    # A line that skips a column keeps a lane there, under the id of the todo that it comes from.
    sources: list[dict[str, list[str]]] = [{} for _ in range(max(column.values()) + 1)]
    for id in todos:
        sources[column[id]][id] = needs[id]
        for needed in needs[id]:
            for skipped in range(column[needed] + 1, column[id]):
                sources[skipped][needed] = [needed]

    middles: list[dict[str, int]] = []
    for index, slots in enumerate(sources):
        wished = {id: fmean(middles[-1][s] for s in come) if come else 0 for id, come in slots.items()}
        placed, bottom = {}, 0
        for id in sorted(slots, key=wished.__getitem__):
            half = _HEIGHT // 2 if column[id] == index else 0
            placed[id] = max(bottom + half, round(wished[id]) if len(slots) == 1 else 0)
            bottom = placed[id] + half + _SPACE
        middles.append(placed)

    def line(start: str, end: str) -> Line:
        path = f"M{_left(column[start]) + _WIDTH} {middles[column[start]][start]}"
        for index in range(column[start] + 1, column[end] + 1):
            arrives, bend = index == column[end], _left(index) - _GAP // 2
            was, y = middles[index - 1][start], middles[index][end if arrives else start]
            path += f"C{bend} {was} {bend} {y} {_left(index) - 8} {y}h{7 if arrives else _WIDTH + 8}"
        return Line(path, todos[start].state == "done")

    return Graph(
        [Box(todo, _left(column[id]), middles[column[id]][id] - _HEIGHT // 2) for id, todo in todos.items()],
        [line(needed, id) for id in todos for needed in needs[id]],
        width=_left(len(sources)) - _GAP,
        height=max(max(placed.values()) for placed in middles) + _HEIGHT // 2,
    )


def _left(column: int) -> int:
    return column * (_WIDTH + _GAP)


def _direct_needs(order: list[str], links: list[tuple[str, str]]) -> dict[str, list[str]]:
    """What each todo needs, without the links that a longer path implies."""
    needs: dict[str, list[str]] = {id: [] for id in order}
    for todo, needed in links:
        needs[todo].append(needed)
    above: dict[str, set[str]] = {}
    for id in order:
        implied = {ancestor for needed in needs[id] for ancestor in above[needed]}
        needs[id] = [needed for needed in needs[id] if needed not in implied]
        above[id] = implied.union(needs[id])
    return needs
