"""`longwatch schedule`."""

from typing import Any

import click
from msgspec.structs import replace

from longwatch.cli.options import (
    change_options,
    duration,
    given,
    goal_options,
    here,
    objective_of,
    paged,
    repeatable,
    typed,
)
from longwatch.cli.output import Group, answer, answer_page, warn_of_unmatched
from longwatch.cli.session import Session
from longwatch.cli.spec_rows import Rows, lay_out, spec_rows
from longwatch.core.base.actors import OWNER, Actor
from longwatch.core.base.model import GoalSpec
from longwatch.core.base.money import dollars
from longwatch.core.schedules import firings, schedules
from longwatch.core.schedules.schedules import Listed
from longwatch.store.transaction import Transaction
from longwatch.text import format_duration

_schedule = click.argument("schedule")


@click.group("schedule", cls=Group)
def command() -> None:
    """Start a goal at set times."""


def _times(schedule: Listed) -> str:
    return f"every {format_duration(schedule.every)}" if schedule.every else schedule.cron or ""


def _readable(time: str) -> str:
    return f"{time[:10]} {time[11:19]} {time[19:]}"


def _each_run(goal: GoalSpec, unmatched: tuple[str, ...]) -> Rows:
    budget, measure = goal.budget, goal.measure
    limits = f"{budget.turns} turns, {budget.tokens:,} tokens, {format_duration(budget.seconds)}"
    limits += f", {dollars(budget.dollars)}" if budget.dollars else ""
    slip = " (matched no file when it was saved)"
    return {
        "Checks": goal.checks + goal.always,
        "Measure": [f"{measure.direction} {measure.command}"] if measure else [],
        "Budget": [f"{limits} for each run"],
        **spec_rows(goal),
        "Protected": [pattern + slip * (pattern in unmatched) for pattern in goal.protect],
    }


def _describe(schedule: Listed) -> str:
    place = "each run on a new branch" if schedule.worktree else "edited in place, as it was not in git"
    rows: Rows = {
        "Objective": [schedule.objective.strip()],
        **(_each_run(schedule.goal, schedule.unmatched) if schedule.goal else {}),
        "Folder": [f"{schedule.dir or schedule.workspace} ({place})"],
        "Only when": [schedule.when],
        "If missed": ["skip" if schedule.skip_missed else "catch up once"],
        "Next": [_readable(time) for time in schedule.next],
    }
    title = f"{schedule.id} runs {_times(schedule)} ({schedule.zone}) while `longwatch serve` is up"
    if schedule.problem:
        title = f"{schedule.id}: {schedule.problem}"
    elif schedule.paused:
        title = f"{schedule.id} is paused; resumed, it runs {_times(schedule)} ({schedule.zone})"
    return lay_out(title, rows)


@command.command()
@click.argument("objective", required=False)
@click.option("--cron", metavar="EXPR", help="Minute, hour, day, month and weekday, like '30 6 * * mon-fri'.")
@click.option("--tz", "zone", metavar="ZONE", help="A time zone, like Europe/Warsaw [this machine's].")
@duration("--every", help="An interval instead. The first run is one interval from now.")
@click.option("--when", metavar="CMD", help="Run this first, and wake an agent only if it succeeds.")
@click.option("--skip-missed", is_flag=True, help="After downtime, wait for the next time [catch up once].")
@goal_options
@repeatable
def add(session: Session, /, objective: str | None, **options: Any) -> None:
    """Add a schedule. Each due time makes one goal."""
    from longwatch.operations.add_schedule import ScheduleRequest, schedule_spec

    request = asked = ScheduleRequest(objective=objective_of(objective, options), **here(given(options)))
    if request.issue is not None:
        from longwatch.cli.pulls import at_github
        from longwatch.github.asking import with_issue

        request = at_github(session, lambda site: with_issue(site, OWNER, request))
    spec = session.store.read(schedule_spec, session.home, session.settings, request)

    def add(tx: Transaction, actor: Actor, asked: object, hidden_checks: tuple[str, ...] = ()) -> Listed:
        return schedules.add_schedule(tx, actor, spec, hidden_checks)

    # A request id stands for what was asked, not for how the issue reads or which files there are just now.
    identity = replace(spec, unmatched=()) if request.issue is None else (asked, spec.goal.dir)
    added = session.write(add, OWNER, identity, hidden_checks=request.hidden_checks or ())
    warn_of_unmatched(added.unmatched)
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
            _readable(s.next[0]) if s.next else "never" if s.problem else "paused",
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
@click.option("--objective", metavar="TEXT", help="A new objective.")
@click.option("--cron", metavar="EXPR", help="A cron line, in place of its present times.")
@click.option("--tz", "zone", metavar="ZONE", help="A time zone, like Europe/Warsaw.")
@duration("--every", help="An interval, in place of its present times.")
@click.option("--when", metavar="CMD", help="Wake an agent only if this succeeds. '' removes it.")
@click.option("--skip-missed/--catch-up", default=None, help="What to do after downtime.")
@change_options
def edit(session: Session, /, schedule: str, objective: str | None, **options: Any) -> None:
    """Change a schedule's times, or what its later runs get. Its folder can't change."""
    from longwatch.operations.edit_schedule import ScheduleChange, edit_schedule

    change = ScheduleChange(objective=objective and typed(objective), **given(options))
    edited = session.write(edit_schedule, OWNER, session.home, session.settings, schedule, change)
    if change.protect:
        warn_of_unmatched(edited.unmatched)
    answer(session, edited, _describe(edited))


@command.command()
@_schedule
def pause(session: Session, schedule: str) -> None:
    """Let its due times pass until `schedule resume`. A run under way goes on."""
    paused = session.write(schedules.pause_schedule, OWNER, schedule)
    answer(session, paused, f"{paused.id} is paused; go on with `longwatch schedule resume {paused.id}`.")


@command.command()
@_schedule
def resume(session: Session, schedule: str) -> None:
    """Go on from the next due time. Nothing catches up."""
    resumed = session.write(schedules.resume_schedule, OWNER, schedule)
    answer(session, resumed, _describe(resumed))


@command.command()
@_schedule
@repeatable
def run(session: Session, schedule: str) -> None:
    """Start a run now, without trying its --when command."""
    goal = session.write(firings.run_now, OWNER, schedule)
    answer(
        session, goal, f"Added {goal.id}. `longwatch serve` works it, or `longwatch run --goal {goal.id}`."
    )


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
