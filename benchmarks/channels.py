"""Every chat service at once, on the simulators with real Codex. Each time includes the simulator's own."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial

import psutil

from benchmarks.harness import Row, at_most, p95, scratch_home
from longwatch.core.channels.kinds import KINDS
from longwatch.home import Home
from longwatch.testing.model import Request, Say, ScriptedModel, Shell, write_codex_home
from longwatch.testing.model.script import Step
from longwatch.testing.scenes import Scene, open_scene
from tests.support.cli import Cli
from tests.support.crew import Crew
from tests.support.waiting import descendants, is_running, named, wait_until

ROUNDS, IDLE_SECONDS = 20, 30


def run() -> Iterator[Row]:
    with ExitStack() as stack:
        folder, model = stack.enter_context(scratch_home()), stack.enter_context(ScriptedModel(_script))
        os.environ["CODEX_HOME"] = str(write_codex_home(folder / "codex", model.url))
        scenes = [stack.enter_context(open_scene(kind)) for kind in KINDS]
        crew = Crew(scenes[0], Home.open(), Cli(folder, folder), folder / "shop")
        stack.callback(crew.close)
        for scene in scenes[1:]:
            crew.join(scene)
        service = psutil.Process(crew.serve().pid)
        yield from _idle(service, scenes, model)
        for scene in scenes:
            yield from _stops(crew, scene, service)


def _script(request: Request) -> Step:
    return Say("slept") if request.results else Shell("sleep 600")


def _idle(service: psutil.Process, scenes: list[Scene], model: ScriptedModel) -> Iterator[Row]:
    while service.cpu_percent(1) > 5:
        pass
    calls = sum(scene.count_calls() for scene in scenes)
    cpu, what = service.cpu_percent(IDLE_SECONDS), "idle `serve`, all connected"
    yield at_most(f"{what}: memory", service.memory_info().rss / 1e6, 90, unit="MB")
    yield at_most(f"{what}: model calls", len(model.requests), 0, unit="calls")
    yield Row(f"{what}: CPU", f"{cpu:g}%")
    calls = sum(scene.count_calls() for scene in scenes) - calls
    yield Row(f"{what}: calls in {IDLE_SECONDS} s, besides listening", str(calls))


def _stops(crew: Crew, scene: Scene, service: psutil.Process) -> Iterator[Row]:
    kind, acks, ends = scene.app.kind, list[float](), list[float]()
    for _ in range(ROUNDS):
        before, began = set(descendants(service.pid)), time.perf_counter()
        topic = scene.ask("ann", "sleep")
        acks.append(_until(partial(scene.is_taken, topic), began))
        pids = wait_until(partial(_turns_processes, service, before), "the agent's command")
        with scene.hanging():
            began = time.perf_counter()
            scene.ask("ann", f"{kind.prefix}stop", topic)
            ends.append(_until(partial(_are_gone, pids), began))
        crew.settle()
    yield at_most(f"{kind.title}: stored and acknowledged, p95", p95(acks), 50)
    yield at_most(f"{kind.title}: stop to every process gone, p95, while every call hangs", p95(ends), 100)


def _turns_processes(service: psutil.Process, before: set[int]) -> list[int]:
    asleep = {each.pid for each in named("sleep", service.pid)} - before
    return list(set(descendants(service.pid)) - before) if asleep else []


def _are_gone(pids: list[int]) -> bool:
    return not any(map(is_running, pids))


def _until(condition: Callable[[], bool], began: float) -> float:
    """Milliseconds from `began`."""
    while not condition():
        assert time.perf_counter() - began < 30, "it never happened"
        time.sleep(0.001)
    return (time.perf_counter() - began) * 1000
