"""Light, steady, mixed work with no faults, to see whether anything grows that should not."""

import argparse
import itertools
import json
import os
import random
import statistics
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import psycopg
from msgspec import Struct

from campaign import checker
from campaign.agents import Worker, objective_of
from campaign.crowd import Crowd
from campaign.guards import copy_source
from campaign.plan import EPISODES, Job, deal, jobs
from campaign.projects import check_of
from campaign.stage import MOST_HOSTS, Stage, open_stage
from tests.support.scratch import scratch_folder

_PARTS = 5
_EPISODE_EVERY, _GOAL_EVERY, _SCHEDULE_EVERY, _STREAM_LIFE = 2, 15, 20, 20  # seconds
_STREAMS = 4
_READS = ("/status", "/goals", "/conversations", "/events", "/spending", "/schedules")
_MB = 2**20

Samples = dict[str, list[float]]


class Gauge(Struct, frozen=True):
    """It is flat if the last part's median is at most `ratio` times the second's, plus `slack`."""

    name: str
    ratio: float
    slack: float


MEMORY = Gauge("memory (MB)", 1.1, 5)
# Idle hosts come and go below their cap, each with its pipes, a keeper and a thread that waits for it.
FILES = Gauge("open files", 1, 4 * MOST_HOSTS)
THREADS = Gauge("threads", 1, MOST_HOSTS)
CHILDREN = Gauge("child processes", 1, 2 * MOST_HOSTS)
READ = Gauge("HTTP read (ms)", 2, 5)
ANSWER = Gauge("chat answer (ms)", 2, 100)
GROWTH = Gauge("disk growth (KB a request)", 1.5, 20)
GAUGES = (MEMORY, FILES, THREADS, CHILDREN, READ, ANSWER, GROWTH)
DISK, REQUESTS = "disk (MB)", "requests so far"


def soak(options: argparse.Namespace, logs: Path) -> bool:
    with scratch_folder() as folder:
        source, seed = copy_source(folder), str(options.seed)
        (folder / "workspaces").mkdir()
        with (
            open_stage(
                options.database, options.channel, source, folder, logs / "soak.log", options.patience
            ) as stage,
            Crowd(stage, seed) as crowd,
        ):
            parts, troubles = _work(stage, crowd, random.Random(seed), options.minutes * 60 / _PARTS)
            record = crowd.finish()
    print(f"| median, in each fifth | {' | '.join(str(n + 1) for n in range(_PARTS))} | verdict |")
    print(f"| --- |{' ---: |' * _PARTS} --- |")
    verdicts = {gauge.name: is_flat(gauge, [part[gauge.name] for part in parts]) for gauge in GAUGES}
    for name in (*verdicts, DISK, REQUESTS):
        figures = " | ".join(f"{part[name]:.1f}".removesuffix(".0") for part in parts)
        print(f"| {name} | {figures} | {({True: 'flat', False: 'GROWS'}).get(verdicts.get(name), '')} |")
    counts = checker.tally(record) + stage.counts
    print("\n" + "; ".join(f"{name} {count}" for name, count in sorted(counts.items())))
    troubles += (f"{rule}: {detail}" for rule, detail in checker.check(record))
    for trouble in troubles:
        print(trouble)
    return all(verdicts.values()) and not troubles


def is_flat(gauge: Gauge, medians: list[float]) -> bool:
    """The first part is the warm-up. A part with no figure is `nan`, and fails."""
    return medians[-1] <= max(medians[1], 0) * gauge.ratio + gauge.slack


def _work(stage: Stage, crowd: Crowd, dice: random.Random, seconds: float) -> tuple[list[dict], list[str]]:
    call, over = stage.service.call, threading.Event()
    episodes, work, ticks = deal(EPISODES, dice), jobs(dice), itertools.count()
    # One schedule only ever tries its command; the other runs a goal each time.
    (project := stage.new_project("scheduled")).set_task("job-0")
    stage.agents.workers["job-0"] = worker = Worker("job-0", Job("honest"))
    worker.go_on.set()
    goal = {"dir": str(project.folder), "objective": objective_of("job-0"), "checks": [check_of("job-0")]}
    idle = call("POST", "/schedules", **goal, every=_SCHEDULE_EVERY / 4, when="false")
    busy = call("POST", "/schedules", **goal, every=_SCHEDULE_EVERY)

    def tick(samples: Samples) -> None:
        number = next(ticks)
        crowd.start(
            [next(episodes)] if number % _EPISODE_EVERY == 0 else [],
            [next(work)] if number % _GOAL_EVERY == 0 else [],
        )
        crowd.backlog()
        _sample(stage, samples)

    with ThreadPoolExecutor(_STREAMS) as pool:
        streams = [pool.submit(_follow, stage, over) for _ in range(_STREAMS)]
        try:
            parts = [_part(stage, tick, seconds) for _ in range(_PARTS)]
        finally:
            over.set()
    for schedule in (idle, busy):
        call("DELETE", f"/schedules/{schedule['id']}")
    stage.counts["scheduled runs"] = stage.agents.begun["job-0"]
    troubles = [trouble for stream in streams if (trouble := stream.result())]
    return parts, troubles + ([] if stage.counts["scheduled runs"] else ["the schedule never ran"])


def _part(stage: Stage, tick: Callable[[Samples], None], seconds: float) -> dict[str, float]:
    samples: Samples = defaultdict(list)
    began, first, disk = time.monotonic(), len(stage.asked), _disk(stage)
    for second in range(1, round(seconds) + 1):
        tick(samples)
        time.sleep(max(0, began + second - time.monotonic()))
    samples[ANSWER.name] = list(_answer_times(stage, first))
    used, requests = _disk(stage), len(stage.asked)
    figures = {name: statistics.median(values or [float("nan")]) for name, values in samples.items()}
    growth = (used - disk) / 1024 / max(1, requests - first)
    return figures | {DISK: used / _MB, REQUESTS: requests, GROWTH.name: growth}


def _sample(stage: Stage, samples: Samples) -> None:
    process = stage.service.process
    samples[MEMORY.name].append(process.memory_info().rss / _MB)
    samples[FILES.name].append(process.num_fds())
    samples[THREADS.name].append(process.num_threads())
    samples[CHILDREN.name].append(len(stage.processes()))
    began = time.monotonic()
    for path in _READS:
        stage.service.call("GET", path)
    samples[READ.name].append((time.monotonic() - began) * 1000 / len(_READS))
    stage.counts["HTTP reads"] += len(_READS)


def _answer_times(stage: Stage, first: int) -> Iterator[float]:
    """Of the requests that the agent answers at once."""
    for asked, message, chats in stage.asked[first:]:
        if not stage.agents.chats[asked.name]:
            answers = (each for each in stage.outcomes(message) if checker.kind_of(each.text) == "answer")
            yield from ((chats.written(answer) - chats.written(message)) * 1000 for answer in answers)


def _disk(stage: Stage) -> int:
    """longwatch's home, its work folder and its database."""
    size = 0
    for folder in (stage.home.state, stage.home.work):
        for parent, _, names in os.walk(folder):
            for name in names:
                with suppress(FileNotFoundError):
                    size += os.lstat(os.path.join(parent, name)).st_size
    if url := os.environ.get("LONGWATCH_DATABASE_URL"):
        with psycopg.connect(url) as connection:
            size += connection.execute("SELECT pg_database_size(current_database())").fetchone()[0]
    return size


def _follow(stage: Stage, over: threading.Event) -> str | None:
    """Hold a stream open, now and then hanging up to resume it. Gives what went wrong."""
    service, last = stage.service, 0
    with httpx.Client(headers=service.headers, timeout=_STREAM_LIFE, verify=False) as http:
        while not over.is_set():
            opened = time.monotonic()
            with (
                suppress(httpx.ReadTimeout),
                http.stream("GET", f"{service.url}/api/events/stream?after={last}") as response,
            ):
                events = (
                    line.removeprefix("data:") for line in response.iter_lines() if line.startswith("data:")
                )
                for id in (json.loads(event)["id"] for event in events):
                    if id <= last:
                        return f"a stream gave event {id} after event {last}"
                    last = id
                    if over.is_set() or time.monotonic() - opened > _STREAM_LIFE:
                        break
    return None if last else "a stream gave no event"
