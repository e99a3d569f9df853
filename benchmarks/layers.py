"""A turn's layer beside 50,000 files, a 1 GB `node_modules` and a 1 GB data file, and its disk over time."""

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

_TURNS = 200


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
    for package in range(200):
        (place := folder / f"node_modules/p{package}").mkdir(parents=True)
        for number in range(100):
            (place / f"{number}.js").write_bytes(bytes(50_000))
    with (folder / "data.bin").open("wb") as file:
        for _ in range(1000):
            file.write(bytes(1_000_000))


def disk(home: Home) -> int:
    return sum(path.lstat().st_blocks * 512 for top in (home.state, home.work) for path in top.rglob("*"))


def run() -> Iterator[Row]:
    with scratch_home() as folder:
        turns = Turns(repository_of(folder, 50), "g1")
        yield Row("landing one line, 50 files", amount(turns.typical(9)[1]))
        before = disk(Home.open())
        turns.typical(_TURNS)
        grown = (disk(Home.open()) - before) / 1e6
        yield Row(f"disk after {_TURNS} such turns", f"{grown:.1f} MB", "", "under 10 MB", grown < 10)
    with scratch_home() as folder:
        lend(repository_of(folder, 50_000))
        for name, branch, overlays in (("in place", 0, "1"), ("on a branch", 1, "1"), ("as a copy", 0, "0")):
            os.environ["LONGWATCH_OVERLAYS"] = overlays
            turns = Turns(folder, name.replace(" ", "-"), bool(branch))
            yield Row(f"preparing the first turn {name}", amount(turns.take()[0]))
            preparing, landing = turns.typical(7 if overlays == "1" else 1)
            label = f"preparing a later turn {name}"
            yield at_most(label, preparing, 150) if overlays == "1" else Row(label, amount(preparing))
            yield Row(f"landing one line {name}, 50,000 files", amount(landing))
