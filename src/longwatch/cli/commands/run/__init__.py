"""`longwatch run`."""

from typing import Any

import click
from click.core import ParameterSource

from longwatch.cli.options import goal_options, here, typed
from longwatch.cli.output import Command
from longwatch.cli.session import Session
from longwatch.operations.intake import GoalRequest

_FIXED = ("dir", "workspace", "workers", "worktree", "premerge")


@click.command("run", cls=Command)
@click.argument("objective", required=False)
@click.option("--goal", metavar="GOAL", help="Go on with this goal. Other options change it first.")
@goal_options
@click.pass_context
def command(context: click.Context, /, objective: str | None, goal: str | None, **options: Any) -> int:
    """Keep an agent working until your checks pass.

    \b
    longwatch run "make the failing tests pass" --check "pytest -q" --dir ~/shop
    longwatch run --goal g1 --max-turns 80

    Ctrl-C ends every process and pauses the goal. An OBJECTIVE of - is read from standard input.

    \b
    Exit status: 0 done, 1 failed, 2 wrong usage, 3 needs you, 4 budget spent, 130 interrupted.
    """
    import asyncio

    from longwatch.cli.commands.run.driver import run_goal

    if (objective is None) == (goal is None):
        raise click.UsageError("Give either an OBJECTIVE or --goal GOAL")
    for name in _FIXED:
        if goal and context.get_parameter_source(name) is not ParameterSource.DEFAULT:
            raise click.UsageError(f"--{name} can't change once a goal exists")
    session: Session = context.obj
    return asyncio.run(
        run_goal(session, GoalRequest(objective=typed(objective or ""), **here(options)), goal)
    )
