"""What the sandbox costs an agent's command, and a check.

Version 0.1 runs the same chat, on the same Codex and scripted model, in alternation with ours.
"""

import asyncio
import os
import time
from itertools import pairwise
from pathlib import Path

from benchmarks import peers
from benchmarks.harness import Row, amount, at_most, median, scratch_home, time_process, versus
from longwatch.home import Home
from longwatch.sandbox.commands import run_command
from longwatch.sandbox.confinement import Confinement
from longwatch.testing.model import Request, Say, ScriptedModel, Shell, Step, write_codex_home
from tests.support.repositories import repository
from tests.support.scratch import LONGWATCH

ROUNDS, COMMANDS = 3, 15


def command_to_request(program: Path) -> float:
    """Milliseconds from the model's request for an edit to the request that holds its result."""
    arrivals = []

    def agent(request: Request) -> Step:
        arrivals.append(time.perf_counter())
        return Shell("date +%N >> work.txt") if len(arrivals) <= COMMANDS else Say("ok")

    with scratch_home() as workspace, ScriptedModel(agent) as model:
        os.environ["CODEX_HOME"] = str(write_codex_home(Path.home() / ".codex", model.url))
        repository(workspace, {"work.txt": ""})
        time_process([program, "chat", "--write", "Edit the file"], cwd=workspace)
        if len((workspace / "work.txt").read_text().split()) != COMMANDS:
            raise RuntimeError("not every command ran")
    return median(later - earlier for earlier, later in pairwise(arrivals)) * 1000


def check(folders: int) -> float:
    """Milliseconds for a check that does nothing, from its start to its end."""
    with scratch_home() as workspace:
        home = Home.open()
        repository(workspace, {"work.txt": ""})
        for number in range(folders):
            (package := workspace / f"node_modules/package-{number}").mkdir(parents=True)
            for file in range(10):
                (package / f"{file}.js").touch()
        time.sleep(2 if folders else 0)  # a folder that has only just changed is listed every time
        places = {"scratch": home.scratch("check"), "state": home.state, "work": home.work}
        confinement = Confinement(folder=workspace, path=os.defpath, write=True, **places)
        results = [asyncio.run(run_command("true", confinement, timeout=60)) for _ in range(20)]
        if not all(result.passed for result in results):
            raise RuntimeError(results[-1].output)
        return median(result.seconds for result in results) * 1000


def run() -> list[Row]:
    programs = LONGWATCH, peers.release()
    rounds = [list(map(command_to_request, programs)) for _ in range(ROUNDS)]
    ours, released = map(median, zip(*rounds, strict=True))
    work = "a command that edits a file, to the next model request"
    return [
        versus(work, ours, {"version 0.1": released}, times=3),
        at_most("a check that does nothing", check(0), 20),
        Row("the same beside 50,000 files in 5,000 folders", amount(check(5000))),
    ]
