"""Who is at fault when a disk is nearly full, and what is done about it."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from longwatch.disks import disk_full
from longwatch.errors import Code, LongwatchError
from longwatch.sandbox.limits import writes
from longwatch.sandbox.limits.watch import Watch, paused, usage
from longwatch.sandbox.limits.writes import Unit, Written
from longwatch.text import format_size, one_line, storable
from longwatch.texts import Phrase

_GRACE = 3.0  # seconds for another longwatch process to find that the fault is with a turn of its own


class _Use:
    """What one sandbox has taken of one disk."""

    def __init__(self, watch: Watch, device: int, unit: Unit) -> None:
        self.watch, pids = watch, watch.processes()
        places = [place for place in writes.places(watch.confinement) if _device(place.path) == device]
        self.written = [writes.measure(place, watch.since, unit) for place in places]
        # A file of a layer is on the overlay's device, and has the path at which the agent sees it.
        layers = tuple(f"{place.shown}/" for place in places if place.kind == "layer")
        self.deleted = {
            name: writes.weight(found, unit)
            for name, found in usage.deleted_files(pids)
            if (found.st_dev == device or name.startswith(layers)) and found.st_ctime >= watch.since
        }
        self.amount = sum(each.amount for each in self.written) + sum(self.deleted.values())
        self.wrote_it = unit == "bytes" and 2 * usage.bytes_written(pids) >= self.amount

    def shares(self, other: "_Use", written: Written) -> bool:
        return other is not self and any(each.place == written.place for each in other.written)

    def where(self) -> str:
        amounts = {str(each.where): each.amount for each in self.written} | self.deleted
        return one_line(storable(max(amounts, key=amounts.__getitem__)), 300)


def relieve(device: int, watches: Sequence[Watch]) -> None:
    """End the sandbox that is filling this disk. If none is, end those that may write no more on it."""
    with paused(watches):
        if not (short := _short(device, watches)):
            return
        disk = short[0].disks[device]
        unit: Unit = "bytes" if disk.free().bytes < disk.floor.bytes else "files"
        uses = [_Use(watch, device, unit) for watch in watches]
        if culprit := _culprit(uses, device, unit):
            _end(culprit, uses, unit)
            return
        deadline = time.monotonic() + _GRACE
        while (short := _short(device, watches)) and time.monotonic() < deadline:
            time.sleep(0.05)
        for watch in short:
            disk = watch.disks[device]
            watch.end(disk_full(disk.folder, disk.free(), disk.spare))


def _short(device: int, watches: Sequence[Watch]) -> list[Watch]:
    return [watch for watch in watches if watch.disks[device].free().is_below(watch.disks[device].floor)]


def _culprit(uses: list[_Use], device: int, unit: Unit) -> _Use | None:
    """The one that took most, if that is much, and sandboxes took half of what has gone since it began."""
    top = max(uses, key=lambda use: use.amount)
    most = max(top.written, key=lambda each: each.amount, default=None)
    if most and 2 * most.amount > top.amount:  # a goal's workers share its scratch folder
        alike = [top, *(use for use in uses if top.shares(use, most) and 2 * use.amount > top.amount)]
        top = max(alike, key=lambda use: (use.wrote_it, use.watch.since))
    by_place = {
        w.place: w.amount for w in sorted((w for u in uses for w in u.written), key=lambda w: w.amount)
    }
    taken = sum(by_place.values()) + sum(sum(use.deleted.values()) for use in uses)
    disk = top.watch.disks[device]
    start, free, spare = (getattr(room, unit) for room in (disk.start, disk.free(), disk.spare))
    return top if top.amount and 4 * top.amount >= spare and 2 * taken >= start - free else None


def _end(culprit: _Use, uses: list[_Use], unit: Unit) -> None:
    heavy = [each for each in culprit.written if 10 * each.amount >= culprit.amount]
    amount = format_size(culprit.amount) if unit == "bytes" else Phrase("{:,} files", culprit.amount)
    if 2 * sum(each.amount - each.removable for each in heavy) > culprit.amount:
        remedy = Phrase("remove what is not needed there, and write less at once")
    else:
        remedy = Phrase("the bulk of it was removed; write less at once, and delete as you go")
    message = "ended before the disk filled: its commands had written {}, mostly in {}; {}"
    culprit.watch.end(LongwatchError(Code.DISK_LIMIT, message, amount, culprit.where(), remedy))
    for each in heavy:
        writes.take_back(each, culprit.watch.since, unit, any(culprit.shares(use, each) for use in uses))


def _device(path: Path) -> int | None:
    with suppress(OSError):
        return os.stat(path).st_dev
    return None
