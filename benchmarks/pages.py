"""The web pages, on SQLite. Times are a client's on loopback, so they include more than the server's."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection, HTTPException
from multiprocessing import get_context
from multiprocessing.synchronize import Semaphore
from pathlib import Path
from threading import Event, Thread
from urllib.parse import urlsplit

import psutil

from benchmarks.harness import Row, amount, at_most, median, p95, scratch_home, time_call
from benchmarks.peers.figures import expect
from longwatch.core.base.actors import OWNER
from longwatch.core.base.model import ConversationSpec, Goal, GoalSpec, GoalState, TurnKind
from longwatch.core.goals import evidence, gates, goals, notes, todos
from longwatch.core.goals.evidence import CheckResult
from longwatch.core.turns import conversations, spending, turns
from longwatch.home import Home
from longwatch.store.database import open_store
from longwatch.store.transaction import Event as Logged
from longwatch.store.transaction import Transaction, last_event
from longwatch.testing.model import Hold, Say, ScriptedModel, write_codex_home
from tests.support.browser import chromium, visit
from tests.support.repositories import repository
from tests.support.scratch import LONGWATCH

ROUNDS = 40
OPEN_PAGES = 100
PAGES = (
    *("/", "/attention", "/goals", "/goals?state=done&offset=200", "/goals/new", "/goals/g1", "/goals/g501"),
    *("/goals/g1/todos", "/goals/g1/todos?offset=49000", "/goals/g1/timeline", "/goals/g1/checks"),
    *(
        "/goals/g1/report",
        "/goals?search=finish",
        "/goals/g1/spending",
        "/goals/g1/notes",
        "/goals/g1/edit",
        "/todos/t40000",
        "/evidence/e1",
    ),
    *(
        "/conversations",
        "/conversations/c1",
        "/turns/u1",
        "/spending",
        "/schedules",
        "/workspaces",
        "/replies",
    ),
)
ANSWER = "Some **words** about `code`, and a [link](https://example.com).\n\n- one\n- two\n\n" * 20


@dataclass
class Client:
    port: int
    token: str

    def __post_init__(self) -> None:
        self.connection = HTTPConnection("127.0.0.1", self.port)

    def open(self, path: str, body: object = None, **headers: str):
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        self.connection.request(method, path, content, {"Authorization": f"Bearer {self.token}", **headers})
        response = self.connection.getresponse()
        expect(response.status < 300, f"{path} to work, but its status was {response.status}")
        return response

    def fetch(self, path: str) -> bytes:
        return self.open(path).read()

    def call(self, path: str, body: object = None):
        return json.load(self.open(f"/api{path}", body))


@contextmanager
def serving() -> Iterator[tuple[psutil.Popen, Client, dict[str, str]]]:
    words = [LONGWATCH, "serve", "--port", "0", "--json"]
    with psutil.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            ready = json.loads(process.stdout.readline())
            yield process, Client(urlsplit(ready["url"]).port, ready["token"]), ready
        finally:
            process.terminate()


def _seed(tx: Transaction, folder: Path, machine: str) -> None:
    """Half of the todos, and nearly all events, belong to g1. Each goal has turns, evidence and spending."""
    chat = conversations.start_conversation(tx, OWNER, ConversationSpec(dir=str(folder), machine=machine)).id

    def add_turn(kind: TurnKind, goal: str | None) -> None:
        turn = turns.queue_turn(
            tx, kind, goal=goal, conversation=chat if goal is None else work, started=tx.now
        )
        spending.charge(tx, turn.id, 1000)
        turns.end_turn(tx, turn.id, turns.Ending(text=f"{turn.id} {ANSWER}"))

    for _ in range(200):
        add_turn(TurnKind.CHAT, None)
    spec = GoalSpec(objective="Finish", checks=("true",), dir=str(folder), machine=machine, manual=True)
    for size in [50_050, *[50] * 999]:
        goal: Goal = goals.add_goal(tx, OWNER, spec)
        work = conversations.start_conversation(
            tx, OWNER, ConversationSpec(dir=str(folder), machine=machine), goal.id
        ).id
        after: list[str] = []
        for number in range(size):
            after = [
                todos.add_todo(tx, OWNER, goal.id, f"Step {number}", after=after if number % 5 else []).id
            ]
        for _ in range(size // 50):
            add_turn(TurnKind.WORK, goal.id)
            evidence.record(tx, goal.id, None, None, "0" * 40, CheckResult("true", True, 0, "ok\n" * 500, 1))
            notes.add_note(tx, OWNER, goal.id, "A note")
        if goal.number % 4 == 0:
            goals.end_goal(tx, goal, GoalState.DONE, "verified")
        elif goal.number % 10 == 1:
            gates.open_gate(tx, OWNER, goal.id, "Which way?", after, ["Left", "Right"])
    words = partial(Logged, at=tx.now, kind="turn.text", goal="g1", turn="u1", data={"text": "word "})
    tx.insert_many(Logged, (words(id=id) for id in range(last_event(tx) + 1, 1_000_001)))


def at_scale() -> Iterator[Row]:
    with scratch_home() as workspace, closing(open_store(home := Home.open())) as store:
        store.write(_seed, workspace, home.machine)
        with serving() as (process, client, ready):
            yield Row(
                "the first page, which loads the web app", amount(time_call(partial(client.fetch, "/")))
            )
            times = {
                path: p95(time_call(partial(client.fetch, path)) for _ in range(ROUNDS)) for path in PAGES
            }
            slowest, scale = max(times, key=times.__getitem__), "1,000 goals, 100,000 todos, 1,000,000 events"
            yield at_most(
                f"p95 of the slowest of {len(PAGES)} pages (`{slowest}`); {scale}", times[slowest], 50
            )
            yield at_most("p95 of the home page, at that size", times["/"], 50)
            yield at_most("p95 of the median page, at that size", median(times.values()), 50)
            yield Row("memory of `serve` after every page", amount(process.memory_info().rss / 1e6, "MB"))
            with chromium() as browser:
                page = browser.new_page(base_url=ready["url"])
                visit(page, ready["link"])
                visit(page, "/goals/g1")

                def commit_and_see(text: str) -> None:
                    store.write(notes.add_note, OWNER, "g1", text)
                    see(page, "#note-list", text)

                seen = p95(time_call(partial(commit_and_see, f"Note {number}.")) for number in range(ROUNDS))
                yield at_most(
                    "p95 from another process's commit to an open page in Chromium, at that size", seen, 200
                )


def see(page, selector: str, text: str) -> None:
    """Looks at every frame, where Playwright's own waits would back off."""
    page.evaluate(
        """async ([selector, text]) => {
            while (!document.querySelector(selector)?.textContent.includes(text))
                await new Promise(requestAnimationFrame);
        }""",
        [selector, text],
    )


def _open_pages(port: int, token: str, opened: Semaphore) -> None:
    """Home pages, as their script keeps them current. The first never reads its stream."""

    def listen(stream, stale: Event) -> None:
        for line in stream:
            if line.startswith(b"data:"):
                stale.set()

    def refresh(client: Client, stale: Event) -> None:
        with suppress(OSError, HTTPException):
            while stale.wait():
                stale.clear()
                time.sleep(time_call(lambda: client.open("/", **{"Longwatch-Update": "1"}).read()) / 1000)

    stalled = Client(port, token).open("/api/events/stream")
    for _ in range(OPEN_PAGES - 1):
        stale = Event()
        Thread(target=listen, args=(Client(port, token).open("/api/events/stream?text=false"), stale)).start()
        Thread(target=refresh, args=(Client(port, token), stale)).start()
    opened.release()
    with stalled:
        Event().wait()


def at_work() -> Iterator[Row]:
    def turn() -> None:
        sent = client.call(f"/conversations/{chat}/messages", {"text": "Hello"})
        expect(client.call(f"/turns/{sent['id']}?wait=60")["state"] == "completed", "an answer")

    def stop_and_see() -> float:
        asked = len(model.requests)
        id = client.call(f"/conversations/{chat}/messages", {"text": "Think"})["id"]
        model.wait(asked + 1)
        see(page, f"#{id}", "Working")
        client.open(f"/api/stop/{id}", {}).read()
        see(page, f"#{id}", "Stopped")
        return (time.time() - client.call(f"/turns/{id}")["ended"]) * 1000

    with scratch_home() as workspace, ScriptedModel() as model:
        os.environ["CODEX_HOME"] = str(write_codex_home(Path.home() / ".codex", model.url))
        repository(workspace, {})
        with serving() as (process, client, ready):
            model.script = lambda _: Say("word " * 200, chunks=20)
            chat = client.call("/conversations", {"dir": str(workspace)})["id"]
            turn()
            alone = [time_call(turn) for _ in range(ROUNDS // 2)]
            before, opened = process.memory_info().rss, get_context("spawn").Semaphore(0)
            readers = get_context("spawn").Process(
                target=_open_pages, args=(client.port, client.token, opened)
            )
            readers.start()
            try:
                expect(opened.acquire(timeout=60), "the pages to open")
                watched = median(time_call(turn) for _ in range(ROUNDS // 2))
                grown = (process.memory_info().rss - before) / 1e6
            finally:
                readers.kill()
                readers.join()
            alone += [time_call(turn) for _ in range(ROUNDS // 2)]
            work = f"a chat turn with {OPEN_PAGES} simulated pages open, against one with none"
            yield at_most(work, watched, median(alone))
            yield at_most("growth in memory with those open", grown, 20, unit="MB")

            model.script = lambda _: Hold()
            with chromium() as browser:
                page = browser.new_page(base_url=ready["url"])
                visit(page, ready["link"])
                visit(page, f"/conversations/{chat}")
                stopped = p95(stop_and_see() for _ in range(ROUNDS // 2))
                yield at_most("p95 from a stopped turn's end to its final state in Chromium", stopped, 200)


def run() -> Iterator[Row]:
    yield from at_scale()
    yield from at_work()
