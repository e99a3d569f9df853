"""`longwatch goal`."""

from typing import Any

import click

from longwatch.cli.changes import answer_diff, describe_applied, squash_option
from longwatch.cli.dead_runners import retire_dead_runners
from longwatch.cli.goal_report import goal_report, standing
from longwatch.cli.options import between, change_options, given, goal_options, here, paged, repeatable, typed
from longwatch.cli.output import Group, answer, answer_page, fields
from longwatch.cli.session import Session
from longwatch.core.base.actors import OWNER
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Evidence, Goal, GoalState, Todo, Turn
from longwatch.core.goals import evidence, goals
from longwatch.core.goals.report.facts import gather
from longwatch.errors import Code, NotFound
from longwatch.store.transaction import Transaction
from longwatch.text import format_duration, one_line

_goal = click.argument("goal")


@click.group("goal", cls=Group)
def command() -> None:
    """Add, inspect and change goals."""


def _answer(session: Session, goal: Goal) -> None:
    answer(session, goal, lambda: session.store.read(goal_report, goal, setup=True))


@command.command()
@click.argument("objective")
@goal_options
@click.option("--manual", is_flag=True, help="Call no model: outside agents work it with `todo claim`.")
@click.option("--paused", is_flag=True, help="Hold it until `goal resume`, to add its todos first.")
@repeatable
def add(session: Session, /, objective: str, paused: bool, **options: Any) -> None:
    """Add a goal for `serve` to work on. An OBJECTIVE of - is read from standard input."""
    from longwatch.operations.add_goal import GoalRequest, add_goal, prepare_goal

    request = GoalRequest(objective=typed(objective), **here(given(options)))
    prepared = prepare_goal(session.home, session.store, session.settings, OWNER, request)

    def add(tx: Transaction, asked: object) -> Goal:
        return add_goal(tx, OWNER, prepared, paused)

    # A request id stands for what was asked, not for how the files or PATH happen to be.
    _answer(session, session.write(add, (request, prepared.spec.dir, paused)))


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
        ("ID", "STATE", "TODOS", "TOKENS", "OBJECTIVE"),
        lambda g: (
            g.id,
            standing(g),
            f"{g.todos.done}/{g.todos.total}",
            f"{g.spent.tokens:,}",
            g.objective,
        ),
        "No goal has those words."
        if search
        else 'No goals. Start one with `longwatch run "OBJECTIVE" --check CMD`.',
    )


@command.command()
@_goal
def show(session: Session, goal: str) -> None:
    """Show where a goal stands, and the evidence."""
    retire_dead_runners(session)
    _answer(session, session.store.read(get, Goal, goal))


@command.command()
@_goal
@click.option("--markdown", is_flag=True, help="Write it as Markdown.")
def report(session: Session, goal: str, markdown: bool) -> None:
    """Tell what was asked, done and refused, the evidence, the cost and what to do next."""
    from longwatch.core.goals.report.markdown import as_markdown

    retire_dead_runners(session)
    with session.store.transaction(write=False) as tx:
        found = get(tx, Goal, goal)
        facts = gather(tx, found)
        answer(session, facts, lambda: as_markdown(facts) if markdown else goal_report(tx, found))


@command.command("evidence")
@click.argument("id", metavar="GOAL|EVIDENCE")
@paged
def evidence_(session: Session, id: str, limit: int | None) -> None:
    """List a goal's check results, or show the output of one."""
    if id.lower().startswith("e"):
        found = session.store.read(get, Evidence, id)
        ending = "did not finish" if found.exit_code is None else f"exit status {found.exit_code}"
        answer(session, found, f"$ {found.command}\n{found.output}\n[{ending}]")
        return
    answer_page(
        session,
        session.store.read(evidence.list_evidence, id, limit),
        ("ID", "RESULT", "TIME", "SNAPSHOT", "CHECK"),
        lambda e: (
            e.id,
            "passed" if e.passed else "FAILED",
            format_duration(e.seconds),
            e.snapshot[:8],
            e.command,
        ),
        "No check has run yet.",
    )


@command.command("hidden")
@_goal
@click.option("--runs", type=between(0, 10**15), default=1, metavar="N", help="Show the last N runs [1].")
def hidden_(session: Session, goal: str, runs: int) -> None:
    """Show a goal's hidden checks, and what they printed. No agent can read either."""
    from longwatch.core.goals.owners import hidden

    found = session.store.read(hidden.show, OWNER, goal, runs)
    parts = ["\n".join(found.checks) or "It has no hidden checks."]
    for index, run in enumerate(found.runs.items):
        ending = "did not finish" if run.exit_code is None else f"exit status {run.exit_code}"
        title = f"Run {found.runs.total - index} {'passed' if run.passed else 'FAILED'}:"
        parts.append(f"{title}\n$ {run.command}\n{run.output}\n[{ending}]")
    answer(session, found, "\n\n".join(parts))


@command.command()
@_goal
@click.option("--objective", metavar="TEXT", help="A new objective.")
@change_options
def edit(session: Session, /, goal: str, objective: str | None, **options: Any) -> None:
    """Change a goal. --check, --protect and --output replace what it had; more budget resumes the work."""
    from longwatch.operations.edit_goal import GoalChange, edit_goal

    change = GoalChange(objective=objective and typed(objective), **given(options))
    _answer(session, session.write(edit_goal, OWNER, session.settings, goal, change))


@command.command()
@_goal
def pause(session: Session, goal: str) -> None:
    """Stop a goal's turns, and keep its state."""
    _answer(session, _once_stopped(session, session.write(goals.pause_goal, OWNER, goal)))


@command.command()
@_goal
def resume(session: Session, goal: str) -> None:
    """Let a paused goal go on."""
    _answer(session, session.write(goals.resume_goal, OWNER, goal))


@command.command()
@_goal
def cancel(session: Session, goal: str) -> None:
    """End a goal. It stays readable, and its changes stay."""
    from longwatch.operations.upkeep.make_room import drop_scratch

    cancelled = _once_stopped(session, session.write(goals.cancel_goal, OWNER, goal))
    drop_scratch(session.home, cancelled)
    _answer(session, cancelled)


@command.command("continue")
@_goal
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

    again = session.write(go_on, (goal, text, checks, merge))
    work = f"`longwatch run --goal {again.id}` works on it here, or `longwatch serve` in the background."
    if again.manual:
        work = f"Take its todo with `longwatch todo claim {again.id}`."
    answer(session, again, f"{again.id} goes on, in round {len(again.rounds) + 1}. {work}")


@command.command()
@_goal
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
@_goal
def finish(session: Session, goal: str) -> None:
    """Close a manual goal that has no todo left, if its checks pass."""
    import asyncio

    from longwatch.operations import finish

    _answer(session, asyncio.run(finish.finish_goal(session.home, session.store, OWNER, goal)))


@command.command()
@_goal
@click.option("--todo", metavar="TODO", help="Only what this todo changed.")
@click.option("--turn", metavar="TURN", help="Only what this turn changed.")
def diff(session: Session, goal: str, todo: str | None, turn: str | None) -> None:
    """Show what the goal's turns changed, as a patch."""
    from longwatch.operations import changes

    home, store = session.home, session.store
    if todo is None and turn is None:
        patch = changes.goal_diff(home, store, goal)
        answer_diff(session, patch, lambda: changes.changed_files(home, store, goal))
        return
    if todo is not None and turn is not None:
        raise click.UsageError("give --todo or --turn, not both")
    part = store.read(_part_of, goal, Todo if turn is None else Turn, todo or turn or "")
    answer_diff(session, changes.part_diff(home, store, part), lambda: changes.part_files(home, store, part))


def _part_of(tx: Transaction, goal: str, kind: type[Todo | Turn], id: str) -> str:
    whole, part = get(tx, Goal, goal), get(tx, Todo, id) if kind is Todo else get(tx, Turn, id)
    if part.goal != whole.id:
        message = "{0} is no part of {1}; `longwatch log {1}` shows its todos and turns"
        raise NotFound(Code.NOT_FOUND, message, part.id, whole.id)
    return part.id


@command.command()
@_goal
def undo(session: Session, goal: str) -> None:
    """Revert what the goal's turns changed, keeping your own edits. Run it again to redo."""
    from longwatch.operations.undo import undo_goal

    retire_dead_runners(session)
    undone = undo_goal(session.home, session.store, OWNER, goal)
    caveat = "Files that git ignores are not covered, outputs aside."
    lines = [f"{file.status:8} {one_line(file.path, 200)}" for file in undone.reverted]
    if undone.reverted and (move := undone.moves[-1]).todos:
        lines.append(
            f"{'Open' if move.kind == 'undone' else 'Done'} again: {one_line(', '.join(move.todos))}"
        )
    lines += [
        f"kept     {one_line(file.path, 200)} (changed after a crash, perhaps by you)" for file in undone.kept
    ]
    text = "\n".join([*lines, f"{caveat} Run this again to take it back."])
    answer(session, fields(undone, note=caveat), text)


@command.command()
@_goal
@click.option("--unfinished", is_flag=True, help="Take the branch although the goal is not done.")
@click.option("--unchecked", is_flag=True, help="Don't run the goal's checks on the merged files first.")
@click.option("--overwrite", is_flag=True, help="Let outputs replace files that you changed meanwhile.")
@squash_option
def apply(session: Session, /, goal: str, **options: bool) -> None:
    """Merge the goal's branch into your checkout, if its checks pass there. Your edits are kept."""
    import asyncio

    from longwatch.core.goals.owners import moves
    from longwatch.operations.apply import apply_goal

    result = asyncio.run(apply_goal(session.home, session.store, OWNER, goal, **options))
    said = f"{result.id} was {one_line(moves.describe(result.moves[-1]), 400)}."
    answer(session, result, f"{describe_applied(result.applied, result.warning)}\n{said}")
