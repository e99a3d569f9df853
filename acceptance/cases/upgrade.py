"""Version 0.1, installed from this repository's history, fills a home and is killed in mid-work.

This version must open that home whole and go on with it, on both databases. And what that version's manual
promised must still hold, but for what the changelog names.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from acceptance.harness import Finding
from acceptance.upgrade import opening, promises
from acceptance.upgrade.going_on import Sequel
from acceptance.upgrade.history import User
from acceptance.upgrade.stage import open_stage
from benchmarks.peers import release
from tests.support.postgres import Postgres

# For each home: its database, and whether the old program is killed or is asked to end.
HOMES = {"sqlite": ("sqlite", True), "postgres": ("postgres", True), "stopped": ("sqlite", False)}
PARTS = (*HOMES, "manual")


def prepare(folder: Path, *only: str) -> None:
    release()


def run(folder: Path, *only: str) -> Iterator[Finding]:
    with Postgres() as postgres:
        for part in only or PARTS:
            findings = _home(postgres, *HOMES[part]) if part in HOMES else promises.run(folder, postgres)
            for finding in findings:
                yield replace(finding, promise=f"{part}: {finding.promise}")


def _home(postgres: Postgres, database: str, killed: bool) -> Iterator[Finding]:
    with open_stage(postgres) as stage:
        made = User(stage).live(database, killed)
        yield from opening.run(stage, made, database, killed)
        yield from Sequel(stage, made).run()
