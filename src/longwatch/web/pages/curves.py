"""Where the points of a measure's curve go, in percent of its plot."""

from collections.abc import Sequence

from msgspec import Struct

from longwatch.core.base.goal_parts import Measure
from longwatch.core.base.lookup import known
from longwatch.core.measures.tries import Try


class Point(Struct, frozen=True):
    found: Try
    x: float
    y: float | None  # None if it gave no number
    best: float  # where the best stood before it


class Curve(Struct, frozen=True):
    points: list[Point]
    slot: float  # from one point to the next
    best: float  # where the best stands now
    levels: list[tuple[float, float]]  # values, each with its height
    target: float | None


def draw_curve(measure: Measure, found: Sequence[Try]) -> Curve:
    """`found` are the latest tries, oldest first. One far worse than the start is drawn at the edge."""
    first = next((each.against for each in found if each.against is not None), known(measure.start))
    best = known(measure.start) if len(found) == measure.tries - measure.search.since else first
    marks = [best, known(measure.best), *([] if measure.target is None else [measure.target])]
    reach = max(marks) - min(marks) or abs(best) or 1
    scores = (each.score for each in found if each.score is not None)
    marks += [min(max(score, min(marks) - reach), max(marks) + reach) for score in list(scores)]
    low, high = (min(marks), max(marks)) if len(set(marks)) > 1 else (best - reach / 2, best + reach / 2)

    def height(value: float) -> float:
        return round(min(max(100 * (high / 2 - value / 2) / (high / 2 - low / 2), 0), 100), 2)

    slot, points = 100 / max(len(found) + 1, 8), []
    for index, each in enumerate(found, 1):
        y = None if each.score is None else height(each.score)
        points.append(Point(each, round(slot * index, 2), y, height(best)))
        best = each.score if each.outcome == "kept" and each.score is not None else best
    levels = [(value, height(value)) for value in (low, low / 2 + high / 2, high)]
    target = None if measure.target is None else height(measure.target)
    return Curve(points, slot, height(best), levels, target)
