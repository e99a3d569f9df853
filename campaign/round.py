"""The campaign on one database. It is a process of its own, in the mount namespace that has its disks."""

import os
import random
import shutil
import subprocess
import sys
import time
from itertools import cycle
from pathlib import Path

import msgspec
from msgspec import Struct

from campaign import checker
from campaign.crowd import Crowd
from campaign.disks import SIZES
from campaign.faults import Faults
from campaign.plan import Job, mixed_jobs, plan
from campaign.service import within
from campaign.stage import open_stage
from tests.support.scratch import CHECKOUT

_BACKLOG = 3  # episodes and goals that may still wait when the next step begins


class Round(Struct, frozen=True, kw_only=True):
    database: str
    channels: tuple[str, ...]
    seed: int
    requests: int
    goals: int
    kills: int
    patience: float
    source: str  # the folder that the service imports longwatch from
    disks: str
    logs: str
    only: tuple[str, ...] = ()  # agents and targets
    jobs: tuple[Job, ...] = ()  # in place of any that the seed would choose


class Report(Struct, frozen=True):
    counts: dict[str, int]
    findings: list[checker.Finding]


def launch(round: Round) -> subprocess.Popen[bytes]:
    """It prints a `Report`."""
    for name in SIZES:
        Path(round.disks, name).mkdir(parents=True)
    mounts = (f'mount -t tmpfs -o size={size} campaign "$0/{name}"' for name, size in SIZES.items())
    namespace, mount = ["--mount"], " && ".join([*mounts, "exec"])
    if os.getuid():  # the user stays who they are, and gives up the power to mount once that is done
        namespace += ["--map-current-user", "--keep-caps"]
        mount += " setpriv --inh-caps=-all --ambient-caps=-all"
    command = [sys.executable, "-m", "campaign.round", msgspec.json.encode(round).decode()]
    return subprocess.Popen(
        ["unshare", *namespace, "sh", "-c", f'{mount} "$@"', round.disks, *command],
        cwd=CHECKOUT,
        env={"PATH": os.environ["PATH"], "PYTHONPATH": round.source},
        stdout=subprocess.PIPE,
    )


def play(round: Round) -> Report:
    disks, seed = Path(round.disks), f"{round.seed} {round.database}"
    log, dice = Path(round.logs, f"{round.database}.log"), random.Random(f"{seed} plan")
    work = cycle(round.jobs) if round.jobs else mixed_jobs(dice, round.only)
    steps, dice = list(plan(dice, work, round.requests, round.goals, round.kills)), random.Random(seed)
    with (
        open_stage(round.database, round.channels, Path(round.source), disks, log, round.patience) as stage,
        Crowd(stage, seed, faults := Faults(stage, dice)) as crowd,
    ):
        for number, step in enumerate(steps, 1):
            faults.strike(step.trouble)
            crowd.start(step.episodes, step.jobs)
            if step.outage:
                faults.strike(step.outage)
            within(3 * round.patience, lambda: crowd.backlog() <= _BACKLOG)
            time.sleep(dice.uniform(0, 0.5))
            faults.strike(f"kill_{step.kill}")
            if number % 10 == 0:
                print(f"{round.database}: {number} of {round.kills} kills", file=sys.stderr)
        record = crowd.finish()
        for name in SIZES:
            stage.counts[f"MB in use at the end: {name}"] = shutil.disk_usage(disks / name).used // 10**6
    Path(round.logs, f"{round.database}.json").write_bytes(msgspec.json.encode(record))
    return Report(checker.tally(record) + stage.counts, checker.check(record))


if __name__ == "__main__":
    print(msgspec.json.encode(play(msgspec.json.decode(sys.argv[1], type=Round))).decode())
