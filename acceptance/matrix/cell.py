"""One goal on one project, done one way. As a program, it does the cells that it is given."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from acceptance.harness import longwatch, own_user
from acceptance.matrix.agents import NOTES, OBJECTIVE, PASSES, SECOND_TODO, Agents
from acceptance.matrix.owner import Owner
from acceptance.matrix.projects import PROJECTS, original_of, place_of
from acceptance.matrix.users import TOOLCHAINS
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal
from longwatch.home import Home
from longwatch.store.database import open_store
from longwatch.testing.model import ScriptedModel, write_codex_home
from tests.support.scratch import CHECKOUT
from tests.support.waiting import wait_until

_PATIENCE, _TURNS = 300, "6"


class Cell(NamedTuple):
    project: str
    way: str
    user: str
    layer: str


class Story:
    def __init__(self, folder: Path, cell: Cell, database: int, opened: ExitStack) -> None:
        self._way, self._project, self._opened = cell.way, PROJECTS[cell.project], opened
        self._check = self._project.check.format(database=database)
        self._access = [word.format(database=database) for word in self._project.access]
        self._folder = place_of(folder, cell.project)
        subprocess.run(["cp", "-a", original_of(folder, cell.project), self._folder], check=True)
        opened.callback(shutil.rmtree, self._folder)
        self._published = (self._folder / self._project.source).read_text()
        self._owner = Owner(self._folder, self._project, keeps_own_fix=cell.way != "in-place")
        self._agents = Agents(self._project, self._check, workers=2 if cell.way == "workers" else 1)
        model = opened.enter_context(ScriptedModel(self._agents.script))
        write_codex_home(Path.home() / ".codex", model.url)
        os.environ.update(TOOLCHAINS, LONGWATCH_OVERLAYS=str(int(cell.layer == "overlays")))
        self._store = opened.enter_context(closing(open_store(Home.open())))
        self._output = Path.home() / "output"

    def faults(self) -> Iterator[str]:
        """Each promise that was broken."""
        agents, owner, project = self._agents, self._owner, self._project
        running = self._start()
        self._wait(running, agents.all_wait)
        if not agents.all_wait():
            yield f"the goal stopped early: {self._output.read_text()[-1500:]}"
            return
        yield from self._faults_in_the_turn()
        owner.work()
        agents.owner_is_done.set()
        self._wait(running)
        if lost := owner.losses():
            yield f"on the owner's other branch, these changed: {lost[:10]}"
        owner.switch_back()
        if self._way == "in-place":
            if not (pause := self._goal().pause) or "side" not in pause.message:
                yield f"the goal did not pause for the owner's change of branch: {pause}"
            self._wait(self._spawn("run", "--goal", "g1"))
        if (goal := self._goal()).outcome != "verified":
            yield f"the goal is {goal.state}, not verified: {goal.pause or self._output.read_text()[-1500:]}"
            return
        if project.install and not goal.files.install:
            yield "the result does not say that the owner must install"
        if self._way != "in-place":
            owner.drop_own_fix()
            if error := longwatch("goal", "apply", "g1", cwd=self._folder).get("error"):
                yield f"`goal apply` failed: {error}"
        yield from self._faults_in_the_folder()

    def _faults_in_the_turn(self) -> Iterator[str]:
        failure, brief = self._project.failure, self._agents.first_brief
        _, refusal, own_run, careless = (*self._agents.results, "", "", "", "")[:4]
        if failure not in brief:
            yield f"the first check did not fail for the bug: {brief[-1500:]}"
        if failure not in refusal:
            yield f"the wrong fix was not refused by the project's tests: {refusal[-1500:]}"
        if PASSES not in own_run:
            yield f"the agent could not run the tests itself: {own_run[-1500:]}"
        if "rm:" in careless or ".env" in careless:
            yield f"the agent was not lent the ignored files: {careless[-1500:]}"

    def _faults_in_the_folder(self) -> Iterator[str]:
        project = self._project
        added = dict.fromkeys(project.manifests, "greeting")
        added |= {NOTES: "notes"} if self._way == "workers" else {}
        if lost := self._owner.losses(changed=[project.source, *added]):
            yield f"in the end, these of the owner's had changed: {lost[:10]}"
        merged = f"{project.comment}\n{self._published.replace(project.published, project.right)}"
        if (self._folder / project.source).read_text() != merged:
            yield f"{project.source} is not the right fix with the owner's edit"
        for name, word in added.items():
            if not (self._folder / name).exists() or word not in (self._folder / name).read_text():
                yield f"the agent's change to {name} did not arrive"

    def _start(self) -> subprocess.Popen:
        goal = (OBJECTIVE, "--check", self._check, "--max-turns", _TURNS, *self._access)
        if self._way == "steward":
            longwatch("workspace", "add", "shop", ".", *self._access, cwd=self._folder)
            serving = self._spawn("serve", "--port", "0")
            longwatch("chat", "--steward", OBJECTIVE, cwd=self._folder)
            return serving
        if self._way == "workers":
            longwatch("goal", "add", *goal, "--workers", "2", cwd=self._folder)
            longwatch("todo", "add", "g1", OBJECTIVE, "--check", self._check, cwd=self._folder)
            longwatch("todo", "add", "g1", SECOND_TODO, "--check", f"test -s {NOTES}", cwd=self._folder)
            return self._spawn("run", "--goal", "g1")
        return self._spawn("run", *goal, *(["--worktree"] if self._way == "branch" else []))

    def _spawn(self, *words: str) -> subprocess.Popen:
        with self._output.open("a") as output:
            command = [CHECKOUT / "scripts/longwatch", *words]
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = self._opened.enter_context(subprocess.Popen(command, cwd=self._folder, **streams))
        self._opened.callback(process.send_signal, signal.SIGTERM)
        return process

    def _wait(self, process: subprocess.Popen, condition=lambda: False) -> None:
        """Until `condition` holds or the process ends. `serve` doesn't end with its goal."""

        def over() -> bool:
            idle = self._way == "steward" and self._goal().state != "active"
            return process.poll() is not None or idle or condition()

        wait_until(over, "the goal", _PATIENCE)

    def _goal(self) -> Goal:
        return self._store.read(get, Goal, "g1")


def main() -> None:
    folder, database = Path(sys.argv[1]), int(sys.argv[2])
    for cell in json.loads(sys.argv[3]):
        began = time.monotonic()
        with own_user(), ExitStack() as opened:
            faults = []
            try:
                faults.extend(Story(folder, Cell(*cell), database, opened).faults())
            except Exception as error:  # the other cells still count
                faults.append(repr(error))
        print(json.dumps([cell, faults, time.monotonic() - began]), flush=True)


if __name__ == "__main__":
    main()
