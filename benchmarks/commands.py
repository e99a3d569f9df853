"""Each command as a whole process, on SQLite; medians. The peers have 100 todos and a warm daemon."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks import peers
from benchmarks.harness import Row, Sample, amount, at_most, time_process, versus
from benchmarks.peers.figures import COMMANDS, TODOS, Figures, Round, expect, summarise
from longwatch.home import Home
from tests.support.scratch import LONGWATCH, scratch_environment, scratch_folder

ROUNDS = 15
PEERS = {"LoopX": "loopx", "Hermes": "hermes"}


class Goal:
    """A manual goal in a store of its own."""

    def __init__(self, folder: Path, todos: int, events: int = 0) -> None:
        self.env = scratch_environment(folder)
        self.workspace = folder / "workspace"
        self.workspace.mkdir()
        self.id = json.loads(self.longwatch("goal", "add", "Finish", "--manual", "--json").stdout)["id"]
        checklist = folder / "todos.md"
        checklist.write_text("".join(f"- [ ] Step {number}\n" for number in range(todos)))
        self.longwatch("todo", "import", self.id, str(checklist))
        if events:
            self.round()  # so that the history holds every kind of event that the commands make
            repeat_history(Home(Path(self.env["LONGWATCH_HOME"])).database, events)

    def longwatch(self, *words: str) -> Sample:
        return time_process([LONGWATCH, *words], cwd=self.workspace, env=self.env)

    def round(self) -> Round:
        samples = {
            "add": self.longwatch("todo", "add", self.id, "One more step", "--json"),
            "next": self.longwatch("todo", "next", self.id, "--json"),
            "claim": self.longwatch("todo", "claim", self.id, "--json"),
        }
        claim = json.loads(samples["claim"].stdout)
        samples |= {
            "done": self.longwatch("todo", "done", claim["todo"]["id"], "--lease", claim["lease"], "--json"),
            "status": self.longwatch("status"),
            "list": self.longwatch("todo", "list", self.id),
        }
        expect(json.loads(samples["next"].stdout)["todo"], "a next todo")
        expect(json.loads(samples["done"].stdout)["state"] == "done", "a finished todo")
        return samples


def repeat_history(database: Path, events: int) -> None:
    """Copy the store's events until there are that many; making them by commands would take a day."""
    with closing(sqlite3.connect(database)) as store, store:
        names = store.execute("SELECT name FROM pragma_table_info('events') WHERE name != 'id'")
        columns = ", ".join(f'"{name}"' for (name,) in names)
        copy = f"INSERT INTO events (id, {columns}) SELECT id + ?, {columns} FROM events WHERE id <= ?"
        while (last := store.execute("SELECT max(id) FROM events").fetchone()[0]) < events:
            store.execute(copy, [last, events - last])


def measure(*sizes: tuple[int, int]) -> list[Figures]:
    """Stores of (todos, events) take turns, so that the machine's changing load falls on all alike."""
    with ExitStack() as stack:
        goals = [Goal(stack.enter_context(scratch_folder()), *size) for size in sizes]
        rounds = [[goal.round() for goal in goals] for _ in range(ROUNDS)]
    return [summarise(of_one_goal) for of_one_goal in zip(*rounds, strict=True)]


def growth(work: str, ms: float, small_ms: float) -> Row:
    ratio = ms / small_ms
    return Row(work, f"{amount(ms)} ({ratio:.2f}x)", "", "within 1.5x of 10 todos", ratio <= 1.5)


def run() -> Iterator[Row]:
    ours, small, many_todos, many_events = measure((TODOS, 0), (10, 0), (100_000, 0), (10, 1_000_000))
    theirs = {name: peers.measure(peer) for name, peer in PEERS.items()}

    for command in COMMANDS:
        figures = {name: peer.ms[command] for name, peer in theirs.items()}
        yield versus(f"{command}, {TODOS} todos", ours.ms[command], figures, times=4)
    for size, large in (("100,000 todos", many_todos), ("1,000,000 events", many_events)):
        for command in COMMANDS:
            yield growth(f"{command}, {size}", large.ms[command], small.ms[command])

    memory = "; ".join(
        f"{name} {amount(peer.rss_mb, 'MB')}"
        + (f" and a daemon of {amount(peer.daemon_mb, 'MB')}" if peer.daemon_mb else "")
        for name, peer in theirs.items()
    )
    largest = max(figures.rss_mb for figures in (ours, many_todos, many_events))
    yield at_most("peak memory of a command, at any of these sizes", largest, 30, unit="MB", peers=memory)
