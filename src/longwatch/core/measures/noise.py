"""Telling a gain from noise with few measurements. Lower is better here: negate what is to be maximized.

A try is compared only with measurements of the best that alternate with its own, so neither drift nor a best
that once was lucky can decide. The test is Mann and Whitney's, on ranks, looked at after each pair. Ranks
need no scale and no bell curve, so outliers, heavy tails, zero and negative values do it no harm.
One run that something disturbed would still lose to every other, so it is set aside and taken again.
"""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from msgspec import Struct

AT_START = 5  # measurements
_REMEMBERED = 15
# By the number of pairs. Setting each of the try's measurements against each of the best's, the most losses
# at which it wins, and the fewest at which it has lost.
_LOSSES = {2: (-1, 3), 3: (0, 4), 4: (0, 6), 5: (1, 8), 6: (3, 11), 7: (6, 14), 8: (10, 10.5)}
_STRAY, _RETAKEN = 6, 3  # standard deviations from the median that make a stray; the most that are set aside
_STEP = 0.954  # the median difference of two draws from a normal distribution, in standard deviations


class Known(Struct, frozen=True):
    """What earlier measurements have shown."""

    samples: tuple[float, ...] = ()  # the latest of the best files, in order
    noisy: bool = False  # the same files have given two numbers at some time

    def add(self, samples: Sequence[float]) -> "Known":
        """With more measurements of the same files."""
        both = (*self.samples, *samples)
        return Known(both[-_REMEMBERED:], self.noisy or len(set(both)) > 1)


def spread(*series: Sequence[float]) -> float:
    """The noise as a standard deviation, from the steps between neighbours, which drift hardly changes."""
    steps = [abs(second - first) for samples in series for first, second in pairwise(samples)]
    return median(steps) / _STEP if steps else 0.0


class Contest:
    """One try against the best. With `both_ways`, it also settles whether the try is worse."""

    def __init__(self, known: Known, both_ways: bool = False) -> None:
        self.tried: list[float] = []
        self.best: list[float] = []
        self.strays: list[float] = []
        self.better: bool | None = None
        self.worse: bool | None = None if both_ways else False
        self._known = known

    @property
    def is_open(self) -> bool:
        return self.better is None or (self.worse is None and not self.better)

    @property
    def try_is_next(self) -> bool:
        """The order is try, best, best, try, so that neither side is always first."""
        tried, best = len(self.tried), len(self.best)
        return tried % 2 == 0 if tried == best else tried < best

    def add(self, value: float) -> None:
        (self.tried if self.try_is_next else self.best).append(value)
        if len(self.tried) == len(self.best) >= 3 and self._set_strays_aside():
            return
        if self.better is None:
            self.better = _wins(self.tried, self.best, self._known)
        if self.worse is None:
            self.worse = _wins(self.best, self.tried, Known(noisy=self._known.add(self.best).noisy))

    def _set_strays_aside(self) -> bool:
        """On both sides and in both directions, and before the test is looked at, so that neither gains."""
        of_best, before = self._known.add(self.best).samples, len(self.strays)
        noise = spread(self.tried, of_best)
        for side, middle in ((self.tried, median(self.tried)), (self.best, median(of_best))):
            distance, furthest = max((abs(value - middle), value) for value in side)
            if distance > _STRAY * noise > 0 and len(self.strays) < _RETAKEN:
                side.remove(furthest)
                self.strays.append(furthest)
        return len(self.strays) > before


def _wins(tried: Sequence[float], best: Sequence[float], known: Known) -> bool | None:
    """Whether the try is lower than the best by more than the noise. None asks for another measurement."""
    pairs = len(tried)
    if not pairs or pairs != len(best):
        return None
    if pairs == 1:
        return None if known.add(best).noisy else tried[0] < best[0]
    most, fewest = _LOSSES[pairs]
    losses = sum((mine > theirs) + (mine >= theirs) for mine in tried for theirs in best) / 2
    # Three wins in three come by chance once in twenty, so they need a wider gap.
    margin = spread(tried, known.add(best).samples) * (2 if pairs == 3 else 1)
    if losses <= most and median(best) - median(tried) > margin:
        return True
    return False if losses >= fewest or pairs == max(_LOSSES) else None


def holds(fresh: Sequence[float], target: float, known: Known) -> bool | None:
    """Whether the best is truly at the target, by a sign test on new measurements. None asks for another."""
    misses = sum(value > target for value in fresh)
    if fresh and known.samples and not known.add(fresh).noisy:
        return not misses
    if misses > 2:
        return False
    return True if len(fresh) >= (11 if misses else 5) else None
