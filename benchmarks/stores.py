"""Both databases under contention, moving a large store, and failover between machines."""

import multiprocessing
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import psycopg

from benchmarks.harness import Row, amount, at_most, longwatch, median, p95, scratch_home, time_call
from longwatch.core.base.actors import OWNER
from longwatch.core.base.model import ConversationSpec, GoalSpec
from longwatch.core.dispatch import runners
from longwatch.core.goals import control, finishing, goals, leases
from longwatch.core.imports import batches
from longwatch.core.imports.drafts import Draft
from longwatch.core.turns import conversations
from longwatch.home import Home
from longwatch.secrets import read_secrets, write_secret
from longwatch.store.database import Store, backend_at, open_store
from longwatch.store.transaction import Event
from longwatch.testing.lark import Lark
from longwatch.testing.model import Hold, ScriptedModel, Shell, write_codex_home
from tests.support.cli import Cli
from tests.support.goals import detached, sleepers, steps
from tests.support.machines import Machine
from tests.support.postgres import Postgres
from tests.support.team import Team
from tests.support.waiting import is_running, wait_until

PROCESSES, TODOS, EVENTS = 16, 100_000, 1_000_000
ROUNDS, ROUND_SECONDS, STOPS = 5, 2, 20
Cycle = Callable[[], str]  # claims a todo and finishes it, each in a transaction of its own; gives its id


def run() -> Iterator[Row]:
    with Postgres(durable=True) as server:
        with scratch_home() as folder:
            yield from _contention("SQLite", f"sqlite://{folder}/store.db")
            yield from _contention("PostgreSQL", server.create_database())
        with scratch_home():
            yield from _moves(server.create_database())
        with scratch_home() as folder:
            yield from _failover(folder, server.create_database())


def _ours(url: str) -> Cycle:
    store = Store(backend_at(url))

    def cycle() -> str:
        claim = store.write(leases.claim, OWNER, "g1")
        assert claim.todo and claim.lease
        return store.write(finishing.finish_todo, OWNER, claim.todo.id, claim.lease).id

    return cycle


def _bare(url: str) -> Cycle:
    """The same rows through the driver alone, with no rule checked, and row locks in place of ours."""
    db: Any
    if url.startswith("sqlite"):
        db = sqlite3.connect(url.removeprefix("sqlite://"), timeout=120, isolation_level=None)
        db.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON")
        mark, begin, lock = "?", "BEGIN IMMEDIATE", ""
        shift = "json_set(todos, '$.{0}', todos ->> '{0}' - 1, '$.{1}', todos ->> '{1}' + 1)"
    else:
        db = psycopg.connect(url, autocommit=True)
        mark, begin, lock = "%s", "BEGIN", "FOR UPDATE SKIP LOCKED"
        shift = (
            "(todos::jsonb || jsonb_build_object("
            "'{0}', (todos ->> '{0}')::int - 1, '{1}', (todos ->> '{1}')::int + 1))::json"
        )

    def sql(statement: str, *values: object) -> Any:
        return db.execute(statement.replace("?", mark), values)

    def record(todo: str, old: str, new: str) -> None:
        sql(f"UPDATE goals SET todos = {shift.format(old, new)} WHERE id = 'g1'")
        sql(
            "INSERT INTO events (id, at, kind, goal, todo, data) "
            "VALUES ((SELECT MAX(id) + 1 FROM events), ?, ?, 'g1', ?, ?)",
            *(time.time(), f"todo.{new}", todo, '{"title":"a todo","holder":"owner"}'),
        )
        sql("COMMIT")

    def cycle() -> str:
        token = os.urandom(12).hex()
        sql(begin)
        ready = "SELECT id FROM todos WHERE goal = 'g1' AND state = 'open' AND waits IS NULL"
        todo: str = sql(
            "UPDATE todos SET state = 'claimed', holder = 'owner' "
            f"WHERE id = ({ready} ORDER BY priority, number LIMIT 1 {lock}) RETURNING id"
        ).fetchall()[0][0]
        sql("INSERT INTO leases VALUES (?, 'g1', ?, 1800, ?, NULL)", todo, token, time.time() + 1800)
        record(todo, "open", "claimed")
        sql(begin)
        sql("DELETE FROM leases WHERE todo = ? AND token = ?", todo, token)
        sql("UPDATE todos SET state = 'done', ended = ? WHERE id = ?", time.time(), todo)
        record(todo, "claimed", "done")
        return todo

    return cycle


def _work(way: Callable[[str], Cycle], url: str, start: Any, results: Any) -> None:
    cycle, done = way(url), []
    start.wait()
    end = time.monotonic() + ROUND_SECONDS
    while time.monotonic() < end:
        done.append(cycle())
    results.put(done)


def _race(way: Callable[[str], Cycle], url: str) -> tuple[float, list[str]]:
    """Cycles a second, and the todos that they finished."""
    context = multiprocessing.get_context("fork")
    start, results = context.Barrier(PROCESSES + 1), context.Queue()
    workers = [context.Process(target=_work, args=(way, url, start, results)) for _ in range(PROCESSES)]
    for worker in workers:
        worker.start()
    start.wait(60)
    began = time.monotonic()
    done = [todo for _ in workers for todo in results.get(timeout=120)]
    rate = len(done) / (time.monotonic() - began)
    for worker in workers:
        worker.join()
    return rate, done


def _contention(name: str, url: str) -> Iterator[Row]:
    with closing(Store(backend_at(url))) as store:
        store.write(goals.add_goal, OWNER, GoalSpec(objective="x", dir="/", machine="here", manual=True))
        drafts = [Draft(title="a todo", line=line) for line in range(TODOS)]
        store.write(batches.import_todos, OWNER, "g1", drafts)
    races = [_race(way, url) for _ in range(ROUNDS) for way in (_ours, _bare)]
    ours, bare = (median(rate for rate, _ in races[side::2]) for side in (0, 1))
    done = [todo for _, finished in races for todo in finished]
    twice = len(done) - len(set(done))
    yield Row(
        f"claim + done from {PROCESSES} processes, {TODOS:,} todos, {name}",
        f"{amount(ours, 'a second')} ({ours / bare:.2f}x); {twice} twice",
        f"bare SQL {amount(bare, 'a second')}",
        "0.5x; none twice",
        ours >= bare / 2 and not twice,
    )
    if name == "PostgreSQL":
        yield Row("write transactions on one PostgreSQL (W)", amount(2 * ours, "a second"))


def _moves(url: str) -> Iterator[Row]:
    home, data = Home.open(), {"text": "The quick brown fox jumps over the lazy dog. " * 2}
    events = (
        Event(
            id=id, at=time.time(), kind="turn.text", goal=f"g{id // 10_000}", turn=f"u{id // 200}", data=data
        )
        for id in range(1, EVENTS + 1)
    )
    with closing(open_store(home)) as store:
        store.write(lambda tx: tx.insert_many(Event, events))
    for name, target in (("PostgreSQL", url), ("SQLite", f"sqlite://{home.state}/back.db")):
        moved = longwatch("db", "move", target)
        yield at_most(f"moving {EVENTS:,} events to {name}", moved.ms / 1000, 60, unit="s")
        yield at_most("the same, peak memory", moved.rss_mb, 150, unit="MB")


def _failover(folder: Path, url: str) -> Iterator[Row]:
    home = Home.open()
    write_secret(home, "database_url", url)
    with ScriptedModel() as model, Lark() as lark:
        (folder / "codex").mkdir()
        os.environ["CODEX_HOME"] = str(write_codex_home(folder / "codex", model.url))
        model.script = steps(Shell(detached()), Hold())
        cli = Cli(folder, folder)
        with closing(Team(lark, lark.add_app(), home, cli, folder / "shop")) as team:
            store, first = team.store, team.serve()
            other = Machine(cli, folder / "other", url)
            for name, secret in read_secrets(home).items():
                write_secret(other.home, name, secret)
            other.serve().ready()
            spec = ConversationSpec(dir=str(team.shop), machine=home.machine, path=os.defpath)
            chat = store.write(conversations.start_conversation, OWNER, spec).id

            def busy() -> list[int]:
                store.write(conversations.send, OWNER, chat, "work")
                wait_until(lambda: len(sleepers(first.pid)) == 2, "the agent's processes")
                return list(sleepers(first.pid))

            def stop(processes: list[int]) -> float:
                began = time.perf_counter()
                store.write(control.stop, OWNER, chat)
                while any(map(is_running, processes)):
                    time.sleep(0.002)
                return (time.perf_counter() - began) * 1000

            yield at_most(
                "stop in the store → processes gone, p95", p95(stop(busy()) for _ in range(STOPS)), 200
            )
            busy()
            listeners = set(lark.connections(team.app))
            first.kill()
            served = time_call(lambda: lark.wait_for(lambda: set(lark.connections(team.app)) - listeners, 60))
            rest = time_call(
                lambda: wait_until(lambda: len(store.read(runners.list_runners)) == 1, timeout=90)
            )
            yield at_most("a runner killed → its Lark App is served again", served / 1000, 10, unit="s")
            yield at_most("a runner killed → its leases are released", (served + rest) / 1000, 45, unit="s")
