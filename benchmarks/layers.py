"""A turn's layer beside 50,000 files, a 1 GB `node_modules` and a 1 GB data file, and its disk over time.

A landing should grow with the change and not with the project: at most twice what it takes among 50 files.
"""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, amount, at_most, median, scratch_home, time_call
from benchmarks.snapshots import repository_of
from longwatch.home import Home
from longwatch.workspace.layers import places
from longwatch.workspace.layers.layer import Layer
from longwatch.workspace.worktrees import Worktree
from tests.support.repositories import commit

TURNS, FILES, PACKAGES, DATA_MB = 200, 50_000, 200, 1000
# For each way: whether it is on a branch, whether overlays are on, and how many turns are timed.
_WAYS = {"in place": (False, True, 7), "on a branch": (True, True, 7), "as a copy": (False, False, 3)}


class Turns:
    """Each changes one line, as an agent's command would."""

    def __init__(self, folder: Path, name: str, branch: bool = False) -> None:
        self.spans: list[tuple[str, str]] = []
        if branch:
            Worktree(Home.open(), folder, name).create(name)
            self._layer: Layer = places.layer_on_branch(Home.open(), name, name, folder)
        else:
            self._layer = places.layer_in_place(Home.open(), name, folder, lambda: self.spans)

    def take(self) -> tuple[float, float]:
        """The milliseconds to prepare a turn, and to land it."""
        shown = []
        preparing = time_call(lambda: shown.extend(self._layer.open("u1")[0]))
        (file := shown[0].upper / "src/0/0.py").parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"n = {time.time_ns()}\n")
        return preparing, time_call(
            lambda: self._layer.land(
                "u1", lambda each: self.spans.append((each.before, each.after)), last=True
            )
        )

    def typical(self, count: int) -> tuple[float, ...]:
        return tuple(map(median, zip(*(self.take() for _ in range(count)), strict=True)))


def lend(folder: Path) -> None:
    commit(folder, {".gitignore": "node_modules\ndata.bin\n"})
    for package in range(PACKAGES):
        (place := folder / f"node_modules/p{package}").mkdir(parents=True)
        for number in range(100):
            (place / f"{number}.js").write_bytes(bytes(50_000))
    with (folder / "data.bin").open("wb") as file:
        for _ in range(DATA_MB):
            file.write(bytes(1_000_000))


def disk(home: Home) -> int:
    return sum(path.lstat().st_blocks * 512 for top in (home.state, home.work) for path in top.rglob("*"))


def run() -> Iterator[Row]:
    small = {}
    for way, (branch, overlays, _) in _WAYS.items():
        with scratch_home() as folder:
            os.environ["LONGWATCH_OVERLAYS"] = str(int(overlays))
            turns = Turns(repository_of(folder, 50), "g1", branch)
            turns.take()
            before = disk(Home.open())
            small[way] = turns.typical(TURNS)[1]
            grown = (disk(Home.open()) - before) / 1e6
            yield at_most(f"disk after {TURNS} turns {way} that each change one line", grown, 10, unit="MB")
    with scratch_home() as folder:
        lend(repository_of(folder, FILES))
        for way, (branch, overlays, count) in _WAYS.items():
            os.environ["LONGWATCH_OVERLAYS"] = str(int(overlays))
            turns = Turns(folder, way.replace(" ", "-"), branch)
            yield Row(f"preparing the first turn {way}", amount(turns.take()[0]))
            os.sync()  # or the next landing's fsync would wait for all that the first turn wrote
            preparing, landing = turns.typical(count)
            label = f"preparing a later turn {way}"
            yield (
                at_most(label, preparing, 150)
                if overlays
                else Row(label, amount(preparing), target="reported")
            )
            few = f"among 50 files {amount(small[way])}"
            yield at_most(f"landing one line {way}", landing, 2 * small[way], peers=few)
