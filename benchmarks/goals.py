"""A todo from start to verified: real Codex, an instant model, snapshots and a sandboxed check."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import psutil

from benchmarks import peers
from benchmarks.harness import Row, amount, at_most, longwatch, median, scratch_home, versus
from longwatch.runner.goal.work_tools import INSTRUCTIONS
from longwatch.testing.model import Call, Request, ScriptedModel, Shell, Step, write_codex_home
from tests.support.repositories import repository
from tests.support.scratch import LONGWATCH

WORKED = 20
_PATHS = ("headless", "heartbeat")


def _agent(request: Request) -> Step:
    return Call("finish", summary="Did what the todo asks.")


def _editing_agent(request: Request) -> Step:
    script = Shell("date +%N >> work.txt"), Call("finish", summary="Did what the todo asks.")
    return script[len(request.results)]


def _our_bytes(request: Request) -> int:
    offered = (entry for item in request.body["input"] for entry in item.get("tools", ()))
    (tools,) = (entry for entry in offered if entry["name"] == "longwatch")
    results = "".join(request.results)
    return len((INSTRUCTIONS + request.prompt + results + json.dumps(tools, separators=(",", ":"))).encode())


def _work(todos: int, agent) -> tuple[float, int, float]:
    """Of one `run`: milliseconds a todo, our bytes in its largest request, and its own peak megabytes."""
    with scratch_home() as workspace, ScriptedModel(agent) as model:
        os.environ["CODEX_HOME"] = str(write_codex_home(Path.home() / ".codex", model.url))
        repository(workspace, {f"src/module_{number}.py": f"VALUE = {number}\n" for number in range(100)})
        plan = Path.home() / "plan.jsonl"
        lines = (json.dumps({"title": f"Task number {n}", "check": "test -d src"}) for n in range(todos))
        plan.write_text("\n".join(lines))
        longwatch("goal", "add", "Work through the tasks", "--dir", workspace, "--max-turns", str(WORKED))
        longwatch("todo", "import", "g1", plan)
        running = psutil.Popen(
            [LONGWATCH, "run", "--goal", "g1"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        peak = 0
        while running.poll() is None:
            peak = max(peak, running.memory_info().rss)
            time.sleep(0.1)
        events = json.loads(longwatch("log", "g1", "--all", "--json").stdout)["items"]
        done = [event["at"] for event in events if event["kind"] == "todo.done"]
        if len(done) != WORKED:
            raise RuntimeError(f"{len(done)} of {WORKED} todos were done")
        each = median(later - earlier for earlier, later in pairwise(done)) * 1000
        return each, max(map(_our_bytes, model.requests)), peak / 1e6


def run() -> Iterator[Row]:
    each, text, memory = _work(100, _agent)
    large, large_text, _ = _work(100_000, _agent)
    editing, _, _ = _work(100, _editing_agent)
    loopx = peers.measure("loopx")
    for path in _PATHS:
        theirs = {f"LoopX's {path} path, with no agent": loopx.ms[path]}
        yield versus("a todo, from start to verified", each, theirs, times=10)
    yield at_most("the same in a goal of 100,000 todos", large, 1.5 * each)
    yield Row("the same when the agent also runs a command that edits a file", amount(editing))
    for path in _PATHS:
        theirs = {f"LoopX's {path} path": loopx.text_bytes[path]}
        yield versus("our text that the model reads for a todo", text, theirs, times=20, unit="bytes")
    yield at_most("the same in a goal of 100,000 todos", large_text, 1.5 * text, unit="bytes")
    yield at_most("memory of `run`, without its host", memory, 50, unit="MB")
