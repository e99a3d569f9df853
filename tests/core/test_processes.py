"""Many real processes on one store."""

import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

from longwatch.core.base import events, replays
from longwatch.core.base.actors import OWNER
from longwatch.core.goals import leases, notes, todos
from tests.support.crowd import crowd


def test_of_twenty_claimants_one_gets_the_todo_and_nineteen_are_told_that_it_is_taken(kernel, store_url):
    goal, _ = kernel.add_goal("a", manual=True)

    claims = crowd(20, store_url, 1, leases.claim, OWNER, goal)

    assert Counter(claim.reason for claim in claims) == {"ready": 1, "claimed": 19}


def test_sixteen_writers_lose_no_note_and_a_reader_of_the_log_skips_none(kernel, store_url):
    goal, todo = kernel.add_goal("a", manual=True)
    seen, finished = kernel.read(events.list_events), False

    with ThreadPoolExecutor() as thread:
        writing = thread.submit(crowd, 16, store_url, 50, notes.add_note, OWNER, todo, "hello")
        while not finished:
            finished = bool(wait([writing], timeout=0.01).done)
            seen += kernel.read(events.list_events, after=seen[-1].id, limit=None)

    assert len({note.id for note in writing.result()}) == kernel.read(notes.list_notes, goal).total == 800
    assert [event.id for event in seen] == list(range(1, len(seen) + 1))
    assert sum(event.kind == "note.added" for event in seen) == 800
    if not kernel.store.backend.shared:
        assert kernel.read(lambda tx: tx.value("PRAGMA integrity_check")) == "ok"


def test_sixteen_writers_lose_no_note_while_the_service_runs_and_is_read(service, cli, home, tmp_path):
    goal = service.owner.post("/goals", objective="notes", dir=str(tmp_path), manual=True)["id"]
    todo, url = service.owner.post(f"/goals/{goal}/todos", title="a")["id"], f"sqlite://{home.database}"

    with ThreadPoolExecutor() as thread:
        writing = thread.submit(crowd, 16, url, 50, notes.add_note, OWNER, todo, "hello")
        cli("status")
        cli("db", "backup", tmp_path / "backup")
        while not wait([writing], timeout=0.05).done:
            service.owner.get("/status")
    assert len(writing.result()) == service.owner.get(f"/goals/{goal}/notes")["total"] == 800

    service.close()
    with closing(sqlite3.connect(home.database)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("SELECT COUNT(*) FROM notes").fetchall() == [(800,)]


def test_one_request_id_from_many_processes_makes_one_todo(kernel, store_url):
    (goal,) = kernel.add_goal(manual=True)

    added = crowd(
        6,
        store_url,
        1,
        replays.once,
        OWNER,
        replays.RequestId("request-1", "todo add"),
        todos.add_todo,
        OWNER,
        goal,
        "a",
    )

    assert len({todo.id for todo in added}) == kernel.goal(goal).todos.total == 1
