"""When a schedule is due: a cron line in a named zone, or an interval."""

from collections.abc import Iterator
from datetime import datetime
from itertools import count
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from longwatch.errors import Code, Invalid
from longwatch.text import one_line
from longwatch.texts import Phrase

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def parse_cron(typed: str) -> str:
    line = _SHORTHANDS.get(typed.strip().lower(), " ".join(typed.split()))
    try:
        if line.count(" ") != 4:  # the library would read a sixth field as seconds, and put it first
            raise _not_cron(typed, Phrase("it needs five fields"))
        next(CronSim(line, datetime(2000, 1, 1)))
    except (CronSimError, StopIteration) as error:
        raise _not_cron(typed, str(error).lower() or Phrase("it is never due")) from None
    return line


def _not_cron(typed: str, why: str) -> Invalid:
    message = (
        "'{}' is not a cron line ({}); write minute, hour, day, month and weekday, like '30 6 * * mon-fri'"
    )
    return Invalid(Code.BAD_CRON, message, one_line(typed, 60), why)


def parse_zone(typed: str) -> str:
    """The zone's proper name, whatever the letter case."""
    name = typed.strip()
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        if known := next((zone for zone in available_timezones() if zone.lower() == name.lower()), None):
            return known
    message = "'{}' is not a time zone; name one like Europe/Warsaw, Asia/Shanghai or UTC"
    raise Invalid(Code.BAD_ZONE, message, one_line(typed, 60))


def cron_times(line: str, zone: str, after: float) -> Iterator[float]:
    """Yield due times. As in Debian's cron, a skipped time is due right after, a repeated one once."""
    times = (due.timestamp() for due in CronSim(line, datetime.fromtimestamp(after, ZoneInfo(zone))))
    return (due for due in times if due > after)  # from inside a repeated hour, the library looks back


def interval_times(start: float, every: float, after: float) -> Iterator[float]:
    """Yield due times, counted from the start so that late runs never add up to a drift."""
    times = (start + every * step for step in count(max(int((after - start) // every), 1)))
    return (due for due in times if due > after)


def local_time(moment: float, zone: str) -> str:
    return datetime.fromtimestamp(moment, ZoneInfo(zone)).isoformat(timespec="seconds")
