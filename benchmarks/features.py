"""Each feature through each door that has it, on a history that real turns made, and on ten times as much.

The usual size is a project of 2,000 files, a goal of 20 todos in place, one of 5 on a branch, a chat of 10
turns, and 30 more goals. Each todo edits a file. A feature whose answer does not grow must not slow down.
Both sizes are served at once and timed in turn, so a machine whose speed drifts favours neither.
"""

import asyncio
import json
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import mcp

from benchmarks.harness import Row, amount, longwatch, median, scratch_home, time_call, time_process
from benchmarks.pages import Client, serving
from benchmarks.peers.figures import expect
from benchmarks.snapshots import repository_of
from longwatch.testing.model import Call, Request, Say, ScriptedModel, Shell, Step, write_codex_home
from tests.support.scratch import LONGWATCH
from tests.support.waiting import wait_until

ROUNDS = 9
_GROWS = re.compile("diff|undo|apply|backup|verify|add a goal")  # with the change, the project or the store

# What reads: its command, its path below /api, its page, and its MCP tool with the arguments.
_READS = {
    "status": ("status", "/status", "/", ("status", {})),
    "list goals": ("goal list", "/goals", "/goals", ("list_goals", {})),
    "show a goal": ("goal show g1", "/goals/g1", "/goals/g1", None),
    "list todos": ("todo list g1", "/goals/g1/todos", "/goals/g1/todos", ("list_todos", {"goal": "g1"})),
    "show a todo": ("todo show t3", "/todos/t3", "/todos/t3", ("show_todo", {"todo": "t3"})),
    "a goal's report": ("goal report g1", "/goals/g1/report", "/goals/g1/report", None),
    "evidence": ("goal evidence g1", "/goals/g1/evidence", "/goals/g1/checks", None),
    "a goal's log": ("log g1", "/events?subject=g1", "/goals/g1/timeline", None),
    "a goal's diff": ("goal diff g1", "/goals/g1/diff", "/goals/g1/diff", None),
    "a branch's diff": ("goal diff g2", "/goals/g2/diff", "/goals/g2/diff", None),
    "one todo's diff": ("goal diff g1 --todo t3", "/todos/t3/diff", "/todos/t3/diff", None),
    "list gates": ("gate list", "/gates", "/attention", None),
    "list schedules": ("schedule list", "/schedules", "/schedules", None),
    "show a conversation": (
        "conversation show {chat}",
        "/conversations/{chat}/turns",
        "/conversations/{chat}",
        None,
    ),
    "doctor": ("doctor", None, None, None),
    "count what could be pruned": ("db prune --dry-run", None, None, None),
}

Pair = tuple[float, ...]  # milliseconds at each size
Times = dict[str, dict[str, Pair]]  # by feature and then door


@dataclass(frozen=True)
class Site:
    """One size's home, with its service running. Each method gives the milliseconds that it took."""

    env: dict[str, str]
    folder: Path
    client: Client
    chat: str

    def command(self, words: str) -> float:
        return time_process([LONGWATCH, *words.format_map(vars(self)).split()], env=self.env).ms

    def fetch(self, path: str) -> float:
        return time_call(partial(self.client.fetch, path.format_map(vars(self))))

    def post(self, path: str, **body: object) -> float:
        return time_call(partial(self.client.call, path, body))


def _agent(request: Request) -> Step:
    if request.tool("verdict"):
        return Call("verdict", accept=True, reasons="It does the job.")
    if not request.tool("finish"):
        return Say("Some **words** about `code`.")
    number = int(re.findall(r"Task number (\d+)", request.prompt)[0])
    edit = Shell(f"date +%N >> src/{number // 100}/{number}.py")
    return (edit, Call("finish", summary="Did what the todo asks."))[len(request.results)]


def _work_two_goals(folder: Path, size: int) -> None:
    for goal, first, todos, options in (("g1", 0, 20, []), ("g2", 20, 5, ["--worktree"])):
        numbers = range(first * size, (first + todos) * size)
        tasks = ({"title": f"Task number {number}", "check": "test -d src"} for number in numbers)
        (plan := Path.home() / "plan.jsonl").write_text("\n".join(map(json.dumps, tasks)))
        longwatch("goal", "add", "Work", "--dir", folder, "--max-turns", "1000", *options)
        longwatch("todo", "import", goal, plan)
        longwatch("run", "--goal", goal)


def _fill(client: Client, folder: Path, size: int) -> str:
    """Add the chat, and goals with gates and schedules. Gives the chat's id."""
    chat = client.call("/conversations", {"dir": str(folder)})["id"]
    for number in range(10 * size):
        turn = client.call(f"/conversations/{chat}/messages", {"text": f"Hello {number}"})["id"]
        wait_until(lambda turn=turn: client.call(f"/turns/{turn}")["ended"], "an answer")
    for _ in range(30 * size):
        goal = client.call(
            "/goals", {"objective": "Later", "dir": str(Path.home() / "other"), "manual": True}
        )
        client.call(f"/goals/{goal['id']}/gates", {"question": "Which way?"})
    for _ in range(3 * size):
        longwatch("schedule", "add", "Tidy up", "--every", "30d", "--check", "true", "--dir", folder)
    return chat


@contextmanager
def _site(size: int) -> Iterator[Site]:
    with scratch_home() as folder, ScriptedModel(_agent) as model:
        os.environ["CODEX_HOME"] = str(write_codex_home(Path.home() / ".codex", model.url))
        (Path.home() / "other").mkdir()
        _work_two_goals(repository_of(folder, 2000 * size), size)
        with serving() as (_, client, _):
            yield Site(dict(os.environ), folder, client, _fill(client, folder, size))


def _turns(rounds: int) -> Iterator[tuple[int, int]]:
    """Each round's number, with each size's index. They take turns at going first."""
    for number in range(rounds):
        yield from ((number, index) for index in ((1, 0) if number % 2 else (0, 1)))


def _in_turn(sites: list[Site], sample: Callable[[Site, int], float], rounds: int = ROUNDS) -> Pair:
    for site in sites:  # a service hangs up on a client that was idle while commands were timed
        site.client.connection.close()
        site.client.connection.connect()
    samples: list[list[float]] = [[], []]
    for number, index in _turns(rounds):
        samples[index].append(sample(sites[index], number))
    return tuple(map(median, samples))


def _command(sites: list[Site], words: str, rounds: int = ROUNDS) -> Pair:
    return _in_turn(sites, lambda site, _: site.command(words), rounds)


def _fetch(sites: list[Site], path: str) -> Pair:
    return _in_turn(sites, lambda site, _: site.fetch(path))


def _post(sites: list[Site], path: str, rounds: int = ROUNDS, **body: object) -> Pair:
    return _in_turn(sites, lambda site, _: site.post(path, **body), rounds)


async def _over_mcp(times: Times, sites: list[Site]) -> None:
    servers = (mcp.StdioServerParameters(command=str(LONGWATCH), args=["mcp"], env=s.env) for s in sites)
    async with AsyncExitStack() as opened:
        clients = [await opened.enter_async_context(mcp.Client(server)) for server in servers]
        for feature, tool in ((feature, tool) for feature, (*_, tool) in _READS.items() if tool):
            samples: list[list[float]] = [[], []]
            for _, index in _turns(ROUNDS):
                began = time.perf_counter()
                expect(not (await clients[index].call_tool(*tool)).is_error, f"{tool} to work")
                samples[index].append((time.perf_counter() - began) * 1000)
            times[feature]["MCP"] = tuple(map(median, samples))


def _read(times: Times, sites: list[Site]) -> None:
    for feature, (words, route, page, _) in _READS.items():
        times[feature]["command"] = _command(sites, words)
        for door, path in (("HTTP", route and f"/api{route}"), ("page", page)):
            if path:
                times[feature][door] = _fetch(sites, path)
    asyncio.run(_over_mcp(times, sites))


def _change(times: Times, sites: list[Site]) -> None:
    for feature, words, path in (
        ("undo a todo", "goal undo g1 --todo t3", "/todos/t3"),
        ("undo a goal", "goal undo g1", "/goals/g1"),
    ):
        times[feature]["command"] = _command(sites, words, 1)
        _post(sites, f"{path}/redo", 1)
        times[feature]["HTTP"] = _post(sites, f"{path}/undo", 1)
        _post(sites, f"{path}/redo", 1)
    times["apply a branch"]["command"] = _command(sites, "goal apply g2", 1)
    add = {"objective": "More", "checks": ["true"], "paused": True}
    times["add a goal"] = {
        "command": _command(sites, "goal add More --dir {folder} --check true --paused", 1),
        "HTTP": _in_turn(sites, lambda site, _: site.post("/goals", dir=str(site.folder), **add)),
    }
    times["add a note"] = {
        "command": _command(sites, "todo note g3 Remember"),
        "HTTP": _post(sites, "/goals/g3/notes", text="Remember"),
    }
    times["answer a gate"] = {
        "command": _in_turn(sites, lambda site, n: site.command(f"gate answer q{n + 1} Left"), 5),
        "HTTP": _in_turn(sites, lambda site, n: site.post(f"/gates/q{n + 6}/answer", answer="Left"), 5),
    }
    times["make a backup"]["command"] = _command(sites, "db backup {env[HOME]}/backup", 1)
    times["verify it"]["command"] = _command(sites, "db verify {env[HOME]}/backup", 1)


def run() -> Iterator[Row]:
    times: Times = defaultdict(dict)
    with _site(1) as usual, _site(10) as large:
        _read(times, [usual, large])
        _change(times, [usual, large])
    for feature, doors in times.items():
        figures = "; ".join(f"{door} {amount(few)}, {amount(many)}" for door, (few, many) in doors.items())
        most = 10 if _GROWS.search(feature) else 1.5
        yield Row(feature, figures, "", f"{most:g}x", all(many <= most * few for few, many in doors.values()))
