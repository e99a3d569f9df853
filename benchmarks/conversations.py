"""Conversations under `serve`, on real Codex and a scripted model that answers at once.

"More" is longwatch's median less that of Codex alone in the same sandbox, measured in alternation.
"""

import os
import pty
import select
import subprocess
import termios
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import psutil

from benchmarks.bare_codex import BareCodex
from benchmarks.harness import Row, amount, at_most, median, p95, scratch_home, time_call
from longwatch.core.base.actors import OWNER
from longwatch.core.base.model import GoalSpec
from longwatch.core.goals import gates, goals
from longwatch.home import Home
from longwatch.store.transaction import Transaction
from longwatch.testing.model import Hold, Say, ScriptedModel, write_codex_home
from tests.support.chats import Chats, obliging
from tests.support.cli import Cli, Command
from tests.support.goals import sleepers
from tests.support.scratch import LONGWATCH, scratch_folder
from tests.support.waiting import descendants, is_running, keepers, wait_until

ROUNDS = 20
IDLE_SECONDS = 30
CROWD = 50


def run() -> Iterator[Row]:
    for measure in (stopping, starting, showing, idling, crowding):
        with stage() as (chats, model):
            yield from measure(chats, model)


@contextmanager
def stage() -> Iterator[tuple[Chats, ScriptedModel]]:
    with scratch_home() as folder, scratch_folder() as output, ScriptedModel(obliging) as model:
        os.environ["CODEX_HOME"] = str(write_codex_home(folder.with_name("codex"), model.url))
        chats = Chats(Home.open(), folder, Cli(folder, output))
        with closing(chats.store), closing(chats.cli):
            yield chats, model


def stopping(chats: Chats, model: ScriptedModel) -> Iterator[Row]:
    service = chats.serve()
    times = [time_stop(chats, service, chats.start()) for _ in range(ROUNDS)]
    yield at_most("stop stored → every process gone, one detached and deaf to SIGTERM (p95)", p95(times), 100)


def time_stop(chats: Chats, service: Command, conversation: str) -> float:
    turn = chats.send(conversation, "hang")
    wait_until(lambda: len(sleepers(service.pid)) == 2, "the agent's processes")
    keeper = next(each for each in keepers(service.pid) if sleepers(each.pid))
    left = [keeper.pid, *descendants(keeper.pid)]
    chats.stop(turn)
    stored = time.monotonic()
    for pid in left:
        while is_running(pid):
            time.sleep(0.001)
    elapsed = since(stored)
    chats.ended(turn)
    return elapsed


def starting(chats: Chats, model: ScriptedModel) -> Iterator[Row]:
    chats.serve()
    times: dict[str, tuple[list[float], list[float]]] = {"cold": ([], []), "warm": ([], [])}
    for _ in range(ROUNDS):
        conversation, bare = chats.start(), BareCodex(chats.home, chats.folder, os.environ["PATH"])
        for ours, _ in times.values():
            turn, stored = chats.send(conversation, "hello"), time.monotonic()
            ours.append((model.wait(len(model.requests) + 1).arrived - stored) * 1000)
            chats.ended(turn)
        began = time.monotonic()
        with bare.start():
            for _, alone in times.values():
                bare.send("hello")
                bare.until("turn/completed")
                alone.append((model.requests[-1].arrived - began) * 1000)
                time.sleep(0.02)  # as long as `ended` may take to notice
                began = time.monotonic()
    yield more("message stored → model request, warm", *times["warm"], 25)
    yield more("message stored → model request, cold", *times["cold"], 75)


def showing(chats: Chats, model: ScriptedModel) -> Iterator[Row]:
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (40, 100))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    chat = subprocess.Popen([LONGWATCH, "chat"], cwd=chats.folder, start_new_session=True, **streams)

    def until(mark: str) -> None:
        shown = b""
        while mark.encode() not in shown:
            assert select.select([screen], [], [], 60)[0], f"{mark} never came after {shown!r}"
            shown += os.read(screen, 65536)

    def stalled(first: str, second: str) -> threading.Event:
        model.script = [
            Say(f"The answer {first} is at last {second}.", chunks=2, pause=(go := threading.Event()))
        ]
        return go

    ours, alone = [], []
    until(">")
    with (
        chat,
        closing(os.fdopen(screen)),
        BareCodex(chats.home, chats.folder, os.environ["PATH"]).start() as bare,
    ):
        for number in range(ROUNDS):
            first, second = (
                chr(0x4E00 + number),
                chr(0x5E00 + number),
            )  # single characters, which no redraw splits
            go = stalled(first, second)
            os.write(screen, b"hello\r")
            until(first)
            ours.append(time_call(lambda: (go.set(), until(second))))  # noqa: B023
            chats.ended(f"u{number + 1}")
            go = stalled(first, second)
            bare.send("hello")
            bare.until("item/agentMessage/delta")
            alone.append(time_call(lambda: (go.set(), bare.until("item/agentMessage/delta"))))  # noqa: B023
            bare.until("turn/completed")
        os.write(screen, b"\x04")
        until("--conversation")
    os.close(terminal)
    yield more("a model's text → the terminal, as Markdown", ours, alone, 50)


def idling(chats: Chats, model: ScriptedModel) -> Iterator[Row]:
    def add_waiting_goals(tx: Transaction) -> None:
        for number in range(1000):
            spec = GoalSpec(objective=f"goal {number}", dir=str(chats.folder), machine=chats.home.machine)
            gates.open_gate(tx, OWNER, goals.add_goal(tx, OWNER, spec).id, "Shall I?")

    chats.store.write(add_waiting_goals)
    began = time.monotonic()
    service = psutil.Process(chats.serve().pid)
    yield Row("`serve` with 1,000 waiting goals: ready", amount(since(began)))
    while service.cpu_percent(1) > 5:  # its first look at each goal
        pass
    cpu, what = service.cpu_percent(IDLE_SECONDS), "idle `serve` with 1,000 waiting goals"
    yield at_most(f"{what}: memory", service.memory_info().rss / 1e6, 80, unit="MB")
    yield at_most(f"{what}: CPU", cpu, 0.3, unit="%")
    busy = len(descendants(service.pid)) + len(model.requests)
    yield Row(f"{what}: hosts and model calls", str(busy), "", "none", not busy)


def crowding(chats: Chats, model: ScriptedModel) -> Iterator[Row]:
    chats.home.config.write_text(f"max_hosts = {CROWD + 1}\n")
    go = threading.Event()
    model.script = lambda request: Hold(go) if request.prompt == "wait" else obliging(request)
    service, what = chats.serve(), f"{CROWD} conversations at once"
    began = time.monotonic()
    turns = [chats.send(chats.start(), "wait") for _ in range(CROWD)]
    yield Row(f"{what}: the last reaches its model", amount((model.wait(CROWD, 300).arrived - began) * 1000))
    stops = [time_stop(chats, service, chats.start()) for _ in range(ROUNDS)]
    memory = psutil.Process(service.pid).memory_info().rss / 1e6
    keeper = median(each.memory_full_info().uss / 1e6 for each in keepers(service.pid))
    forker = keepers(service.pid)[0].parent().memory_info().rss / 1e6
    go.set()
    answered = sum(chats.ended(turn).state == "completed" for turn in turns)
    yield Row(f"{what}: answered", str(answered), "", "all", answered == CROWD)
    yield at_most(f"{what}: stop (p95)", p95(stops), 100)
    yield at_most(f"{what}: our own memory", memory, 150, unit="MB")
    yield Row(f"{what}: memory of the process that forks the keepers", amount(forker, "MB"))
    yield Row(f"{what}: each keeper's own memory", amount(keeper, "MB"))


def more(work: str, ours: list[float], alone: list[float], limit: float) -> Row:
    extra = median(ours) - median(alone)
    figure, floor = f"{amount(median(ours))} ({extra:+.0f} ms)", f"Codex alone {amount(median(alone))}"
    return Row(work, figure, floor, f"at most {limit:g} ms more", extra <= limit)


def since(moment: float) -> float:
    return (time.monotonic() - moment) * 1000
