"""Goals that start by the clock. Adding, changing and removing them; `firings` is what happens when due."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from longwatch.core.base import attention, workspaces
from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import PAGE, get, page
from longwatch.core.base.model import UNATTENDED, GoalSpec, Workspace
from longwatch.core.base.values import Page
from longwatch.core.goals import goals
from longwatch.core.goals.owners import hidden
from longwatch.errors import Code, Conflict, Invalid, Misused
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Row, Transaction
from longwatch.text import require_text
from longwatch.texts import Action, Phrase

Result = Literal["started", "caught_up", "by_hand", "missed", "overlap", "unmet", "failed"]
_SHORTEST = 0.001  # a much shorter interval is lost in the rounding of a timestamp


class ScheduleSpec(Struct, frozen=True, kw_only=True):
    goal: GoalSpec
    cron: str | None = None
    zone: str = "UTC"
    every: float | None = None
    when: str | None = None  # a command that must succeed first
    skip_missed: bool = False
    unmatched: tuple[str, ...] = ()  # protected patterns that named no file when they were given


class Schedule(Row, frozen=True, kw_only=True):
    table = "schedules"
    id: str
    number: int
    spec: ScheduleSpec
    due: float
    probed: bool  # it has a `when`, so it needs a runner that has the folder named by the next two
    machine: str | None
    workspace: str | None
    runner: str | None = None  # the one that is trying `when`
    goal: str | None = None  # the last that it started
    created: float
    paused: bool = False


class Firing(Row, frozen=True, kw_only=True):
    """What came of one due time."""

    table = "firings"
    schedule: str
    number: int
    due: float
    result: Result
    goal: str | None = None
    detail: str = ""


class Listed(Struct, frozen=True, kw_only=True):
    id: str
    objective: str
    workspace: str | None
    dir: str | None
    worktree: bool
    cron: str | None
    zone: str
    every: float | None
    when: str | None
    skip_missed: bool
    due: float  # in the past while no service is up
    next: list[str]  # three times, in ISO 8601 with the zone's offset; none if it is paused or can't run
    last: Firing | None
    paused: bool = False
    problem: str | None = None  # why it can never run again
    goal: GoalSpec | None = None  # what each run gets; None only in an answer that an earlier version stored
    unmatched: tuple[str, ...] = ()


def add_schedule(
    tx: Transaction, actor: Actor, spec: ScheduleSpec, hidden_checks: Sequence[str] = ()
) -> Listed:
    actor.require("add a schedule")
    spec = _required(spec)
    workspace = spec.goal.workspace and get(tx, Workspace, spec.goal.workspace).id
    goal = replace(spec.goal, workspace=workspace, pool=UNATTENDED, hidden=hidden.keep(tx, hidden_checks))
    spec = replace(spec, goal=goal)
    number = tx.number("s")
    schedule = Schedule(
        id=f"s{number}",
        number=number,
        spec=spec,
        due=next(times(spec, tx.now, after=tx.now)),
        probed=spec.when is not None,
        machine=spec.goal.machine,
        workspace=workspace,
        created=tx.now,
    )
    tx.emit(EventKind.SCHEDULE_ADDED, schedule=schedule.id)
    return _listed(tx, tx.insert(schedule))


def edit_schedule(tx: Transaction, actor: Actor, id: str, spec: ScheduleSpec) -> Listed:
    """Change what later runs get, or when they start. A run under way is left alone."""
    actor.require("change a schedule")
    schedule, spec = runnable(tx, id), _required(spec)
    old, due = schedule.spec, schedule.due
    if (spec.cron, spec.zone, spec.every) != (old.cron, old.zone, old.every):
        due = next(times(spec, schedule.created, tx.now))
    if spec.when != old.when:
        attention.clear(tx, "schedule", schedule.id)  # it told of the old command
    return _changed(tx, tx.update(schedule, spec=spec, due=due, probed=spec.when is not None, runner=None))


def pause_schedule(tx: Transaction, actor: Actor, id: str) -> Listed:
    """Let its due times pass, with no trace, until it is resumed. A run under way goes on."""
    actor.require("change a schedule")
    schedule = runnable(tx, id)
    _clear_items(tx, schedule)
    return _changed(tx, tx.update(schedule, paused=True, runner=None))


def resume_schedule(tx: Transaction, actor: Actor, id: str) -> Listed:
    """Go on from the next due time. Nothing catches up."""
    actor.require("change a schedule")
    schedule = runnable(tx, id)
    if not schedule.paused:
        return _listed(tx, schedule)
    due = next(times(schedule.spec, schedule.created, tx.now))
    return _changed(tx, tx.update(schedule, paused=False, due=due))


def runnable(tx: Transaction, id: str) -> Schedule:
    schedule = get(tx, Schedule, id)
    if removal := workspaces.removal(schedule.workspace, "schedule"):
        raise Conflict(Code.NO_WORKSPACE, "{}", removal.message)
    return schedule


def remove_schedule(tx: Transaction, actor: Actor, id: str) -> Listed:
    """Remove a schedule and its history. Goals that it has started go on."""
    actor.require("remove a schedule")
    removed = show_schedule(tx, id)
    _clear_items(tx, get(tx, Schedule, id))
    tx.run("DELETE FROM firings WHERE schedule = ?", removed.id)
    tx.run("DELETE FROM schedules WHERE id = ?", removed.id)
    tx.emit(EventKind.SCHEDULE_REMOVED, schedule=removed.id)
    return removed


def show_schedule(tx: Transaction, id: str) -> Listed:
    return _listed(tx, get(tx, Schedule, id))


def list_schedules(tx: Transaction, limit: int | None = PAGE, offset: int = 0) -> Page[Listed]:
    found = page(tx, Schedule, "TRUE", order="number", limit=limit, offset=offset)
    return Page([_listed(tx, schedule) for schedule in found.items], found.total)


def history(tx: Transaction, id: str, limit: int | None = PAGE, offset: int = 0) -> Page[Firing]:
    """What came of each due time, newest first."""
    id = get(tx, Schedule, id).id
    return page(tx, Firing, "schedule = ?", id, order="number DESC", limit=limit, offset=offset)


def times(spec: ScheduleSpec, created: float, after: float) -> Iterator[float]:
    from longwatch.core.schedules import timetables

    if spec.every is not None:
        return timetables.interval_times(created, spec.every, after)
    return timetables.cron_times(spec.cron or "", spec.zone, after)


def _required(spec: ScheduleSpec) -> ScheduleSpec:
    """Refuse a spec that could not run, and give it with its cron line and zone as they are stored."""
    from longwatch.core.schedules import timetables  # an idle service never needs the cron library

    goals.require_spec(spec.goal)
    if (spec.cron is None) == (spec.every is None):
        raise Misused(
            Code.NO_TIMES,
            "a schedule needs either a cron line or an interval{}",
            Action(None, ", like --every 30m"),
        )
    if spec.every is not None and not _SHORTEST <= spec.every < 10**10:
        raise Invalid(Code.BAD_DURATION, "that interval is out of range; write it like 90s, 30m, 2h or 1d")
    if spec.goal.manual:
        raise Invalid(Code.MANUAL, "a schedule starts an agent, so its goals can't be manual; leave that out")
    if spec.when is not None:
        require_text(Action(Phrase("condition"), "--when command"), spec.when)
    cron = None if spec.cron is None else timetables.parse_cron(spec.cron)
    return replace(spec, cron=cron, zone=timetables.parse_zone(spec.zone))


def _clear_items(tx: Transaction, schedule: Schedule) -> None:
    """Take back all that told the owner that this schedule can't run."""
    attention.clear(tx, "schedule", schedule.id)
    held_up = "kind = 'paused' AND subject = ? AND text LIKE ?"
    if item := tx.first(attention.Attention, held_up, schedule.goal, f"schedule {schedule.id} %"):
        attention.clear(tx, item.kind, item.subject)


def _changed(tx: Transaction, schedule: Schedule) -> Listed:
    tx.emit(EventKind.SCHEDULE_CHANGED, schedule=schedule.id)
    return _listed(tx, schedule)


def _listed(tx: Transaction, schedule: Schedule) -> Listed:
    from longwatch.core.schedules import timetables

    spec, removal = schedule.spec, workspaces.removal(schedule.workspace, "schedule")
    coming = 0 if removal or schedule.paused else 3
    return Listed(
        id=schedule.id,
        objective=spec.goal.objective,
        workspace=schedule.workspace,
        dir=spec.goal.dir,
        worktree=spec.goal.worktree,
        cron=spec.cron,
        zone=spec.zone,
        every=spec.every,
        when=spec.when,
        skip_missed=spec.skip_missed,
        due=schedule.due,
        next=[
            timetables.local_time(due, spec.zone)
            for due in islice(times(spec, schedule.created, tx.now), coming)
        ],
        last=tx.first(Firing, "schedule = ? ORDER BY number DESC", schedule.id),
        paused=schedule.paused,
        problem=removal.message if removal else None,
        goal=spec.goal,
        unmatched=spec.unmatched,
    )
