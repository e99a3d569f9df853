"""Snapshots of a small folder, of 50,000 files beside `git status`, and of one big file."""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.harness import Row, amount, at_most, median, scratch_home, time_call
from longwatch.home import Home
from longwatch.workspace.snapshots import Snapshots
from tests.support.repositories import git, repository


def repository_of(folder: Path, files: int) -> Path:
    repository(folder, {f"src/{number // 100}/{number}.py": f"n = {number}\n" for number in range(files)})
    time.sleep(2.1)  # git reads a file again for as long as it is as new as the index
    git(folder, "status")
    os.sync()
    return folder


def after_an_edit(folder: Path, work: Callable[[], object]) -> float:
    (folder / "src/0/0.py").write_text(f"n = {time.time_ns()}\n")
    return time_call(work)


def run() -> Iterator[Row]:
    with scratch_home() as folder:
        take = Snapshots(Home.open(), repository_of(folder, 50)).take
        take()
        yield Row(
            "snapshot of 50 files, one changed",
            amount(median(after_an_edit(folder, take) for _ in range(21))),
        )
        yield Row("snapshot of 50 files, none changed", amount(median(time_call(take) for _ in range(21))))
    with scratch_home() as folder:
        take = Snapshots(Home.open(), repository_of(folder, 50_000)).take
        yield Row("first snapshot of 50,000 files", amount(time_call(take)))
        pairs = [(after_an_edit(folder, take), time_call(lambda: git(folder, "status"))) for _ in range(15)]
        ours, status = map(median, zip(*pairs, strict=True))
        yield at_most(
            "snapshot of 50,000 files, one changed", ours, 2 * status, peers=f"git status {amount(status)}"
        )
    with scratch_home() as folder, (folder / "data").open("wb", buffering=0) as data:
        for _ in range(1024):
            data.write(os.urandom(2**20))
        take = Snapshots(Home.open(), folder).take
        take()
        yield Row("snapshot of a 1 GiB file, unchanged", amount(time_call(take)))
        data.write(b"row\n")
        yield Row("snapshot of a 1 GiB file, one row added", amount(time_call(take)))
