"""What benchmarks share. Each is a module here whose `run()` yields `Row`s."""

import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.scratch import LONGWATCH, scratch_user

Words = Sequence[str | Path]


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    peers: str = ""
    target: str = ""
    met: bool | None = None  # None where there is no target


def versus(work: str, ours: float, peers: Mapping[str, float], *, times: float, unit: str = "ms") -> Row:
    """Less is better, and the target is `times` less than the best of the peers."""
    ratio = min(peers.values()) / ours
    figures = "; ".join(f"{name} {amount(value, unit)}" for name, value in peers.items())
    return Row(work, f"{amount(ours, unit)} ({ratio:.1f}x)", figures, f"{times:g}x", ratio >= times)


def at_most(work: str, ours: float, limit: float, *, unit: str = "ms", peers: str = "") -> Row:
    return Row(work, amount(ours, unit), peers, f"at most {amount(limit, unit)}", ours <= limit)


def amount(value: float, unit: str = "ms") -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def table(rows: Iterable[Row]) -> str:
    lines = [("work", "longwatch", "peers", "target", "met"), ("---",) * 5]
    verdicts = {True: "yes", False: "NO", None: ""}
    lines += [(row.work, row.ours, row.peers, row.target, verdicts[row.met]) for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def median(values: Iterable[float]) -> float:
    return statistics.median(values)


def p95(values: Iterable[float]) -> float:
    """By nearest rank, so it is always a value that was measured."""
    ranked = sorted(values)
    return ranked[math.ceil(0.95 * len(ranked)) - 1]


def time_call(work: Callable[[], object]) -> float:
    """Milliseconds."""
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


@dataclass(frozen=True)
class Sample:
    ms: float
    rss_mb: float  # the peak of the process, or of the largest child that it waited for
    stdout: str


# A child's peak memory starts at its parent's size, so a parent far smaller than this process starts it.
_STOPWATCH = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
elapsed = time.perf_counter() - start
os.write(int(sys.argv[1]), f"{elapsed} {usage.ru_maxrss} {os.waitstatus_to_exitcode(status)}".encode())
"""


def time_process(
    words: Words, *, cwd: Path | None = None, env: Mapping[str, str] | None = None, status: int = 0
) -> Sample:
    """Run a command from start to exit. One that ends with another status measured nothing, and raises."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err, tempfile.TemporaryFile() as report:
        subprocess.run(
            [sys.executable, "-ISc", _STOPWATCH, str(report.fileno()), *words],
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            pass_fds=[report.fileno()],
        )
        for file in (out, err, report):
            file.seek(0)
        stdout, stderr, figures = out.read().decode(), err.read().decode(), report.read().split()
    if not figures or int(figures[2]) != status:
        raise RuntimeError(f"{' '.join(map(str, words))} failed:\n{stdout[-2000:]}\n{stderr[-2000:]}")
    rss_unit = 1 if sys.platform == "darwin" else 1024
    return Sample(float(figures[0]) * 1000, int(figures[1]) * rss_unit / 1e6, stdout)


def longwatch(*words: str | Path, cwd: Path | None = None, status: int = 0) -> Sample:
    """Time the installed command. Call it inside `scratch_home`."""
    return time_process([LONGWATCH, *words], cwd=cwd, status=status)


@contextmanager
def scratch_home() -> Iterator[Path]:
    """Give this process and its children a cleared environment and a new home; yield an empty workspace."""
    with scratch_user() as folder:
        os.environ["LONGWATCH_REVIEW"] = "0"  # the same work as the released version and the peers do
        workspace = folder / "workspace"
        workspace.mkdir()
        yield workspace
