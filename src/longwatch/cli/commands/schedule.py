"""`longwatch schedule`."""

from typing import Any

import click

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
from longwatch.cli.output import Group, answer, answer_page, table, warn_of_unmatched
from longwatch.cli.session import Session
from longwatch.core.base.actors import OWNER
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


def _each_run(goal: GoalSpec) -> list[tuple[str, str]]:
    budget = goal.budget
    limits = f"{budget.turns} turns, {budget.tokens:,} tokens, {format_duration(budget.seconds)}"
    limits += f", {dollars(budget.dollars)}" if budget.dollars else ""
    checks = [("" if index else "Checks", check) for index, check in enumerate(goal.checks)]
    return [*checks, ("Budget", f"{limits} for each run")]


def _describe(schedule: Listed) -> str:
    place = "each run on a new branch" if schedule.worktree else "edited in place, as it was not in git"
    rows = [
        ("Objective", schedule.objective),
        ("Folder", f"{schedule.dir or schedule.workspace} ({place})"),
        *(_each_run(schedule.goal) if schedule.goal else []),
        *([("Only when", schedule.when)] if schedule.when else []),
        ("If missed", "skip" if schedule.skip_missed else "catch up once"),
        *(("" if index else "Next", _readable(time)) for index, time in enumerate(schedule.next)),
    ]
    title = f"{schedule.id} runs {_times(schedule)} ({schedule.zone}) while `longwatch serve` is up"
    if schedule.problem:
        title = f"{schedule.id}: {schedule.problem}"
    elif schedule.paused:
        title = f"{schedule.id} is paused; resumed, it runs {_times(schedule)} ({schedule.zone})"
    return f"{title}\n{table(rows, '  ')}"


def _warn_of_unmatched(session: Session, schedule: Listed) -> None:
    from longwatch.operations.prepare_folder import patterns_to_protect

    if goal := schedule.goal:
        warn_of_unmatched(session.store.read(patterns_to_protect, session.home, goal, goal.protect)[1])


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
    hidden = request.hidden_checks or ()

    def add_for_issue(tx: Transaction, asked: object) -> Listed:
        return schedules.add_schedule(tx, OWNER, spec, hidden)

    if request.issue is None:
        added = session.write(schedules.add_schedule, OWNER, spec, hidden_checks=hidden)
    else:  # a request id stands for what was asked, not for how the issue reads just now
        added = session.write(add_for_issue, (asked, spec.goal.dir))
    _warn_of_unmatched(session, added)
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
        _warn_of_unmatched(session, edited)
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
