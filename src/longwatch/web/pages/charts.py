"""Where the bars of a chart go, in percent of its plot, so that it fits any width without scaling text."""

import math
from collections.abc import Sequence

from msgspec import Struct


class Amount(Struct, frozen=True):
    label: str
    value: int
    base: int = 0  # what it is stacked on


class Bar(Struct, frozen=True):
    amount: Amount
    x: float
    width: float
    top: float
    height: float
    labelled: bool


class Level(Struct, frozen=True):
    value: int
    y: float


class Chart(Struct, frozen=True):
    bars: list[Bar]
    levels: list[Level]
    limit: Level | None  # None if it is so far above the bars that showing it would flatten them


def bar_chart(amounts: Sequence[Amount], limit: int | None = None) -> Chart:
    highest = max((amount.base + amount.value for amount in amounts), default=0)
    if limit and limit > 10 * highest:
        limit = None
    reach = max(highest, limit or 0, 4)
    step = _round_up(reach / 4)
    top = step * math.ceil(reach / step)
    slot, every = 100 / max(len(amounts), 7), math.ceil(len(amounts) / 6)

    def level(value: int) -> Level:
        return Level(value, round(100 - 100 * value / top, 2))

    bars = [
        Bar(
            amount,
            x=round(slot * (index + 0.15), 2),
            width=round(slot * 0.7, 2),
            top=level(amount.base + amount.value).y,
            height=round(100 * amount.value / top, 2),
            labelled=(len(amounts) - 1 - index) % every == 0,
        )
        for index, amount in enumerate(amounts)
    ]
    return Chart(bars, [level(value) for value in range(0, top + 1, step)], level(limit) if limit else None)


def _round_up(value: float) -> int:
    """Round up to 1, 2 or 5 times a power of ten."""
    power: int = 10 ** math.floor(math.log10(value))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= value)
