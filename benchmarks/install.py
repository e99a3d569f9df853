"""From a fresh clone to the end of `demo`, with no cache and this machine's pip settings. It needs the index.

It is of the last commit. The size is all that is left: the clone with its history, the venv, and any cache.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, amount, at_most, time_process
from tests.support.scratch import CHECKOUT, scratch_folder


def megabytes(folder: Path) -> float:
    """As `du` counts, so a file with two names counts once."""
    return int(subprocess.check_output(["du", "-sk", folder]).split()[0]) * 1024 / 1e6


def environment(folder: Path) -> dict[str, str]:
    """The caller's, for the way to the index, but with empty caches and with no uv on PATH."""
    python = Path(sys.base_prefix, "bin")  # and not a version manager's slow shim
    path = [each for each in (str(python), *os.get_exec_path()) if not shutil.which("uv", path=each)]
    own = {name: folder / name.lower() for name in ("PIP_CACHE_DIR", "UV_CACHE_DIR", "LONGWATCH_HOME")}
    return os.environ | {name: str(place) for name, place in own.items()} | {"PATH": os.pathsep.join(path)}


def cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def run() -> Iterator[Row]:
    with scratch_folder() as folder:
        clone, env, before = folder / "longwatch", environment(folder), cpu_seconds()
        cloning = time_process(["git", "clone", "--quiet", "--no-local", CHECKOUT, clone]).ms
        first = time_process([clone / "scripts/longwatch", "demo"], env=env).ms
        cpu = cpu_seconds() - before
        yield at_most("a fresh clone to the end of `demo`", (cloning + first) / 1000, 15, unit="s")
        yield Row("its CPU time", amount(cpu, "s"))
        yield at_most("its size on disk", megabytes(folder), 550, unit="MB")
        again = time_process([clone / "scripts/longwatch", "demo"], env=env).ms
        yield Row("`demo` again", amount(again / 1000, "s"))

        for part in sorted(mark.name for mark in (clone / ".venv/deferred").iterdir()):
            size, adding = megabytes(folder), f"from longwatch import deferred; deferred.add({part!r})"
            took = time_process([clone / ".venv/bin/python", "-Ic", adding], env=env).ms
            yield Row(
                f"then adding `{part}`", f"{amount(took / 1000, 's')}, {megabytes(folder) - size:.0f} MB"
            )
