"""A measure's numbers and a try's outcome, in words."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

from longwatch.core.base.goal_parts import Measure
from longwatch.texts import Phrase, joined

OUTCOMES = {
    "kept": Phrase("kept"),
    "no_better": Phrase("no better"),
    "worse": Phrase("worse"),
    "failed": Phrase("failed the checks"),
    "no_number": Phrase("gave no number"),
    "unchanged": Phrase("changed nothing"),
    "conflict": Phrase("clashed with other changes"),
    "cut": Phrase("cut short"),
    "refused": Phrase("refused by the reviewer"),
}
_BARS = "▁▂▃▄▅▆▇█"


def amount(value: float | None, unit: str = "") -> str:
    if value is None:
        return "?"
    number = f"{value:,.2f}".rstrip("0").rstrip(".") if 100 <= abs(value) < 1e15 else f"{value:.5g}"
    return f"{number} {unit}".rstrip()


def change(value: float | None, before: float | None) -> str:
    """As a percentage, or nothing where that would mean nothing."""
    if value is None or not before or value == before:
        return ""
    percent = 100 * (value - before) / abs(before)
    return f"{percent:+,.0f}%" if 10 <= abs(percent) < 99 or abs(percent) >= 100 else f"{percent:+.3g}%"


def result_of(outcome: str, score: float | None, against: float | None, unit: str) -> str:
    """Such as `kept, 12 ms, -20%`. The change is from the best, as measured in turn with the try."""
    return joined(
        ", ", [OUTCOMES[outcome], None if score is None else amount(score, unit), change(score, against)]
    )


def tell_try(event: Mapping[str, Any]) -> str:
    result = result_of(event["result"], event["score"], event["against"], event["unit"])
    return Phrase("try {} ({})", event["number"], result)


def tell_start(event: Mapping[str, Any]) -> str:
    start, noise = (amount(event[name], event["unit"]) for name in ("best", "noise"))
    if event["noise"]:
        return Phrase("the measure starts at {}, and varies by about {}", start, noise)
    return Phrase("the measure starts at {}", start)


def tell_confirmation(event: Mapping[str, Any]) -> str:
    best, target = (amount(event[name], event["unit"]) for name in ("best", "target"))
    if event["target"] is None:
        return Phrase("measured again at {}", best)
    if event["reached"]:
        return Phrase("measured again at {}: the target of {} is reached", best, target)
    return Phrase("measured again at {}: not surely at the target of {}", best, target)


def standing(measure: Measure) -> str:
    if measure.start is None:
        return Phrase("Not measured yet")
    start, best, target = (
        amount(each, measure.unit) for each in (measure.start, measure.best, measure.target)
    )
    said = joined(", ", [Phrase("From {} to {}", start, best), change(measure.best, measure.start)])
    if measure.target is None:
        return said
    return Phrase(
        "{}; the target of {} is reached" if measure.reached else "{}; the target is {}", said, target
    )


def curve(measure: Measure, latest: Sequence[tuple[str, float | None]]) -> str:
    """The best before and after each of the `latest` tries, given by outcome and score, as a row of bars."""
    if measure.start is None or not latest:
        return ""
    kept = [score if outcome == "kept" else None for outcome, score in latest]
    is_whole = len(latest) >= measure.tries - measure.search.since
    first = measure.start if is_whole else next((each for each in kept if each is not None), measure.best)
    bests = accumulate(kept, lambda best, score: best if score is None else score, initial=first)
    return _sparkline([each for each in bests if each is not None])


def _sparkline(values: Sequence[float]) -> str:
    low, high = min(values), max(values)
    steps = (len(_BARS) - 1) / (high / 2 - low / 2) if high / 2 > low / 2 else 0  # halves can't overflow
    return "".join(_BARS[round((value / 2 - low / 2) * steps)] for value in values)
