"""A todo from start to verified: real Codex, an instant model, snapshots and a sandboxed check.

Version 0.1 works through the same todos, on the same Codex and scripted model, straight after ours.
"""

import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import psutil

from benchmarks import peers
from benchmarks.harness import Row, amount, at_most, median, scratch_home, time_process, versus
from benchmarks.snapshots import repository_of
from longwatch.runner.goal.work_tools import INSTRUCTIONS
from longwatch.testing.hosts import scripted_host
from longwatch.testing.model import Call, Request, Say, ScriptedModel, Shell, Step
from tests.support.scratch import LONGWATCH

WORKED, LONG, MANY_TODOS, MANY_FILES = 20, 200, 100_000, 50_000
_PATHS = ("headless", "heartbeat")
_FINISH = Call("finish", summary="Did what the todo asks.")


@dataclass(frozen=True)
class Run:
    gaps: list[float]  # milliseconds from each todo's end to the next one's
    requests: list[Request]
    peak_mb: float  # without its host

    @property
    def each(self) -> float:
        return median(self.gaps)

    @property
    def text(self) -> int:
        return max(map(_our_bytes, self.requests))

    @property
    def shared(self) -> float:
        """The least share of a todo's first request, in percent, that the last todo's also began with."""
        texts = [_as_read(request) for request in self.requests if not request.results]
        shares = (len(os.path.commonprefix(pair)) / len(pair[1]) for pair in pairwise(texts))  # noqa: RUF071
        return 100 * min(shares)


def _as_read(request: Request) -> str:
    """What the model reads, in order. An item's id is for the server alone."""
    items = [{key: value for key, value in item.items() if key != "id"} for item in request.body["input"]]
    return json.dumps([request.body.get("instructions"), request.body.get("tools"), *items])


def _agent(request: Request) -> Step:
    return Say("Done.") if request.results else _FINISH


def _editing_agent(request: Request) -> Step:
    """Each todo edits another file than the last, so that the goal's change grows."""
    number = int(re.findall(r"Task number (\d+)", request.prompt)[0])
    return (Shell(f"date +%N >> src/0/{number % 100}.py"), _FINISH, Say("Done."))[len(request.results)]


def _our_bytes(request: Request) -> int:
    offered = (entry for item in request.body["input"] for entry in item.get("tools", ()))
    (tools,) = (entry for entry in offered if entry["name"] == "longwatch")
    parts = (part for item in request.body["input"] for part in item.get("content", ()))
    (told,) = (part["text"] for part in parts if INSTRUCTIONS in part["text"])  # with the sandbox's advice
    results = "".join(request.results)
    return len((told + request.prompt + results + json.dumps(tools, separators=(",", ":"))).encode())


def _work(
    agent,
    turns: int,
    *options: str,
    todos: int = 100,
    files: int = 100,
    host: str = "codex",
    program: Path = LONGWATCH,
) -> Run:
    def command(*words: str | Path) -> str:
        return time_process([program, *words]).stdout

    with scratch_home() as workspace, ScriptedModel(agent) as model:
        setup = scripted_host(host, model.url, Path.home() / f".{host}")
        os.environ.update(setup.env)
        repository_of(workspace, files)
        plan = Path.home() / "plan.jsonl"
        lines = (json.dumps({"title": f"Task number {n}", "check": "test -d src"}) for n in range(todos))
        plan.write_text("\n".join(lines))
        command(
            "goal",
            "add",
            "Work through the tasks",
            "--dir",
            workspace,
            "--max-turns",
            str(turns),
            "--host",
            host,
            *options,
        )
        command("todo", "import", "g1", plan)
        running = psutil.Popen(
            [program, "run", "--goal", "g1"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        peak = 0
        while running.poll() is None:
            peak = max(peak, running.memory_info().rss)
            time.sleep(0.1)
        events = json.loads(command("log", "g1", "--all", "--json"))["items"]
        done = [event["at"] for event in events if event["kind"] == "todo.done"]
        if len(done) != turns:
            raise RuntimeError(f"{len(done)} of {turns} todos were done")
        gaps = [(later - earlier) * 1000 for earlier, later in pairwise(done)]
        return Run(gaps, model.requests, peak / 1e6)


def _beside_release(work: str, agent, turns: int, **sizes: int) -> tuple[Run, Row]:
    ours, released = (_work(agent, turns, program=each, **sizes) for each in (LONGWATCH, peers.release()))
    return ours, versus(work, ours.each, {"version 0.1": released.each}, times=1)


def run() -> Iterator[Row]:
    loopx = peers.measure("loopx")
    small, row = _beside_release("a todo, from start to verified", _agent, WORKED)
    yield row
    plain = _work(_agent, LONG, todos=LONG + 1)
    for path in _PATHS:
        theirs = {f"LoopX's {path} path, with no agent": loopx.ms[path]}
        yield versus(f"the median of {LONG} such todos in one goal", plain.each, theirs, times=10)
    yield Row("such a todo on Claude Code", amount(_work(_agent, WORKED, host="claude").each))
    large = _work(_agent, WORKED, todos=MANY_TODOS)
    yield at_most(f"the same in a goal of {MANY_TODOS:,} todos", large.each, 1.5 * small.each)
    yield _beside_release("a todo whose agent runs a command that edits a file", _editing_agent, WORKED)[1]
    yield Row("the same on a branch", amount(_work(_editing_agent, WORKED, "--worktree").each))
    yield _beside_release(
        f"the same among {MANY_FILES:,} files", _editing_agent, WORKED // 2, files=MANY_FILES
    )[1]
    long = _work(_editing_agent, LONG, todos=LONG + 1)
    first, last = median(long.gaps[:WORKED]), median(long.gaps[-WORKED:])
    yield Row(f"the median of {LONG} such todos in one goal", amount(long.each))
    yield at_most(f"its last {WORKED}", last, 1.2 * first, peers=f"its first {WORKED} {amount(first)}")
    theirs = "; ".join(f"LoopX's {path} path {amount(loopx.text_bytes[path], 'bytes')}" for path in _PATHS)
    yield at_most("our text that the model reads for a todo", small.text, 5500, unit="bytes", peers=theirs)
    yield at_most(f"the same in a goal of {MANY_TODOS:,} todos", large.text, 1.5 * small.text, unit="bytes")
    yield at_most(f"the same after {LONG} todos", long.text, 1.5 * small.text, unit="bytes")
    shared = min(small.shared, long.shared)
    work = "the part of a todo's first request that the last todo's also began with, at the least"
    yield Row(work, amount(shared, "%"), "", "at least 90%", shared >= 90)
    yield at_most("memory of `run`, without its host", small.peak_mb, 50, unit="MB")
