"""The HTTP API and MCP, on SQLite. Times are a client's on loopback, which exceed the server's own."""

import asyncio
import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil
from mcp import Client, StdioServerParameters

from benchmarks import peers
from benchmarks.commands import repeat_history
from benchmarks.harness import Row, amount, at_most, median, p95, scratch_home, time_call, versus
from benchmarks.peers.figures import expect
from longwatch.core.base.actors import OWNER
from longwatch.core.base.model import GoalSpec
from longwatch.core.goals import goals
from longwatch.core.imports import batches
from longwatch.core.imports.drafts import Draft
from longwatch.home import Home
from longwatch.store.database import open_store
from longwatch.testing.model import Say, ScriptedModel, write_codex_home
from tests.support.scratch import LONGWATCH

ROUNDS = 40
STREAMS = 100
READS = (
    *("/status", "/goals", "/goals?state=active&offset=900", "/goals/g1", "/goals/g1/next", "/todos/t40000"),
    *("/goals/g1/todos", "/goals/g1/todos?offset=49000", "/goals/g1/todos?state=open&offset=49000"),
    *("/goals/g1/notes", "/goals/g1/evidence", "/goals/g1/turns", "/gates", "/attention", "/spending"),
    *("/events", "/events?subject=g1&text=false", "/events?subject=g500&after=500000", "/conversations"),
)


class Service:
    def __init__(self, process: psutil.Popen) -> None:
        ready = json.loads(process.stdout.readline())
        self.process, self.port = process, urlsplit(ready["url"]).port
        self._authorization = f"Bearer {ready['token']}"
        self._connection = HTTPConnection("127.0.0.1", self.port)

    def call(self, path: str, body: dict[str, Any] | None = None) -> Any:
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        self._connection.request(method, f"/api{path}", content, {"Authorization": self._authorization})
        response = self._connection.getresponse()
        answer = json.load(response)
        expect(response.status < 300, f"{path} to work, but it said {answer}")
        return answer

    def stream(self) -> socket.socket:
        reader = socket.create_connection(("127.0.0.1", self.port))
        headers = f"Host: localhost\r\nAuthorization: {self._authorization}"
        reader.sendall(f"GET /api/events/stream HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        _read_until(reader, b"retry:")
        return reader

    def megabytes(self) -> float:
        return self.process.memory_info().rss / 1e6


@contextmanager
def serving() -> Iterator[Service]:
    words = [LONGWATCH, "serve", "--port", "0", "--json"]
    with psutil.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield Service(process)
        finally:
            process.terminate()


def _read_until(reader: socket.socket, mark: bytes) -> None:
    seen = b""
    while mark not in seen:
        piece = reader.recv(2**16)
        expect(piece, "the stream to stay open")
        seen = seen[-len(mark) :] + piece


def _seed(workspace: Path, sizes: list[int]) -> None:
    """A manual goal of each size."""
    home = Home.open()
    spec = GoalSpec(objective="Finish", dir=str(workspace), machine=home.machine, manual=True)
    with closing(open_store(home)) as store, store.transaction(write=True) as tx:
        for size in sizes:
            drafts = [Draft(line, f"Step {line}") for line in range(size)]
            batches.import_todos(tx, OWNER, goals.add_goal(tx, OWNER, spec).id, drafts)


def reads_at_scale() -> Iterator[Row]:
    with scratch_home() as workspace:
        _seed(workspace, [50_050, *[50] * 999])
        repeat_history(Home.open().database, 1_000_000)
        with serving() as service:
            yield at_most("memory of `serve` before any visit", service.megabytes(), 80, unit="MB")
            yield Row(
                "the first call, which loads the web app", amount(time_call(lambda: service.call("/health")))
            )
            times = {
                path: p95(time_call(partial(service.call, path)) for _ in range(ROUNDS)) for path in READS
            }
            slowest = max(times, key=times.__getitem__)
            scale = "1,000 goals, 100,000 todos, 1,000,000 events"
            yield at_most(
                f"p95 of the slowest of {len(READS)} reads (`{slowest}`); {scale}", times[slowest], 50
            )
            yield at_most("p95 of the median read, at that size", median(times.values()), 50)
            yield at_most("memory of `serve` after those", service.megabytes(), 80, unit="MB")


def claim_and_done() -> Iterator[Row]:
    def over_http(service: Service) -> None:
        claim = service.call("/goals/g1/claim", {})
        service.call(f"/todos/{claim['todo']['id']}/done", {"lease": claim["lease"]})

    async def over_mcp() -> float:
        server, times = StdioServerParameters(command=str(LONGWATCH), args=["mcp"], env=dict(os.environ)), []
        async with Client(server) as client:
            for _ in range(ROUNDS):
                start = time.perf_counter()
                claim = json.loads((await client.call_tool("claim_todo", {"goal": "g2"})).content[0].text)
                done = await client.call_tool(
                    "finish_todo", {"todo": claim["todo"]["id"], "lease": claim["lease"]}
                )
                times.append((time.perf_counter() - start) * 1000)
                expect(not done.is_error, "a finished todo")
        return median(times)

    with scratch_home() as workspace:
        _seed(workspace, [100, 100])
        with serving() as service:
            http = median(time_call(partial(over_http, service)) for _ in range(ROUNDS))
            mcp = asyncio.run(over_mcp())
    loopx = {"LoopX": peers.loopx_claim_and_done_ms()}
    yield versus("claim + done over HTTP, 100 todos", http, loopx, times=50)
    yield versus("claim + done over MCP, 100 todos", mcp, loopx, times=50)


def open_streams() -> Iterator[Row]:
    def turn() -> None:
        sent = service.call(f"/conversations/{chat}/messages", {"text": "Hello"})
        expect(service.call(f"/turns/{sent['id']}?wait=60")["state"] == "completed", "an answer")

    def turns(readers: list[socket.socket]) -> Iterator[float]:
        for _ in range(ROUNDS // 2):
            yield time_call(turn)
            for reader in readers:
                _read_until(reader, b"turn.ended")

    def note_seen_by_all() -> None:
        service.call("/goals/g1/notes", {"text": "Seen"})
        for reader in readers:
            _read_until(reader, b"note.added")

    with scratch_home() as workspace, ScriptedModel(lambda _: Say("word " * 200, chunks=20)) as model:
        os.environ["CODEX_HOME"] = str(write_codex_home(Path.home() / ".codex", model.url))
        _seed(workspace, [1])
        with serving() as service:
            chat = service.call("/conversations", {"dir": str(workspace)})["id"]
            turn()
            alone = list(turns([]))
            stalled, *readers = [service.stream() for _ in range(STREAMS)]
            seen = p95(time_call(note_seen_by_all) for _ in range(ROUNDS))
            watched = median(turns(readers))
            for reader in readers:
                reader.close()
            alone += turns([])  # a turn costs more as its conversation grows, so measure on both sides

            before = service.megabytes()
            with closing(open_store(Home.open())) as store, closing(service.stream()) as reader:
                for _ in range(200):
                    with store.transaction(write=True) as tx:
                        for number in range(500):
                            tx.emit("turn.text", goal="g1", text=f"{number:1000}")
                        tx.emit("turn.activity", goal="g1")
                    _read_until(reader, b"turn.activity")
            grown = service.megabytes() - before
            stalled.close()
    yield at_most("p95 from a write to its event in all of 99 streams, with one more not reading", seen, 200)
    yield at_most("a chat turn with those open, against one with none", watched, median(alone))
    yield at_most("growth in memory while that one misses 100 MB of events", grown, 20, unit="MB")


def run() -> Iterator[Row]:
    yield from reads_at_scale()
    yield from open_streams()
    yield from claim_and_done()
