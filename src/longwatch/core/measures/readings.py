"""Reading the last number that a command printed, with its unit."""

import math
import re

from msgspec import Struct

from longwatch.text import printable

_TIMES = {
    1e-9: "ns nsec nanosecond nanoseconds",
    1e-6: "us µs μs usec microsecond microseconds",
    1e-3: "ms msec millisecond milliseconds",
    1: "s sec secs second seconds",
    60: "min mins minute minutes",
    3600: "h hr hrs hour hours",
    86400: "d day days",
}
_PREFIXES = {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_PREFIXES |= {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}
_BASES = {"size": "B byte bytes Bytes", "bits": "bit bits", "rate": "bps", "hertz": "Hz", "ops": "FLOPS"}
_SECONDS = {name: factor for factor, names in _TIMES.items() for name in names.split()}
# Tools such as timeit choose a unit by the number's size, and 950 ms must not pass for more than 1.2 s.
_UNITS: dict[str, tuple[str, float]] = {
    **{prefix: ("count", factor) for prefix, factor in _PREFIXES.items()},
    **{name: ("time", factor) for name, factor in _SECONDS.items()},
    **{
        name: (kind, factor)
        for kind, bases in _BASES.items()
        for base in bases.split()
        for prefix, factor in _PREFIXES.items()
        for name in (prefix + base, prefix + base.lower(), (prefix + base).lower())
    },
}
_PARTS = _SECONDS | {"m": 60}  # alone, an m may be metres or millions
_PART = "|".join(sorted(_PARTS, key=len, reverse=True))
_CLOCK = r"\d+(?::[0-5]\d){1,2}(?>[.,]\d+)?(?![:.]?\d)"
_THOUSANDS = r"(?<!,)[1-9]\d{0,2}(?:[,_'’]\d{3})+(?!\d)"  # after a comma, it is a list's fields
_NUMBER = re.compile(
    rf"""(?<!\w)(?<!\w\.)                         # no part of a name such as p99, or of a version
    (?:(?P<nothing>(?i:nan|inf|infinity))\b
      |(?P<sign>(?<![-+−])[-+−])?
       (?:(?P<duration>{_CLOCK}                   # 1:05.00, 1m2.5s, 1 min 5 s, or 1 day, 0:01:05
            |(?:\d+[ ]?(?:{_PART})(?:,?[ ](?:and[ ])?)?)+(?:{_CLOCK}|\d+(?:[.,]\d+)?[ ]?(?:{_PART})\b))
         |(?:(?<!,)(?!{_THOUSANDS})               # a decimal comma needs a unit, or it may be a list's
             (?P<comma>\d+(?:\.\d\d\d)*,\d++)(?![eE][-+]\d)(?=[ ]?[a-zA-Zµμ%]+(?!\w))
            |(?P<digits>(?>(?:{_THOUSANDS}|\d+)(?:\.\d+)?|(?<!\.)\.\d+)(?>[eE][-+]?\d+)?)
             (?![a-zA-Z_]*\d|\.\d))               # nor of a hash, or a version
          (?=[ ]?(?P<unit>[a-zA-Zµμ]+)(?![\w=:])|)
    ))""",
    re.VERBOSE | re.ASCII,
)
_PAIR = re.compile(r"(?<![\w,.\[+−-])[-+−]?\d+(?:\.\d\d\d)*,\d+(?:[eE][-+]?\d+)?\Z", re.ASCII)
_HEADER = re.compile(r'^"?[^\W\d][^,\n]*+(?:,"?[^\W\d][^,\n]*+)++$', re.MULTILINE)
_ROW = re.compile(r"^[-+\d.,eE]++$", re.MULTILINE)


class Reading(Struct, frozen=True):
    value: float
    unit: str = ""  # only one that can be converted
    ambiguous: str | None = None  # as it was printed, if it may as well be a decimal as two numbers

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
    for stream in (output, errors):
        if found := list(_NUMBER.finditer(_split_rows(printable(stream.replace("\r", "\n"))))):
            return _read(found[-1])
    return None


def _split_rows(text: str) -> str:
    """In a row of numbers as wide as a CSV header, each comma ends a field."""
    widths = {header.count(",") for header in _HEADER.findall(text)}
    return _ROW.sub(lambda row: row[0].replace(",", " ") if row[0].count(",") in widths else row[0], text)


def _read(found: re.Match[str]) -> Reading | None:
    if found["nothing"]:
        return None
    unit = found["unit"] if found["unit"] in _UNITS else ""
    if found["duration"]:
        value, unit = _seconds(found["duration"]), "s"
    elif found["comma"]:
        value = float(found["comma"].replace(".", "").replace(",", "."))
    else:
        value = float(re.sub("[,_'’]", "", found["digits"]))
    start, end = found.span()
    pair = found.string[start - 1 : start] == "," and _PAIR.search(found.string, max(0, start - 40), end)
    value = -value if found["sign"] in ("-", "−") else value
    return Reading(value, unit, pair[0] if pair else None) if math.isfinite(value) else None


def _seconds(duration: str) -> float:
    """A part belongs to the one before it only if its unit is smaller: `5 ms 7 ms` is two times."""
    total, before = 0.0, 0.0
    for number, unit in re.findall(rf"(\d[\d:.,]*) ?({_PART})?", duration):
        factor, places = _PARTS.get(unit, 1), reversed(number.replace(",", ".").split(":"))
        value = factor * sum(float(digits) * 60**place for place, digits in enumerate(places))
        total, before = total + value if factor < before else value, factor
    return total
