"""Lark: from an event's arrival to its ACK, reaction, stop and answer, on the simulator with real Codex."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from benchmarks.harness import Row, amount, at_most, median, p95, scratch_home
from longwatch.core.base.actors import OWNER
from longwatch.core.channels import deliveries
from longwatch.home import Home
from longwatch.testing.lark import Behaviour, Lark, Message
from longwatch.testing.model import Hold, Request, Say, ScriptedModel, Shell, write_codex_home
from longwatch.testing.model.script import Step
from tests.support.cli import Cli
from tests.support.postgres import Postgres
from tests.support.team import Team
from tests.support.waiting import descendants, is_running, named, wait_until

ROUNDS = {0: 20, 100: 8, 500: 4}  # by milliseconds a call
BUSY_TOPICS = 20


def run() -> Iterator[Row]:
    for latency, rounds in ROUNDS.items():
        with _bench(latency) as bench:
            yield from _stops(bench, latency, rounds)
            if latency == 100:
                yield from _source_checks(bench)
            if latency == 0:
                yield from _answers(bench)
    yield _takeover()


class Bench:
    def __init__(self, team: Team, model: ScriptedModel) -> None:
        self.team, self.lark, self.model = team, team.lark, model
        self.service = psutil.Process(team.serve().pid)

    def new_group(self) -> None:
        """Lark allows a chat five messages a second, which is not what is being measured."""
        self.team.group = self.lark.add_group("Team", self.team.app)
        self.team.bind(self.team.group)

    def arrival(self, message: Message) -> float:
        return self.lark.wait_for_ack(message).sent[0]

    def until_call(self, message: Message, name: str, text: str = "") -> float:
        """Milliseconds from the message's event to the end of a call about it."""

        def finished() -> list[float]:
            calls = (call for call in self.lark.calls(name) if message.id in call.messages)
            return [call.finished for call in calls if call.finished and text in call.body.get("content", "")]

        return (self.lark.wait_for(finished, 120)[0] - self.arrival(message)) * 1000

    def busy_topic(self) -> tuple[Message, list[int]]:
        """A Topic whose agent runs a command, and every process of its turn."""
        service = self.service.pid
        before = set(descendants(service))
        root = self.team.topic("sleep")

        def sleeping() -> set[int]:
            return {each.pid for each in named("sleep", service)} - before

        wait_until(lambda: sleeping() or self.team.turns()[-1].ended, "the agent's command")
        assert sleeping(), self.team.turns()[-1]
        return root, list(set(descendants(service)) - before)

    def stop(self, root: Message, pids: list[int]) -> tuple[Message, float]:
        stop = self.lark.say(root, "ann", "/stop")
        for pid in pids:
            while is_running(pid):
                time.sleep(0.001)
        return stop, (time.monotonic() - self.arrival(stop)) * 1000

    def answer(self) -> float:
        return self.until_call(self.team.topic("hello"), "reply", "an answer")


@contextmanager
def _bench(latency: int, database_url: str = "") -> Iterator[Bench]:
    with (
        scratch_home() as folder,
        ScriptedModel(_script) as model,
        Lark(Behaviour(latency=latency / 1000)) as lark,
    ):
        os.environ["CODEX_HOME"] = str(write_codex_home(folder / "codex", model.url))
        os.environ["LONGWATCH_DATABASE_URL"] = database_url
        team = Team(lark, lark.add_app(), Home.open(), Cli(folder, folder), folder / "shop")
        try:
            yield Bench(team, model)
        finally:
            team.close()


def _script(request: Request) -> Step:
    return {"sleep": Shell("sleep 600"), "wait": Hold()}.get(request.prompt, Say("an answer"))


def _stops(bench: Bench, latency: int, rounds: int) -> Iterator[Row]:
    reactions, ends, receipts = [], [], []
    for _ in range(rounds):
        bench.new_group()
        root, pids = bench.busy_topic()
        reactions.append(bench.until_call(root, "react"))
        stop, gone = bench.stop(root, pids)
        ends.append(gone)
        receipts.append(bench.until_call(stop, "reply"))
        bench.team.settle()
    acks = [(push.acked - push.sent[0]) * 1000 for push in bench.lark.pushes if push.acked]
    at = f"{latency} ms a call"
    yield at_most(f"event stored and ACKed, p95, {at}", p95(acks), 50, peers="LoopX aims at 2 s")
    yield at_most(
        f"first reaction, {at}", median(reactions), 2 * latency + 100, peers="LoopX: 6 serial calls"
    )
    yield at_most(f"/stop: every process gone, p95, {at}", p95(ends), 100, peers="LoopX: 2-5 calls first")
    yield at_most(
        f"/stop: receipt, {at}", median(receipts), 2 * latency + 200, peers="LoopX: 4-7 serial calls"
    )


def _source_checks(bench: Bench) -> Iterator[Row]:
    """The same receipt's check, as it is, and with its stored stop taken away so that it can't batch."""
    team, times = bench.team, {True: list[float](), False: list[float]()}
    for batched in (True, False) * 3:
        bench.new_group()
        root = team.topic("")
        team.settle()
        bench.lark.fail("mget", 230001)
        team.say(root, "ann", "/stop")
        team.settle()
        receipt, before = team.replies("receipt")[-1], len(bench.lark.calls())
        with team.store.transaction(write=True) as tx:
            if not batched:
                tx.run("UPDATE requests SET stop = NULL WHERE id = ?", receipt.request)
            deliveries.retry(tx, OWNER, receipt.id)
        team.settle()
        calls = bench.lark.calls()[before:]
        times[batched].append((next(c for c in calls if c.name == "reply").started - calls[0].started) * 1000)
    serial = f"read serially: {amount(median(times[False]))}"
    yield Row("a receipt's source check, batched, 100 ms a call", amount(median(times[True])), serial)


def _answers(bench: Bench) -> Iterator[Row]:
    team, lark = bench.team, bench.lark

    def answer() -> float:
        bench.new_group()
        return bench.answer()

    before = len(lark.calls())
    idle = median([answer() for _ in range(5)])
    team.settle()
    yield Row("Lark calls for an answered new Topic", f"{(len(lark.calls()) - before) / 5:g}")
    root, before = lark.pushes[-1].message, len(lark.calls())
    team.say(root, "ann", "hello")
    team.settle()
    yield Row("Lark calls for a later message in it", str(len(lark.calls()) - before))
    before = len(lark.calls())
    time.sleep(5)
    yield at_most("Lark calls in 5 idle seconds", len(lark.calls()) - before, 0, unit="calls")

    bench.new_group()
    asked = len(bench.model.requests)
    for _ in range(BUSY_TOPICS):
        team.topic("wait")
    bench.model.wait(asked + BUSY_TOPICS, 120)
    busy = median([bench.answer() for _ in range(5)])  # in the busy Topics' own group
    yield at_most(
        f"a short answer while {BUSY_TOPICS} Topics are busy", busy, 2 * idle, peers="LoopX aims at 15 s"
    )


def _takeover() -> Row:
    with Postgres() as postgres, _bench(0, postgres.create_database()) as bench:
        team, app = bench.team, bench.team.app
        other = {
            "LONGWATCH_HOME": team.home.state.with_name("other"),
            "LONGWATCH_LARK_APP_SECRET": app.secret,
        }
        team.cli("lark", "add", "--app-id", app.id, "--owner", app.open_id("olive"), env=other)
        team.cli.start("serve", "--port", "0", "--json", env=other).first_line()
        bench.service.kill()
        began = time.monotonic()
        bench.lark.wait_for_message(team.topic("/help", push=False))
        return at_most(
            "a runner killed: another machine answers for its App", time.monotonic() - began, 10, unit="s"
        )
