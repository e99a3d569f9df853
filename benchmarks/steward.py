"""Delegating, returning, working in parallel, and waiting: `serve`, real Codex and the Lark simulator."""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from benchmarks.harness import Row, amount, at_most, longwatch, median, scratch_home
from longwatch.core.base.actors import OWNER
from longwatch.core.base.model import GoalSpec
from longwatch.core.goals import goals, monitors, todos
from longwatch.core.schedules import schedules
from longwatch.core.schedules.schedules import ScheduleSpec
from longwatch.home import Home
from longwatch.store.transaction import Transaction
from longwatch.testing.lark import Lark
from longwatch.testing.model import Call, Request, ScriptedModel, Shell, Step, write_codex_home
from tests.support.cli import Cli
from tests.support.repositories import repository
from tests.support.steward import ASK, Cast
from tests.support.team import Team

ROUNDS, TODOS, MODEL_SECONDS, WAITING, IDLE_SECONDS = 9, 16, 5, 1000, 30


@contextmanager
def _team(model: ScriptedModel) -> Iterator[Team]:
    with scratch_home() as workspace, Lark() as lark:
        os.environ["CODEX_HOME"] = str(write_codex_home(Path.home() / ".codex", model.url))
        with closing(Team(lark, lark.add_app(), Home.open(), Cli(workspace, Path.home()), workspace)) as team:
            yield team


def _moment_of(tx: Transaction, goal: str, kind: str) -> float:
    """On the clock of the model and the simulator."""
    at = tx.value("SELECT at FROM events WHERE goal = ? AND kind = ?", goal, kind)
    return at - time.time() + time.monotonic()


def _round_trips() -> Iterator[Row]:
    starts, returns, checks = [], [], []
    cast = Cast()
    cast.go.set()
    with ScriptedModel(cast) as model, _team(model) as team:
        team.serve()
        for number in range(1, ROUNDS + 1):
            goal, seen = f"g{number}", len(model.requests)
            team.lark.wait_for_message(team.say(team.dm, "olive", ASK), "is done and verified")
            team.settle()
            first = next(request for request in model.requests[seen:] if request.tool("finish"))
            starts.append(first.arrived - team.store.read(_moment_of, goal, "goal.added"))
            sent, check = team.lark.calls("reply")[-1], team.lark.calls("get")[-2]
            if "is done and verified" not in str(sent.body) or check.finished > sent.started:
                raise RuntimeError("the last calls were not the return's source check and send")
            checks.append(check.finished - check.started)
            returns.append(sent.started - team.store.read(_moment_of, goal, "goal.done"))
    yield at_most("delegation stored to the worker's first model request", median(starts) * 1000, 500)
    allowed = median(checks) * 1000 + 100
    yield at_most("worker verified to the return handed to Lark", median(returns) * 1000, allowed)


def _slow_agent(request: Request) -> Step:
    """It thinks once for each todo."""
    if not request.results:
        time.sleep(MODEL_SECONDS)
    name = re.findall(r"Write (part\d+)", request.prompt)[0]
    return (Shell(f"touch {name}"), Call("finish", summary="Wrote it."))[len(request.results)]


def _seconds_with(workers: int) -> float:
    with scratch_home() as workspace, ScriptedModel(_slow_agent) as model:
        os.environ["CODEX_HOME"] = str(write_codex_home(Path.home() / ".codex", model.url))
        repository(workspace, {f"src/module_{number}.py": f"VALUE = {number}\n" for number in range(100)})
        plan = Path.home() / "plan.jsonl"
        steps = ({"title": f"Write part{n}", "check": f"test -f part{n}"} for n in range(TODOS))
        plan.write_text("\n".join(map(json.dumps, steps)))
        longwatch("goal", "add", "Write the parts", "--dir", workspace, "--workers", str(workers))
        longwatch("todo", "import", "g1", plan)
        return longwatch("run", "--goal", "g1").ms / 1000


def _add_waiting(tx: Transaction, spec: GoalSpec) -> None:
    for number in range(WAITING):
        yearly = ScheduleSpec(goal=spec, cron=f"{number % 60} 3 1 {(time.gmtime().tm_mon + 5) % 12 + 1} *")
        schedules.add_schedule(tx, OWNER, yearly)
        goal = goals.add_goal(tx, OWNER, spec)
        monitors.park(tx, todos.add_todo(tx, OWNER, goal.id, "Wait"), until=tx.now + 86400)


def _idle() -> Iterator[Row]:
    with ScriptedModel() as model, _team(model) as team:
        team.store.write(
            _add_waiting, GoalSpec(objective="Update the locks", workspace="shop", worktree=True)
        )
        service = psutil.Process(team.serve().pid)
        while service.cpu_percent(1) > 5:  # it looks at each goal once as it starts
            pass
        cpu, memory = service.cpu_percent(IDLE_SECONDS), service.memory_info().rss / 1e6
        calls = len(model.requests)
    what = f"{WAITING:,} schedules and {WAITING:,} monitors, none due"
    yield at_most(f"{what}: model calls", calls, 0, unit="calls")
    yield at_most("the same: CPU", cpu, 0.3, unit="%")
    yield at_most("the same: memory", memory, 80, unit="MB")


def run() -> Iterator[Row]:
    yield from _round_trips()
    one, eight = _seconds_with(1), _seconds_with(8)
    figures = f"{amount(eight, 's')} against {amount(one, 's')} ({one / eight:.1f}x)"
    work = f"{TODOS} todos with a {MODEL_SECONDS} s model, 8 workers against 1"
    yield Row(work, figures, target="at least 5x", met=one / eight >= 5)
    yield from _idle()
