"""Each feature through each door that has it, on a history that real turns made, and on ten times as much.

The usual size is a project of 2,000 files, a goal of 20 todos in place, one of 5 on a branch, a chat of 10
turns, and 30 more goals. Each todo edits a file. A feature whose answer does not grow must not slow down.
"""

import asyncio
import json
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import mcp

from benchmarks.harness import Row, amount, longwatch, median, scratch_home, time_call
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
    "show a conversation": ("conversation show c1", "/conversations/c1/turns", "/conversations/c1", None),
    "doctor": ("doctor", None, None, None),
    "count what could be pruned": ("db prune --dry-run", None, None, None),
}
_DOORS = ("command", "HTTP", "page", "MCP")

Times = dict[str, dict[str, float]]  # milliseconds, by feature and then door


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


def _usually(work: Callable[[], object]) -> float:
    return median(time_call(work) for _ in range(ROUNDS))


def _command(words: str) -> float:
    return longwatch(*words.split()).ms


async def _over_mcp(times: Times) -> None:
    server = mcp.StdioServerParameters(command=str(LONGWATCH), args=["mcp"], env=dict(os.environ))
    async with mcp.Client(server) as client:
        for feature, (*_, tool) in _READS.items():
            samples = []
            for _ in range(ROUNDS if tool else 0):
                began = time.perf_counter()
                expect(not (await client.call_tool(*tool)).is_error, f"{tool} to work")
                samples.append((time.perf_counter() - began) * 1000)
            if samples:
                times[feature]["MCP"] = median(samples)


def _read(times: Times, client: Client, chat: str) -> None:
    for feature, (words, route, page, _) in _READS.items():
        times[feature]["command"] = median(_command(words.replace("c1", chat)) for _ in range(ROUNDS))
        for door, path in (("HTTP", route and f"/api{route}"), ("page", page)):
            if path:
                times[feature][door] = _usually(partial(client.fetch, path.replace("c1", chat)))
    asyncio.run(_over_mcp(times))


def _change(times: Times, client: Client, folder: Path) -> None:
    for feature, words, path in (
        ("undo a todo", "goal undo g1 --todo t3", "/todos/t3"),
        ("undo a goal", "goal undo g1", "/goals/g1"),
    ):
        times[feature]["command"] = _command(words)
        client.call(f"{path}/redo", {})
        times[feature]["HTTP"] = time_call(partial(client.call, f"{path}/undo", {}))
        client.call(f"{path}/redo", {})
    times["apply a branch"]["command"] = _command("goal apply g2")
    add = {"objective": "More", "dir": str(folder), "checks": ["true"], "paused": True}
    times["add a goal"]["command"] = _command(f"goal add More --dir {folder} --check true --paused")
    times["add a goal"]["HTTP"] = _usually(partial(client.call, "/goals", add))
    times["add a note"]["command"] = median(_command("todo note g3 Remember") for _ in range(ROUNDS))
    times["add a note"]["HTTP"] = _usually(partial(client.call, "/goals/g3/notes", {"text": "Remember"}))
    times["answer a gate"]["command"] = median(_command(f"gate answer q{n} Left") for n in range(1, 6))
    answers = (partial(client.call, f"/gates/q{n}/answer", {"answer": "Left"}) for n in range(6, 11))
    times["answer a gate"]["HTTP"] = median(map(time_call, answers))
    backup = Path.home() / "backup"
    times["make a backup"]["command"] = _command(f"db backup {backup}")
    times["verify it"]["command"] = _command(f"db verify {backup}")


def measure(size: int) -> Times:
    times: Times = defaultdict(dict)
    with scratch_home() as folder, ScriptedModel(_agent) as model:
        os.environ["CODEX_HOME"] = str(write_codex_home(Path.home() / ".codex", model.url))
        (Path.home() / "other").mkdir()
        _work_two_goals(repository_of(folder, 2000 * size), size)
        with serving() as (_, client, _):
            chat = _fill(client, folder, size)
            client.connection.close()
            _read(times, client, chat)
            _change(times, client, folder)
    return times


def run() -> Iterator[Row]:
    usual, large = measure(1), measure(10)
    for feature, doors in usual.items():
        pairs = {door: (doors[door], large[feature][door]) for door in _DOORS if door in doors}
        figures = "; ".join(f"{door} {amount(few)}, {amount(many)}" for door, (few, many) in pairs.items())
        most = 10 if _GROWS.search(feature) else 1.5
        yield Row(feature, figures, "", f"{most:g}x", all(many <= most * few for few, many in pairs.values()))
