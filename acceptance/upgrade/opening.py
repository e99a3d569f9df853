"""The upgrade itself: killed at each step, then raced, and what both programs make of the result."""

import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from acceptance.harness import Finding, none_of
from acceptance.upgrade import rows
from acceptance.upgrade.answers import differences
from acceptance.upgrade.history import History
from acceptance.upgrade.stage import PATIENCE, Stage
from longwatch.store import schema
from tests.support.api import Service
from tests.support.cli import Cli
from tests.support.scratch import CHECKOUT
from tests.support.waiting import descendants, wait_gone, wait_until

_UNUSED = {"restores", "usage_limits"}
_MAY_BE_EMPTY = {True: _UNUSED, False: {*_UNUSED, "runners", "channel_leases", "progress"}}  # by `killed`
# A restore ends the turns and leases that were under way, and these tables hold them or their effects.
_SETTLED = {
    *("runners", "channel_leases", "leases", "turns", "approvals", "todos", "goals", "conversations"),
    *("spending", "attention", "counters"),
}


def run(stage: Stage, made: History, database: str, killed: bool) -> Iterator[Finding]:
    url = rows.home_url()
    before = rows.read_tables(url)
    empty = sorted(name for name, found in before.items() if not found)
    seen = f"{rows.count(before)} rows; none in {', '.join(empty)}"
    yield Finding("the old program has filled its store", set(empty) <= _MAY_BE_EMPTY[killed], seen)

    yield from _kill_upgrades(stage, url, before)
    backups = set(_backups().iterdir())
    for racer in [stage.new.start("token", "list") for _ in range(4)]:
        racer.wait()
    after = rows.read_tables(url)
    changed = rows.altered(before, after)
    whole = changed == {"format": 1} and all(len(after[name]) == len(before[name]) for name in before)
    yield Finding("every row is as it was, but the format's", whole, f"changed: {changed}")
    backup, *others = set(_backups().iterdir()) - backups
    kept = rows.backed_up(backup)
    whole = not others and not rows.altered(kept, before) and rows.count(kept) == rows.count(before) - 1
    yield Finding("four commands at once make one whole backup", whole, f"{rows.count(kept)} rows")

    yield _read_again(stage, made)

    after = rows.read_tables(url)
    refusal = stage.old.json("status", status=1)["error"]
    untouched = refusal["code"] == "newer_store" and rows.read_tables(url) == after
    yield Finding("the old program refuses the store, and leaves it alone", untouched, refusal["message"])
    yield from _restore(stage, made)
    yield from _go_back(stage, made, backup, database)


def _backups() -> Path:
    return Path(os.environ["LONGWATCH_HOME"], "backups")


def _read_again(stage: Stage, made: History) -> Finding:
    problems = set()
    for words, old in made.readings.items():
        problems.update(differences(old, stage.new.json(*words, status=None), " ".join(words)))
        stage.new(*words, status=int("error" in old))
    for goal in made.goals.values():
        stage.new("goal", "report", goal)
    for words in (("status",), ("log", "--all"), ("log", "--all", "--verbose"), ("lark", "list")):
        stage.new(*words)
    return none_of("each command reads what it read before", problems, f"{len(made.readings)} commands")


def _kill_upgrades(stage: Stage, url: str, before: rows.Tables) -> Iterator[Finding]:
    dying = Cli(CHECKOUT, stage.folder, sys.executable)
    steps = 3 + sum(folder.parent.name != "0001" for folder in schema.MIGRATIONS.glob("*/*.sql"))
    problems = []
    for step in range(steps):
        dying("-m", "acceptance.upgrade.dying", step, "status", status=-signal.SIGKILL)
        if rows.read_tables(url) != before:
            problems.append(f"step {step} changed the store")
    stage.old("token", "list")  # unlike `status`, it leaves a dead runner's turns as they are
    for file in _backups().iterdir():
        if file.suffix != ".jsonl" or stage.old("db", "verify", file, status=None).status:
            problems.append(f"{file.name} is no whole backup")
    yield none_of("a killed upgrade changes nothing, and leaves no torn file", problems, f"{steps} kills")


def _restore(stage: Stage, made: History) -> Iterator[Finding]:
    """The home is the same, so its snapshots are there."""
    file = stage.folder / "backup.jsonl"
    kept, diff = rows.backed_up(file), ("goal", "diff", made.goals["done"])
    for database in ("sqlite", "postgres"):
        url = stage.empty_database(database)
        there = {"LONGWATCH_DATABASE_URL": url}
        stage.new("db", "restore", file, env=there)
        found = rows.read_tables(url)
        changed = rows.altered(kept, found)
        problems = [f"{name} changed" for name in changed.keys() - _SETTLED]
        for name in ("turns", "todos", "goals", "conversations", "approvals"):
            if {row["id"] for row in kept[name]} - {row["id"] for row in found[name]}:
                problems.append(f"{name} lost a row")
        problems += [f"{turn['id']} runs" for turn in found["turns"] if turn["state"] == "running"]
        problems += differences(stage.new(*diff).stdout, stage.new(*diff, env=there).stdout)
        seen = f"{rows.count(kept)} rows; settled: {changed}"
        yield none_of(f"the old program's backup restores on {database}", problems, seen)


def _go_back(stage: Stage, made: History, backup: Path, database: str) -> Iterator[Finding]:
    """In a home of its own, which has none of the first one's work or secrets."""
    there = {"LONGWATCH_HOME": Path.home() / "back", "LONGWATCH_DATABASE_URL": stage.empty_database(database)}
    stage.old("db", "restore", backup, env=there)
    listed = {goal["id"] for goal in stage.old.json("goal", "list", "--all", env=there)["items"]}
    seen = f"{len(listed)} goals"
    yield Finding("the old program restores the upgrade's backup", listed >= set(made.goals.values()), seen)

    there["LONGWATCH_DATABASE_URL"] = stage.empty_database(database)
    service = Service(stage.old, env=there)
    chat = service.owner.post("/conversations", dir=str(stage.folder))["id"]
    service.owner.post(f"/conversations/{chat}/messages", text="job:killed:overtaken")
    wait_until(lambda: "overtaken" in stage.agents.stuck, "the old service's turn", PATIENCE)
    agents = descendants(service.command.pid)
    stage.new("status", env=there)
    ended = service.command.wait(status=None)
    wait_gone(*agents)
    told = "newer longwatch" in ended.stderr
    yield Finding(
        "an old service that is still up ends, with its agents", told, ended.stderr.splitlines()[-1]
    )
