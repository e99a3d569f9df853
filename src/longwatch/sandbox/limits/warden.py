"""Looks at what is free while any sandbox is at work, the more often the less there is.

An ordinary user has no quota or control group to set, and `setrlimit` counts neither a tree of processes nor
real use. A look is one system call for each disk, and one file for memory: sandboxes are measured only once
something is short. It has a thread, so that a busy event loop can't make it late.
"""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from longwatch.errors import LongwatchError
from longwatch.sandbox.limits import disk, memory
from longwatch.sandbox.limits.watch import Watch, usage
from longwatch.tasks import log_failure, to_the_end

# What a fast machine can use up in a second.
_DISK_RATE, _FILE_RATE, _MEMORY_RATE = 4e9, 4e5, 1e10
_SOONEST, _LATEST = 0.02, 1.0  # seconds between looks
_RECOUNT = 0.25  # seconds between counts of sandboxes' memory, unless it is going fast


class _Warden:
    def __init__(self) -> None:
        self._watches: dict[Watch, None] = {}
        self._changed = threading.Condition()  # covers `_watches` and `_running`
        self._running = False
        self._judging = threading.Lock()
        self._counted = 0.0, 0  # when memory was last counted, and what was free then

    def add(self, watch: Watch) -> None:
        with self._changed:
            self._watches[watch] = None
            self._changed.notify()
            if not self._running:
                threading.Thread(target=self._run, name="warden", daemon=True).start()
                self._running = True

    def remove(self, watch: Watch) -> None:
        with self._changed:
            del self._watches[watch]
            self._changed.notify()

    def look(self) -> float:
        """Deal with any shortage, and give the seconds until there could be another."""
        with self._judging:
            return min(self._look_at_disks(), self._look_at_memory())

    def _run(self) -> None:
        while True:
            seen = self._live()
            try:
                pause = self.look()
            except Exception as error:
                log_failure("watching the disk and memory", error)
                pause = _LATEST
            with self._changed:
                if self._watches and self._live() == seen:
                    self._changed.wait(max(_SOONEST, min(pause, _LATEST)))
                if not self._watches:
                    self._running = False
                    return

    def _live(self) -> list[Watch]:
        with self._changed:
            return [watch for watch in self._watches if watch.breach is None]

    def _look_at_disks(self) -> float:
        pause = _LATEST
        for device in {device for watch in self._live() for device in watch.disks}:
            watches = [watch for watch in self._live() if device in watch.disks]
            disks = [watch.disks[device] for watch in watches]
            rooms = [(each.free(), each.floor) for each in disks]
            if any(free.is_below(floor) for free, floor in rooms):
                disk.relieve(device, watches)
            for free, floor in rooms:
                pause = min(pause, (free.bytes - floor.bytes) / _DISK_RATE)
                pause = min(pause, (free.files - floor.files) / _FILE_RATE) if floor.files else pause
        return pause

    def _look_at_memory(self) -> float:
        if not (watches := self._live()):
            return _LATEST
        free, floor = usage.memory()[0], max(watch.memory_floor for watch in watches)
        capped, (then, free_then) = any(watch.memory_cap for watch in watches), self._counted
        if (free < floor or capped) and (time.monotonic() > then + _RECOUNT or free_then - free > floor / 8):
            memory.relieve(watches)
            self._counted = time.monotonic(), free
        return min((free - floor) / _MEMORY_RATE, _RECOUNT if capped else _LATEST)


_warden = _Warden()


@asynccontextmanager
async def watching(
    watch: Watch,
    processes: Callable[[], set[int]],
    on_breach: Callable[[LongwatchError], object] | None = None,
) -> AsyncIterator[None]:
    """Afterwards `watch.breach` says whether a limit was met, and what had to be cleared is gone."""
    watch.processes = processes
    if on_breach:
        loop = asyncio.get_running_loop()
        watch.on_breach = lambda breach: loop.call_soon_threadsafe(on_breach, breach)
    _warden.add(watch)
    try:
        yield
        # A command can take the whole disk in one call, and be gone before the next look.
        if watch.breach or any(each.free().is_below(each.floor) for each in watch.disks.values()):
            await to_the_end(asyncio.to_thread(_warden.look))
    finally:
        _warden.remove(watch)
        watch.on_breach = lambda _: None
