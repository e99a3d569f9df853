"""One sandbox under watch: where it writes, what it must leave free, and how it is paused and ended."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import astuple

from longwatch.disks import MB, Room, free_room, spare_room
from longwatch.errors import Invalid, LongwatchError
from longwatch.home import Home
from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.keeper_main import kill
from longwatch.sandbox.limits.writes import places
from longwatch.settings import Settings, load_settings

if sys.platform == "linux":
    from longwatch.sandbox.linux import usage
else:
    from longwatch.sandbox import macos_usage as usage

__all__ = ["Disk", "Watch", "paused", "usage"]

_SPARE_MEMORY = 1000 * MB  # or a tenth of all, if that is less
_CLOCK_STEP = 0.02  # seconds by which a file's time may lag
_LONGEST_DEATH = 5  # seconds; a process can hang in the kernel


class Disk(Struct, frozen=True):
    folder: Path  # any on it
    start: Room  # free as the watch began
    spare: Room

    @property
    def floor(self) -> Room:
        """Where room was short from the start, a sandbox may still use half of it, but not the very last."""
        pairs = zip(astuple(self.start), astuple(self.spare), strict=True)
        return Room(*(min(spare, max(start // 2, spare // 16)) for start, spare in pairs))

    def free(self) -> Room:
        with suppress(OSError):
            return free_room(self.folder)
        return self.start


class Watch:
    """Make it before the commands start. `on_breach` is called from the warden's thread."""

    def __init__(self, confinement: Confinement) -> None:
        self.confinement = confinement
        self.processes: Callable[[], set[int]] = set
        self.on_breach: Callable[[LongwatchError], object] = lambda _: None
        self.breach: LongwatchError | None = None  # why it was ended
        self.since = time.time() - _CLOCK_STEP
        settings = _settings(confinement)
        self.disks: dict[int, Disk] = {}  # by device
        for folder in (place.path for place in places(confinement)):
            with suppress(OSError):
                disk = Disk(folder, free_room(folder), spare_room(folder, settings))
                self.disks.setdefault(folder.stat().st_dev, disk)
        self.memory_start, total = usage.memory()
        self.memory_spare = min(_SPARE_MEMORY, total // 10)
        self.memory_floor = min(self.memory_spare, self.memory_start // 2)
        self.memory_cap = settings.max_memory_mb and settings.max_memory_mb * MB

    def end(self, breach: LongwatchError) -> None:
        """The cause is told first, or the deaths would be taken for a crash."""
        self.breach = breach
        self.on_breach(breach)
        deadline = time.monotonic() + _LONGEST_DEATH
        while kill(self.processes()) and time.monotonic() < deadline:
            time.sleep(0.005)


@contextmanager
def paused(watches: Iterable[Watch]) -> Iterator[None]:
    """Hold their processes still, so that none uses up the rest while they are measured."""
    stopped = set[int]()
    try:
        for watch in watches:
            # Parents stop first and go on last, so that no shell sees its job stop.
            for _ in range(3):
                if not (fresh := watch.processes() - stopped):
                    break
                stopped |= fresh
                _signal(sorted(fresh), signal.SIGSTOP)
        yield
    finally:
        _signal(sorted(stopped, reverse=True), signal.SIGCONT)


def _signal(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)


def _settings(confinement: Confinement) -> Settings:
    with suppress(Invalid):  # half saved, perhaps; every command says what is wrong with it
        return load_settings(Home(confinement.state))
    return Settings()
