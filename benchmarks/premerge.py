"""Premerge's own share of a run, `--verify` beside `git status`, and findings in text that is public."""

import importlib.util
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, amount, at_most, longwatch, median, scratch_home, time_call, time_process
from benchmarks.snapshots import repository_of
from longwatch.home import Home
from longwatch.premerge.inspection import Inspection
from longwatch.premerge.scanner import Scanner
from longwatch.workspace.project import Scan, read_project
from longwatch.workspace.repository import Repository
from tests.support.repositories import git, write
from tests.support.scratch import CHECKOUT, LONGWATCH

LIBRARIES = ("aiohttp", "litestar", "rich")


def sources(library: str) -> list[str]:
    spec = importlib.util.find_spec(library)
    assert spec and spec.origin
    return [file.read_text() for file in sorted(Path(spec.origin).parent.rglob("*.py"))]


def timings() -> Iterator[Row]:
    with scratch_home() as folder:
        repository_of(folder, 50)
        first = longwatch("premerge", cwd=folder).ms
        yield Row("premerge: a home's first run, which compiles the rules", amount(first))
        text = "\n".join(text for library in LIBRARIES for text in sources(library))
        lines = [
            line.rstrip() for line in Scanner(Home.open(), Scan()).redact(text).split("\n") if line.strip()
        ] * 2
        for size, limit in ((1000, 1000), (100_000, 15_000)):
            write(
                folder, {f"new/{at}.py": "\n".join(lines[at : at + 250]) + "\n" for at in range(0, size, 250)}
            )
            ours = median(longwatch("premerge", cwd=folder).ms for _ in range(3))
            yield at_most(f"premerge: our share for {size:,} lines", ours, limit)

        large = repository_of(folder.with_name("large"), 50_000)
        write(large, {"src/0/0.py": "n = -1\n"})
        yield Row("premerge: first run among 50,000 files", amount(longwatch("premerge", cwd=large).ms))
        rounds = [
            (
                longwatch("premerge", "--verify", cwd=large).ms,
                time_call(lambda: git(large, "status")),
                time_process([LONGWATCH, "premerge", "--help"]).ms,
            )
            for _ in range(11)
        ]
        ours, status, start = map(median, zip(*rounds, strict=True))
        peers = f"git status {amount(status)}; the command's start {amount(start)}"
        yield at_most("premerge --verify among 50,000 files", ours, 2 * status + start, peers=peers)


def false_findings() -> Iterator[Row]:
    def row(where: str, rules: list[str]) -> Row:
        kinds = "".join(f"; {count} {rule}" for rule, count in Counter(rules).most_common())
        return Row(f"premerge: findings in {where}", f"{len(rules)}{kinds}")

    with scratch_home():
        scanner = Scanner(Home.open(), Scan())
        for library in LIBRARIES:
            yield row(library, [hit.rule for text in sources(library) for hit in scanner.hits(text)])
        if ours := Repository.at(CHECKOUT):
            commits = ours.reader.text("rev-list", "--max-count=201", "HEAD").split()
            inspection = Inspection(ours.git, scanner, read_project(CHECKOUT).scan, commits[-1])
            inspection.files(commits[-1], commits[0])
            inspection.commits(commits[0])
            rules = [finding.rule for finding in inspection.findings if finding.reason is None]
            yield row(f"this repository's last {len(commits) - 1} commits", rules)


def run() -> Iterator[Row]:
    yield from timings()
    yield from false_findings()
