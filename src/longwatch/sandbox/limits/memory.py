"""Who is at fault when memory is nearly gone, or a sandbox passes the owner's cap."""

import time
from collections.abc import Sequence

from longwatch.errors import Code, LongwatchError
from longwatch.sandbox.limits.watch import Watch, paused, usage
from longwatch.text import format_size, one_line, storable
from longwatch.texts import Phrase

_SETTLING = 0.2  # seconds that the kernel gets to take a dead sandbox's memory back


def relieve(watches: Sequence[Watch]) -> None:
    """End the sandbox that is at fault, if one is. A quick count that errs high spares most exact ones."""
    if _verdict(watches, exactly=False):
        with paused(watches):
            if verdict := _verdict(watches, exactly=True):
                verdict[0].end(verdict[1])
                time.sleep(_SETTLING)


def _verdict(watches: Sequence[Watch], exactly: bool) -> tuple[Watch, LongwatchError] | None:
    uses = {watch: usage.memory_held(watch.processes(), exactly) for watch in watches}
    for watch, (held, folders) in uses.items():
        if watch.memory_cap and held > watch.memory_cap:
            limit = Phrase("at the limit of {} that `max_memory_mb` sets", format_size(watch.memory_cap))
            return watch, _breach(limit, held, folders)
    top, free = max(uses, key=lambda watch: uses[watch][0]), usage.memory()[0]
    if free >= top.memory_floor or 2 * uses[top][0] < top.memory_spare:
        return None
    # If other programs took most, they get until the last moment to give it back.
    taken = sum(held for held, _ in uses.values())
    if 2 * taken < top.memory_start - free and 4 * free > top.memory_floor:
        return None
    return top, _breach(Phrase("before the machine's memory ran out"), *uses[top])


def _breach(when: str, held: int, folders: dict[str, int]) -> LongwatchError:
    folder = max(folders, key=folders.__getitem__, default="")
    if 2 * folders.get(folder, 0) > held:
        message = (
            "ended {}: its commands held {}, mostly as files in {}, which is memory; use $TMPDIR for those"
        )
        return LongwatchError(Code.MEMORY_LIMIT, message, when, format_size(held), one_line(storable(folder)))
    message = "ended {}: its commands held {}; use less memory at once, such as with fewer parallel jobs"
    return LongwatchError(Code.MEMORY_LIMIT, message, when, format_size(held))
