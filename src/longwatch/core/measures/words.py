"""A measure's numbers and a try's outcome, in words."""

from collections.abc import Mapping, Sequence
from typing import Any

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
    "refused": Phrase("taken back by the reviewer"),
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
    if event["reached"]:
        return Phrase("measured again at {}: the target of {} is reached", best, target)
    return Phrase("measured again at {}: not surely at the target of {}", best, target)


def sparkline(values: Sequence[float]) -> str:
    low, high = min(values), max(values)
    steps = (len(_BARS) - 1) / (high / 2 - low / 2) if high / 2 > low / 2 else 0  # halves can't overflow
    return "".join(_BARS[round((value / 2 - low / 2) * steps)] for value in values)
