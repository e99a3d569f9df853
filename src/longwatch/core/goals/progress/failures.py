"""Comparing two failures of a check: the same one again, or one that is nearer to a pass."""

import re
from collections.abc import Sequence

from longwatch.core.measures.readings import last_number

_AMOUNT = r"\d+(?:\.\d+)? ?(?:[mµn]?s|seconds?)\b|[\d.,]+ [KMG]B\b"
# Durations, sizes, times of day, addresses and temporary names differ between runs of the same failure.
_NOISE = rf"{_AMOUNT}|duration_ms\W+[\d.]+|\d\d:\d\d:\d\d\S*|0x[0-9a-f]+|(?:tmp|pytest-)\w+"
_OWN_TIME = r"(?im)\b(?:in|time|duration)\b[ :=]+[\d.]+ ?\w+|\([\d.]+ ?m?s\)"  # how long a test runner took
_FAILING = (
    r"(\d{1,9}) (?:tests )?(?:failed|failing|errors?|problems?)\b|(?:failures=|errors=|^[#ℹ] fail )(\d{1,9})"
)
_GAIN = 0.95


def is_same(failure: str, other: str) -> bool:
    return re.sub(_NOISE, "", failure) == re.sub(_NOISE, "", other)


def is_nearer(failure: str, earlier: Sequence[str]) -> bool:
    """Whether fewer tests fail than ever in `earlier`, or a time or a size has fallen to a clear new low."""
    earlier = [
        each for each in earlier if each.partition("\n")[0] == failure.partition("\n")[0] or "\n" not in each
    ]
    counts = [count for each in earlier if (count := _failing(each))]
    if counts and 0 < _failing(failure) < min(counts):
        return True
    now = _amounts(failure)
    alike = [found for each in earlier if is_same(failure, each) and len(found := _amounts(each)) == len(now)]
    return bool(alike) and any(mine < _GAIN * min(theirs) for mine, *theirs in zip(now, *alike, strict=True))


def _failing(failure: str) -> int:
    return sum(int(first or second) for first, second in re.findall(_FAILING, failure, re.MULTILINE))


def _amounts(failure: str) -> list[float]:
    readings = map(last_number, re.findall(_AMOUNT, re.sub(_OWN_TIME, "", failure)))
    return [each.convert("s") or each.convert("B") or 0 for each in readings if each]
