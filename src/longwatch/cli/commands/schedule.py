"""`longwatch schedule`."""

from typing import Any

import click

from longwatch.cli.options import duration, given, goal_options, here, paged, repeatable, typed
from longwatch.cli.output import Group, answer, answer_page, table
from longwatch.cli.session import Session
from longwatch.core.base.actors import OWNER
from longwatch.core.schedules import schedules
from longwatch.core.schedules.schedules import Listed
from longwatch.text import format_duration

_schedule = click.argument("schedule")


@click.group("schedule", cls=Group)
def command() -> None:
    """Start a goal at set times."""


def _times(schedule: Listed) -> str:
    return f"every {format_duration(schedule.every)}" if schedule.every else schedule.cron or ""


def _readable(time: str) -> str:
    return f"{time[:10]} {time[11:19]} {time[19:]}"


def _describe(schedule: Listed) -> str:
    place = "each run on a new branch" if schedule.worktree else "edited in place, as it is not in git"
    rows = [
        ("Objective", schedule.objective),
        ("Folder", f"{schedule.dir or schedule.workspace} ({place})"),
        *([("Only when", schedule.when)] if schedule.when else []),
        ("If missed", "skip" if schedule.skip_missed else "catch up once"),
        *(("" if index else "Next", _readable(time)) for index, time in enumerate(schedule.next)),
    ]
    title = f"{schedule.id} runs {_times(schedule)} ({schedule.zone}) while `longwatch serve` is up"
    return f"{title}\n{table(rows, '  ')}"


@command.command()
@click.argument("objective")
@click.option("--cron", metavar="EXPR", help="Minute, hour, day, month and weekday, like '30 6 * * mon-fri'.")
@click.option("--tz", "zone", metavar="ZONE", help="A time zone, like Europe/Warsaw [this machine's].")
@duration("--every", help="An interval instead. The first run is one interval from now.")
@click.option("--when", metavar="CMD", help="Run this first, and wake an agent only if it succeeds.")
@click.option("--skip-missed", is_flag=True, help="After downtime, wait for the next time [catch up once].")
@goal_options
@repeatable
def add(session: Session, /, objective: str, **options: Any) -> None:
    """Add a schedule. Each due time makes one goal."""
    from longwatch.operations.add_schedule import ScheduleRequest, schedule_spec

    request = ScheduleRequest(objective=typed(objective), **here(given(options)))
    spec = session.store.read(schedule_spec, session.home, session.settings, request)
    added = session.write(schedules.add_schedule, OWNER, spec, hidden_checks=request.hidden_checks or ())
    answer(session, added, _describe(added))


@command.command("list")
@paged
def list_(session: Session, limit: int | None) -> None:
    """List the schedules."""
    answer_page(
        session,
        session.store.read(schedules.list_schedules, limit),
        ("ID", "TIMES", "ZONE", "NEXT", "LAST", "OBJECTIVE"),
        lambda s: (
            s.id,
            _times(s),
            s.zone,
            _readable(s.next[0]) if s.next else "never",
            s.last and s.last.result,
            s.objective,
        ),
        'No schedules. Add one with `longwatch schedule add "OBJECTIVE" --every 1d`.',
    )


@command.command()
@_schedule
def show(session: Session, schedule: str) -> None:
    """Show a schedule, with its next three times."""
    found = session.store.read(schedules.show_schedule, schedule)
    answer(session, found, _describe(found))


@command.command()
@_schedule
@paged
def history(session: Session, schedule: str, limit: int | None) -> None:
    """Show what came of each due time, the newest first."""
    from longwatch.core.schedules.timetables import local_time

    zone = session.store.read(schedules.show_schedule, schedule).zone
    answer_page(
        session,
        session.store.read(schedules.history, schedule, limit),
        (f"DUE ({zone})", "RESULT", "GOAL", "DETAIL"),
        lambda firing: (_readable(local_time(firing.due, zone)), firing.result, firing.goal, firing.detail),
        "It has not been due yet.",
    )


@command.command()
@_schedule
def remove(session: Session, schedule: str) -> None:
    """Remove a schedule. A goal that it has started goes on."""
    removed = session.write(schedules.remove_schedule, OWNER, schedule)
    answer(session, removed, f"{removed.id} is removed.")
