"""Durations, sizes and untrusted text, as people type and read them."""

import re

from longwatch.errors import Code, Invalid
from longwatch.texts import Phrase, joined

TEXT_LIMIT = 2**20
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_COUNTS = {"d": Phrase("{}d"), "h": Phrase("{}h"), "m": Phrase("{}m"), "s": Phrase("{}s")}
_AMOUNT = r"(\d+(?:\.\d+)?) *([smhd]) *"
# Escape sequences first, then whatever control or bidirectional-override characters are left.
_CONTROLS = (
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]P^_X][^\x07\x1b\n]*(?:\x07|\x1b\\)"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
)


def parse_duration(text: str) -> float:
    """Give the seconds in `90s`, `1.5h` or `1h30m`."""
    typed = text.strip().lower()
    if re.fullmatch(f"(?:{_AMOUNT})+", typed):
        seconds = sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_AMOUNT, typed))
        if 0 < seconds <= 36500 * _UNITS["d"]:
            return seconds
    raise Invalid(Code.BAD_DURATION, "{!r} is not a duration; write it like 90s, 30m, 2h or 1d", text)


def format_duration(seconds: float) -> str:
    """Write a duration in its two largest units: `2h 5m`."""
    left, parts = round(seconds), list[str]()
    for unit, size in _UNITS.items():
        count, left = divmod(left, size)
        if count or parts:
            parts.append(Phrase(_COUNTS[unit], count) if count else "")
    return joined(" ", parts[:2]) or Phrase("{}s", f"{seconds:.1f}")


def format_size(count: int) -> str:
    if count >= 10**9:
        return f"{count / 1e9:,.1f} GB"
    return f"{count / 1e6:.1f} MB" if count >= 10**6 else f"{count / 1e3:.0f} KB"


def require_text(what: str, text: str) -> str:
    """Refuse text that is blank, too long, or that a database or a command line can't carry."""
    what = Phrase(what)
    if not text.strip():
        raise Invalid(Code.EMPTY_TEXT, "the {} is empty; write some text", what)
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise Invalid(Code.BAD_TEXT, "the {} is not valid UTF-8; convert it and try again", what) from None
    if size > TEXT_LIMIT:
        message = "the {} is over the limit of 1 MB; put it in a file and name that"
        raise Invalid(Code.TOO_LARGE, message, what)
    if "\0" in text:
        raise Invalid(Code.BAD_TEXT, "the {} holds a NUL character; remove it and try again", what)
    return text


def spelt_out(answer: str, options: tuple[str, ...]) -> str:
    """Check an answer, and replace an option's number by its text, since the agent never sees the list.

    Give no options where they were shown without numbers: there, "2" means two.
    """
    typed = require_text("answer", answer).strip()
    numbered = {str(number): option for number, option in enumerate(options, 1)}
    return answer if typed in options else numbered.get(typed, answer)


def storable(text: str) -> str:
    """Make a program's output, which can't be refused, fit for either database."""
    fit = text.encode(errors="replace").decode().replace("\0", "\ufffd")
    return text if fit == text else fit  # a phrase stays one


def printable(text: str) -> str:
    """Make text safe for a terminal, which then shows it and does not obey it."""
    return text if text.isprintable() else re.sub(_CONTROLS, "", text)


def visible(command: str, kept: str = "\n\t") -> str:
    """Spell out characters that hide or reorder text, so that a command reads as it will run."""
    if command.isprintable():
        return command
    return "".join(c if c.isprintable() or c in kept else ascii(c)[1:-1] for c in command)


def one_line(text: str, width: int = 100) -> str:
    line = " ".join(printable(text[: width * 8]).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def fence_for(code: str, shortest: int = 3) -> str:
    """The backticks that set this off in Markdown: more than it has in a row."""
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", code))])


def clip(text: str, size: int) -> str:
    """Cut text to about `size` bytes, keeping the start and, since errors are there, more of the end."""
    data = text.encode()
    if len(data) <= size:
        return text
    head, tail = data[: size // 3], data[len(data) - size * 2 // 3 :]
    gap = f"\n[… {len(data) - len(head) - len(tail):,} bytes left out …]\n"
    return head.decode(errors="ignore") + gap + tail.decode(errors="ignore")
