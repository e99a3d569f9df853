"""Reading a goal's change, and taking it in or back."""

import click

from longwatch.cli.changes import (
    answer_diff,
    answer_discarded,
    describe_applied,
    squash_option,
    warn_if_moved,
)
from longwatch.cli.commands.goal.group import command, goal_argument
from longwatch.cli.dead_runners import retire_dead_runners
from longwatch.cli.output import answer, fields
from longwatch.cli.session import Session
from longwatch.core.base.actors import OWNER
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal, Todo, Turn
from longwatch.errors import Code, NotFound
from longwatch.store.transaction import Transaction
from longwatch.text import one_line


@command.command()
@goal_argument
@click.option("--todo", metavar="TODO", help="Only what this todo changed.")
@click.option("--turn", metavar="TURN", help="Only what this turn changed.")
def diff(session: Session, goal: str, todo: str | None, turn: str | None) -> None:
    """Show what the goal's turns changed, as a patch."""
    from longwatch.operations import changes

    home, store = session.home, session.store
    if todo is None and turn is None:
        patch = changes.goal_diff(home, store, goal)
        answer_diff(session, patch, lambda: changes.changed_files(home, store, goal))
        warn_if_moved(session, store.read(get, Goal, goal))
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
@goal_argument
@click.option("--todo", metavar="TODO", help="Only what this todo changed.")
def undo(session: Session, goal: str, todo: str | None) -> None:
    """Revert what the goal's turns changed, keeping your own edits. Run it again to redo."""
    from longwatch.operations.undo import undo_goal, undo_todo

    retire_dead_runners(session)
    if todo is None:
        undone = undo_goal(session.home, session.store, OWNER, goal)
    else:
        undone = undo_todo(session.home, session.store, OWNER, session.store.read(_part_of, goal, Todo, todo))
    caveat = "Files that git ignores are not covered, outputs aside."
    lines = [f"{file.status:8} {one_line(file.path, 200)}" for file in undone.reverted]
    if undone.reverted and (move := undone.moves[-1]).todos:
        lines.append(
            f"{'Open' if move.kind == 'undone' else 'Done'} again: {one_line(', '.join(move.todos))}"
        )
    lines += [
        f"kept     {one_line(file.path, 200)} (changed outside a turn, perhaps by you)"
        for file in undone.kept
    ]
    if not undone.reverted:
        lines.insert(0, "No file changed: there was nothing left to put back.")
    text = "\n".join([*lines, f"{caveat} Run this again to take it back." if undone.reverted else caveat])
    answer(session, fields(undone, note=caveat), text)


@command.command()
@goal_argument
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


@command.command()
@goal_argument
def discard(session: Session, goal: str) -> None:
    """Delete the branch of a goal that has ended. Your folder stays as it is."""
    from longwatch.operations.discard import discard_goal

    answer_discarded(session, discard_goal(session.home, session.store, OWNER, goal))
