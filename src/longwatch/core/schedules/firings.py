"""What a schedule does when it is due. Each due time is settled once, in the transaction that passes it."""

from itertools import chain, islice, takewhile
from typing import Literal

from msgspec import Struct

from longwatch.core.base import attention, workspaces
from longwatch.core.base.actors import SERVICE, Actor
from longwatch.core.base.lookup import get, get_if, known
from longwatch.core.base.model import Goal, GoalState, Runner
from longwatch.core.dispatch import runners
from longwatch.core.goals import goals, notes
from longwatch.core.schedules import schedules
from longwatch.core.schedules.schedules import Firing, Result, Schedule
from longwatch.core.turns import turns
from longwatch.errors import Code, Conflict
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.text import clip, one_line
from longwatch.texts import Phrase, joined

GRACE = 60  # a run that starts later than this was missed
_BATCH, _LISTED_MISSES, _KEPT = 20, 100, 1000
# Nobody alive is trying its `when`, and this machine could. One whose workspace is gone can fail anywhere.
_FREE = """NOT paused AND (runner IS NULL OR runner NOT IN (SELECT id FROM runners)) AND (
    NOT probed OR machine = ?
    OR machine IS NULL AND workspace IN (SELECT workspace FROM folders WHERE machine = ?)
    OR machine IS NULL AND workspace NOT IN (SELECT id FROM workspaces)
)"""


class Probe(Struct, frozen=True):
    """A schedule whose `when` this runner must try, and then `report` on."""

    schedule: Schedule
    at: float


class _Reckoning(Struct, frozen=True):
    missed: list[float]
    on_time: float | None
    runs: bool


def seconds_to_next(tx: Transaction, runner_id: str) -> float | None:
    soonest = _free(tx, runners.present(tx, runner_id), "TRUE", 1)
    return soonest[0].due - tx.now if soonest else None


def take_due(tx: Transaction, runner_id: str) -> list[Probe]:
    """Settle some of the due schedules, and hand out those that depend on a command."""
    probes = []
    for schedule in _free(tx, runners.present(tx, runner_id), "due <= ?", _BATCH, tx.now):
        if schedule.probed and _reckon(schedule, tx.now).runs and not _obstacle(tx, schedule):
            probes.append(Probe(tx.update(schedule, runner=runner_id), tx.now))
        else:
            _settle(tx, schedule, tx.now)
    return probes


def report(tx: Transaction, probe: Probe, verdict: Literal["met", "unmet", "failed"], output: str) -> None:
    """Settle a due time by its `when` command's result. `failed` means that it gave no answer."""
    asked = probe.schedule
    schedule = tx.first(Schedule, "id = ? AND runner = ? AND due = ?", asked.id, asked.runner, asked.due)
    if schedule is None or schedule.spec != asked.spec:  # an edit may have changed the command
        return
    command, output = one_line(schedule.spec.when or "", 300), clip(output, 2000)
    if verdict == "unmet":
        _settle(tx, schedule, probe.at, ("unmet", one_line(output, 300)))
    elif verdict == "failed":
        why = Phrase("`{}` gave no answer: {}", command, one_line(output, 300))
        _settle(tx, schedule, probe.at, ("failed", why))
    elif goal := _settle(tx, schedule, probe.at):
        why = Phrase("This goal started because `{}` succeeded.", command)
        notes.add_note(tx, SERVICE, goal, joined("\n", [why, output.rstrip()]))


def run_now(tx: Transaction, actor: Actor, id: str) -> Goal:
    """Start a run at once, without trying `when`, even if the schedule is paused. Its times stay."""
    actor.require("run a schedule")
    schedule = schedules.runnable(tx, id)
    if obstacle := _obstacle(tx, schedule):
        raise Conflict(Code.STILL_RUNNING, "schedule {} can't run: {}", schedule.id, obstacle[1])
    goal = _start(tx, schedule)
    _record(tx, tx.update(schedule, goal=goal.id), tx.now, "by_hand", "", goal.id)
    return goal


def flag_removed(tx: Transaction, id: str) -> None:
    """Tell the owner that the schedule's workspace was removed, without waiting for its next due time."""
    schedule = get(tx, Schedule, id)
    _flag(tx, schedule, *known(_obstacle(tx, schedule)))


def _free(tx: Transaction, runner: Runner, which: str, most: int, *values: float) -> list[Schedule]:
    return tx.all(Schedule, f"{which} AND {_FREE} ORDER BY due LIMIT ?", *values, *[runner.machine] * 2, most)


def _reckon(schedule: Schedule, now: float) -> _Reckoning:
    """Work out which due times were missed, at a bounded cost however long the service was down."""
    spec, created = schedule.spec, schedule.created
    since = now - min(GRACE, 2 * (spec.every or GRACE))
    recent = takewhile(lambda due: due <= now, schedules.times(spec, created, since))
    on_time = max((due for due in recent if due >= schedule.due), default=None)
    passed = chain([schedule.due], schedules.times(spec, created, schedule.due))
    missed = takewhile(lambda due: due < (on_time or now), passed)
    return _Reckoning(
        list(islice(missed, _LISTED_MISSES + 1)), on_time, bool(on_time) or not spec.skip_missed
    )


def _settle(
    tx: Transaction, schedule: Schedule, now: float, obstacle: tuple[Result, str] | None = None
) -> str | None:
    """Account for every due time up to `now`. Gives the goal that it started, if any."""
    reckoning, goal = _reckon(schedule, now), None
    for index, due in enumerate(reckoning.missed):
        _record(
            tx, schedule, due, "missed", Phrase("and every later time") if index == _LISTED_MISSES else ""
        )
    if reckoning.runs:
        result, detail = (
            obstacle or _obstacle(tx, schedule) or ("started" if reckoning.on_time else "caught_up", "")
        )
        if result in ("started", "caught_up"):
            goal = _start(tx, schedule).id
        _record(tx, schedule, reckoning.on_time or now, result, detail, goal)
        _flag(tx, schedule, result, detail)
    following = next(schedules.times(schedule.spec, schedule.created, now))
    tx.update(schedule, due=following, runner=None, goal=goal or schedule.goal)
    if goal is None:
        tx.emit(EventKind.SCHEDULE_PASSED, schedule=schedule.id)
    return goal


def _start(tx: Transaction, schedule: Schedule) -> Goal:
    goal = goals.add_goal(tx, SERVICE, schedule.spec.goal)
    tx.emit(EventKind.SCHEDULE_FIRED, goal=goal.id, schedule=schedule.id)
    return goal


def _obstacle(tx: Transaction, schedule: Schedule) -> tuple[Result, str] | None:
    if removal := workspaces.removal(schedule.workspace, "schedule"):
        return "failed", removal.message
    last = get(tx, Goal, schedule.goal) if schedule.goal else None
    if last and last.state is GoalState.PAUSED:
        return "overlap", Phrase("its last run, {}, is paused; resume or cancel that", last.id)
    if last and (last.ended is None or turns.running_turns(tx, last.id)):
        return "overlap", Phrase("its last run, {}, has not ended", last.id)
    return None


def _flag(tx: Transaction, schedule: Schedule, result: Result, detail: str) -> None:
    """Tell the owner if the schedule will never run again by itself, or clear that item."""
    text = Phrase("schedule {} can't run: {}", schedule.id, detail)
    if result == "failed":
        attention.raise_item(tx, "schedule", schedule.id, text)
        return
    attention.clear(tx, "schedule", schedule.id)
    # An item that stands already has the cause of the pause, which matters more.
    untold = "state = 'paused' AND id NOT IN (SELECT subject FROM attention WHERE kind = 'paused')"
    if result == "overlap" and (last := get_if(tx, Goal, schedule.goal or "", untold)):
        attention.raise_item(tx, "paused", last.id, text, goal=last.id)


def _record(
    tx: Transaction, schedule: Schedule, due: float, result: Result, detail: str, goal: str | None = None
) -> None:
    number = 1 + (tx.value("SELECT MAX(number) FROM firings WHERE schedule = ?", schedule.id) or 0)
    tx.insert(Firing(schedule=schedule.id, number=number, due=due, result=result, goal=goal, detail=detail))
    tx.run("DELETE FROM firings WHERE schedule = ? AND number = ?", schedule.id, number - _KEPT)
