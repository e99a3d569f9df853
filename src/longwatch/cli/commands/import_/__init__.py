"""`longwatch import`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from longwatch.cli.output import Group, answer
from longwatch.cli.session import Session
from longwatch.core.base.actors import OWNER
from longwatch.core.base.values import Page
from longwatch.store.transaction import Transaction
from longwatch.text import one_line

if TYPE_CHECKING:
    from longwatch.core.imports.loopx import Carried


@click.group("import", cls=Group)
def command() -> None:
    """Bring work over from another tool."""


@command.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--manual", is_flag=True, help="Call no model: outside agents work the goals.")
def loopx(session: Session, path: Path, manual: bool) -> None:
    """Import a LoopX project's goals, paused. The project is not changed, and a second run adds nothing."""
    from longwatch.cli.commands.import_.loopx_files import read_project
    from longwatch.core.imports.loopx import carry
    from longwatch.operations.add_goal import GoalRequest, goal_spec

    sources = read_project(path)

    def carry_all(tx: Transaction) -> list["Carried"]:
        requests = (GoalRequest(objective=each.objective, dir=each.dir, manual=manual) for each in sources)
        specs = (goal_spec(tx, session.home, session.settings, request) for request in requests)
        return [carry(tx, OWNER, source, spec) for source, spec in zip(sources, specs, strict=True)]

    carried = session.store.write(carry_all)
    answer(session, Page(carried, len(carried)), "\n\n".join(map(_report, carried)) or "It has no goals.")


def _report(goal: "Carried") -> str:
    if not goal.added:
        return f"{one_line(goal.source)} was imported before, as {goal.id}. Nothing was added."
    return "\n".join(
        [
            f"{one_line(goal.source)} is now {goal.id}, paused: {one_line(goal.objective)}",
            f"Todos: {goal.todos:,}. Gates: {goal.gates:,}. Not carried over:",
            *(f"  - {one_line(line, 300)}" for line in goal.skipped),
            f"See `longwatch todo list {goal.id}`, then start with `longwatch goal resume {goal.id}`.",
        ]
    )
