"""Adding a goal, and changing it or its state."""

from typing import Any

import click

from longwatch.cli.changes import warn_if_moved
from longwatch.cli.commands.goal.group import command, goal_argument
from longwatch.cli.dead_runners import retire_dead_runners
from longwatch.cli.goal_report import goal_report, standing
from longwatch.cli.options import (
    change_options,
    given,
    goal_options,
    here,
    objective_of,
    paged,
    repeatable,
    repo_option,
    typed,
)
from longwatch.cli.output import answer, answer_page, warn_of_unmatched
from longwatch.cli.session import Session
from longwatch.core.base.actors import OWNER
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal, GoalState
from longwatch.core.base.money import brief_cost
from longwatch.core.goals import goals
from longwatch.store.transaction import Transaction


def _answer(session: Session, goal: Goal, lead: str = "") -> None:
    answer(session, goal, lambda: lead + session.store.read(goal_report, goal, setup=True))


@command.command()
@click.argument("objective", required=False)
@goal_options
@repo_option
@click.option("--manual", is_flag=True, help="Call no model: outside agents work it with `todo claim`.")
@click.option("--paused", is_flag=True, help="Hold it until `goal resume`, to add its todos first.")
@repeatable
def add(session: Session, /, objective: str | None, paused: bool, **options: Any) -> None:
    """Add a goal for `serve` to work on. An OBJECTIVE of - is read from standard input."""
    from longwatch.cli.pulls import prepare
    from longwatch.operations.add_goal import GoalRequest, add_goal

    request = GoalRequest(objective=objective_of(objective, options), **here(given(options)))
    prepared = prepare(session, request)

    def add(tx: Transaction, asked: object) -> Goal:
        return add_goal(tx, OWNER, prepared, paused)

    # A request id stands for what was asked, not for how the files or PATH happen to be.
    _answer(session, session.write(add, (request, prepared.spec.dir, paused)), "Added a goal.\n")
    warn_of_unmatched(prepared.unmatched)


@command.command("list")
@click.option("--state", type=click.Choice(GoalState, case_sensitive=False), help="Only these.")
@click.option(
    "--search", metavar="WORDS", default="", help="Only those with these in the objective or folder."
)
@paged
def list_(session: Session, state: GoalState | None, search: str, limit: int | None) -> None:
    """List goals, the newest first."""
    answer_page(
        session,
        session.store.read(goals.list_goals, state, limit, 0, search),
        ("ID", "STATE", "TODOS", "TOKENS", "COST", "OBJECTIVE"),
        lambda g: (
            g.id,
            standing(g),
            f"{g.todos.done}/{g.todos.total}",
            f"{g.spent.tokens:,}",
            brief_cost(g.spent.cost, g.spent.tokens),
            g.objective,
        ),
        "No goal has those words."
        if search
        else f"No goal is {state}."
        if state
        else 'No goals. Start one with `longwatch run "OBJECTIVE" --check CMD`.',
    )


@command.command()
@goal_argument
def show(session: Session, goal: str) -> None:
    """Show where a goal stands, and the evidence."""
    retire_dead_runners(session)
    _answer(session, found := session.store.read(get, Goal, goal))
    warn_if_moved(session, found)


@command.command()
@goal_argument
@click.option("--objective", metavar="TEXT", help="A new objective.")
@change_options
def edit(session: Session, /, goal: str, objective: str | None, **options: Any) -> None:
    """Change a goal. --check, --protect and --output replace what it had; more budget resumes the work."""
    from longwatch.core.base.events import list_events
    from longwatch.operations.edit_goal import GoalChange, edit_goal
    from longwatch.store.kinds import EventKind
    from longwatch.store.transaction import last_event

    change = GoalChange(objective=objective and typed(objective), **given(options))
    before = session.store.read(last_event)
    _answer(session, session.write(edit_goal, OWNER, session.home, session.settings, goal, change))
    for event in session.store.read(list_events, goal, after=before, kinds=[EventKind.GOAL_UNMATCHED]):
        warn_of_unmatched((event.data["files"],))


@command.command()
@goal_argument
def pause(session: Session, goal: str) -> None:
    """Stop a goal's turns, and keep its state."""
    _answer(session, _once_stopped(session, session.write(goals.pause_goal, OWNER, goal)))


@command.command()
@goal_argument
def resume(session: Session, goal: str) -> None:
    """Let a paused goal go on."""
    _answer(session, session.write(goals.resume_goal, OWNER, goal))


@command.command()
@goal_argument
def cancel(session: Session, goal: str) -> None:
    """End a goal. It stays readable, and its changes stay."""
    from longwatch.operations.upkeep.make_room import drop_scratch

    cancelled = _once_stopped(session, session.write(goals.cancel_goal, OWNER, goal))
    drop_scratch(session.home, session.store, cancelled.id)
    _answer(session, cancelled)


@command.command("continue")
@goal_argument
@click.argument("text")
@click.option("--check", "checks", multiple=True, metavar="CMD", help="One more check. May be repeated.")
@click.option("--merge", is_flag=True, help="Merge your newer commits into its branch first.")
@repeatable
def continue_(session: Session, goal: str, text: str, checks: tuple[str, ...], merge: bool) -> None:
    """Give a goal that has ended another round. A TEXT of - is read from standard input."""
    from longwatch.core.goals.steering.rounds import continue_goal
    from longwatch.operations.rounds.asking import fresh_start

    text, start = typed(text), fresh_start(session.home, session.store, OWNER, goal, checks)

    def go_on(tx: Transaction, asked: object) -> Goal:
        return continue_goal(tx, OWNER, goal, text, checks, merge, start=start)

    _answer_round(session, session.write(go_on, (goal, text, checks, merge)))


@command.command()
@goal_argument
def mend(session: Session, goal: str) -> None:
    """After a refused apply: have it merge your commits in, and make its checks pass there."""
    from longwatch.core.goals.steering.rounds import mend_goal

    _answer_round(session, session.write(mend_goal, OWNER, goal))


def _answer_round(session: Session, again: Goal) -> None:
    work = f"`longwatch run --goal {again.id}` works on it here, or `longwatch serve` in the background."
    if again.manual:
        work = f"Take its todo with `longwatch todo claim {again.id}`."
    answer(session, again, f"{again.id} goes on, in round {again.round_number}. {work}")


@command.command()
@goal_argument
@click.option("--dir", type=click.Path(), metavar="PATH", help="Its folder on this machine.")
@click.option("--keep-done", is_flag=True, help="The folder holds the work so far: leave done todos done.")
def restart(session: Session, goal: str, dir: str | None, keep_done: bool) -> None:
    """Start a goal again elsewhere, when its machine is gone."""
    from longwatch.operations.upkeep.relocate import restart_goal

    _answer(session, restart_goal(session.home, session.store, OWNER, goal, dir, keep_done))


def _once_stopped(session: Session, goal: Goal) -> Goal:
    from longwatch.cli.commands.stop import wait_for_stops

    wait_for_stops(session, goal.id)
    return session.store.read(get, Goal, goal.id)


@command.command()
@goal_argument
def finish(session: Session, goal: str) -> None:
    """Close a manual goal that has no todo left, if its checks pass."""
    import asyncio

    from longwatch.operations import finish

    _answer(session, asyncio.run(finish.finish_goal(session.home, session.store, OWNER, goal)))
