"""Reading the last number that a command printed, with its unit."""

import math
import re

from msgspec import Struct

from longwatch.text import printable

_TIMES = {
    1e-9: "ns nsec nanoseconds",
    1e-6: "us µs μs usec microseconds",
    1e-3: "ms msec milliseconds",
    1: "s sec secs second seconds",
    60: "min minutes",
}
_SIZES = {1: "B bytes", 1e3: "kB KB", 1e6: "MB", 1e9: "GB", 2**10: "KiB", 2**20: "MiB", 2**30: "GiB"}
_COUNTS = {1e3: "k K", 1e6: "M", 1e9: "G"}
# Tools such as timeit choose a unit by the number's size, and 950 ms must not pass for more than 1.2 s.
_UNITS: dict[str, tuple[str, float]] = {"": ("count", 1)} | {
    name: (kind, factor)
    for kind, table in (("time", _TIMES), ("size", _SIZES), ("count", _COUNTS))
    for factor, names in table.items()
    for name in names.split()
}
_NUMBER = re.compile(
    r"""(?<!\w)(?<!\w\.)                          # no part of a name such as p99, or of a version
    (?:(?P<nothing>(?i:nan|inf|infinity))\b
      |(?P<sign>(?<![-+−])[-+−])?
       (?>(?P<minutes>\d+)m(?=\d))?               # as the shell's `time` has it: 1m2.5s
       (?P<digits>(?>(?:[1-9]\d{0,2}(?:[,_]\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<!\.)\.\d+)(?>[eE][-+]?\d+)?)
       (?![a-zA-Z_]*\d|\.\d)                      # nor of a hash, or a version
       (?=[ ]?(?P<unit>[a-zA-Zµμ]+)(?![\w=:])|)
    )""",
    re.VERBOSE | re.ASCII,
)


class Reading(Struct, frozen=True):
    value: float
    unit: str = ""  # only one that can be converted

    def convert(self, unit: str) -> float | None:
        """The value in another unit, or None if that measures something else."""
        (kind, factor), (wanted, divisor) = _UNITS[self.unit], _UNITS[unit]
        if kind != wanted:
            return None
        value = self.value if factor == divisor else float(f"{self.value * factor / divisor:.12g}")
        return value if math.isfinite(value) else None


def last_number(output: str, errors: str = "") -> Reading | None:
    """Standard error counts only if the output has no number, so that a warning can't pass for the result.

    None also if the last is `nan` or infinite: the number before it is some other figure.
    """
    for text in (output, errors):
        if found := list(_NUMBER.finditer(printable(text.replace("\r", "\n")))):
            return _read(found[-1])
    return None


def _read(found: re.Match[str]) -> Reading | None:
    if found["nothing"]:
        return None
    value = float(re.sub("[,_]", "", found["digits"])) + 60 * float(found["minutes"] or 0)
    unit = found["unit"] if found["unit"] in _UNITS else ""
    return Reading(-value if found["sign"] in ("-", "−") else value, unit) if math.isfinite(value) else None
