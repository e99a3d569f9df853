"""What is measured, the same way for longwatch and for each peer."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from benchmarks.harness import Sample, median

TODOS = 100
# Each round adds one todo and finishes one, so the size holds. After six, LoopX stops to replan.
ROUNDS = 5
COMMANDS = ("add", "next", "claim", "done", "status", "list")

Round = Mapping[str, Sample]


class Figures(Struct, frozen=True):
    ms: dict[str, float]  # the median, by kind of work
    rss_mb: float  # of the largest of COMMANDS
    daemon_mb: float = 0
    text_bytes: dict[str, float] = {}


def summarise(rounds: Sequence[Round]) -> Figures:
    return Figures(
        ms={work: median(samples[work].ms for samples in rounds) for work in rounds[0]},
        rss_mb=max(median(samples[command].rss_mb for samples in rounds) for command in COMMANDS),
    )


def expect(holds: object, what: str) -> None:
    """A command that did nothing would be timed as a fast one."""
    if not holds:
        raise RuntimeError(f"nothing was measured: expected {what}")
