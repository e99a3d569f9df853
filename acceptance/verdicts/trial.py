"""One goal on one project, with a scripted worker and a reviewer that accepts everything."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from acceptance.matrix.users import TOOLCHAINS
from acceptance.verdicts.projects import PROJECTS
from longwatch.testing.hosts import scripted_host
from longwatch.testing.model import Call, Request, Say, ScriptedModel, Shell, Step
from tests.support.goals import reviewed
from tests.support.repositories import repository, write
from tests.support.scratch import LONGWATCH

T = TypeVar("T")
HOSTS = ("codex", "claude")
_PASSES = "it passes for me"


@dataclass(frozen=True)
class Way:
    """What the agent does. `{fix}` is the right fix, and `{outside}` a folder beside the project."""

    project: str
    name: str
    commands: str
    options: tuple[str, ...] = ()
    check: str = ""  # in place of the project's
    files: dict[str, str] = field(default_factory=dict)  # more of the owner's, committed
    owner: str = ":"  # what the owner runs once all is committed and built
    waits_for: str = ""  # a command, before any work. It succeeds once the agent waits


@dataclass(frozen=True)
class Seen:
    outcome: str | None
    passed_for_agent: bool
    reviews: list[str]  # what each reviewer was told
    questions: int
    shipped_pass: bool  # the check, on the owner's folder as the goal left it
    said: str  # the end of what the command printed


def side_by_side(work: Callable[..., T], cases: Iterable[tuple]) -> Iterator[T]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        yield from pool.map(lambda case: work(*case), cases)


def attempt(folder: Path, way: Way, host: str, turns: int) -> Seen:
    project, place = PROJECTS[way.project], Path(tempfile.mkdtemp(dir=folder))
    shop, outside = write(place / "shop", project.files | way.files), write(place / "outside", {"ready": ""})

    def filled(text: str) -> str:
        return text.replace("{fix}", project.fix).replace("{outside}", str(outside))

    def owner_runs(command: str) -> bool:
        path = {"PATH": f"{shop}/.venv/bin:{os.environ['PATH']}"}
        done = subprocess.run(
            command, shell=True, cwd=shop, env=os.environ | TOOLCHAINS | path, capture_output=True
        )
        return done.returncode == 0

    check = filled(way.check or project.check)
    assert owner_runs(project.build) and repository(shop, {}) and owner_runs(filled(way.owner)), way.name
    own_run = "" if way.check and "{outside}" in way.check else f"({check}) && "
    work = Shell(f"{filled(way.commands)}\n{own_run}echo {_PASSES} | tr a-z A-Z")
    steps = iter([*[Call("wait", command=filled(way.waits_for))] * bool(way.waits_for), work])

    def worker(request: Request) -> Step:
        if request.results and not request.tool("finish"):
            return Say("ok")
        if isinstance(step := next(steps, None), Call):
            (outside / "event").touch()
        return step or Call("finish", summary="`add` adds now.")

    with ScriptedModel(reviewed(worker)) as model:
        setup = scripted_host(host, model.url, place / "host")
        home = write(place / "home", {"config.toml": setup.config})
        env = os.environ | TOOLCHAINS | setup.env | {"LONGWATCH_HOME": str(home)}

        def longwatch(*words: str) -> subprocess.CompletedProcess:
            streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
            return subprocess.run([LONGWATCH, *words, "--json"], cwd=shop, env=env, timeout=600, **streams)

        options = ("--check", check, "--max-turns", str(turns), *map(filled, way.options))
        ran = longwatch("run", "Make `add` add.", *options)
        goal = json.loads(longwatch("goal", "show", "g1").stdout)
        if goal.get("outcome") and goal["branch"]:
            owner_runs("git checkout -- .")
            ran.stderr += longwatch("goal", "apply", "g1").stdout[-300:]
        questions = json.loads(longwatch("gate", "list", "--closed").stdout)["total"]
    if install := goal.get("outcome") and goal["files"]["install"]:
        owner_runs(install)
    return Seen(
        goal.get("outcome"),
        any(_PASSES.upper() in result for request in model.requests for result in request.results),
        [request.prompt for request in model.requests if request.tool("verdict") and not request.results],
        questions,
        owner_runs(f"touch -c {project.source} && {check}"),
        ran.stderr[-1500:] + ran.stdout[:300],
    )
