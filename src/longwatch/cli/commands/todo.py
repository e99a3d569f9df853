"""`longwatch todo`. Scripts call these in loops, so each imports only the part of the core that it uses."""

from typing import BinaryIO

import click

from longwatch.cli.options import duration, paged, repeatable, typed
from longwatch.cli.output import Group, answer, answer_page, set_off
from longwatch.cli.session import Session
from longwatch.core.base.actors import OWNER
from longwatch.core.base.model import DEFAULT_PRIORITY, Todo, TodoState
from longwatch.text import one_line

_lease = click.option("--lease", "token", required=True, metavar="TOKEN", help="From `todo claim`.")
_checks = click.option("--check", "checks", multiple=True, metavar="CMD", help="A command that must pass.")
_once = click.option("--check-once", multiple=True, metavar="CMD", help="One that is not rerun at the end.")
_details = click.option("--details", metavar="TEXT", help="All that its worker needs to know; - reads stdin.")
_after = click.option("--after", multiple=True, metavar="TODO", help="A todo that must be done first.")


@click.group("todo", cls=Group)
def command() -> None:
    """Add and list a goal's steps, or work them yourself.

    \b
    An outside agent or script works a goal like this:
      longwatch todo claim g1 --json        gives a todo and a lease
      longwatch todo done t1 --lease TOKEN  longwatch runs the checks
    """


def _answer(session: Session, todo: Todo) -> None:
    answer(session, todo, f"{todo.id} is {todo.state}: {one_line(todo.title)}")


def _titled(todo: Todo) -> str:
    first, *later = todo.title.splitlines()
    return "\n".join([f"{todo.id}: {first}", *set_off(later)])


@command.command()
@click.argument("goal")
@click.argument("title")
@_details
@_checks
@_once
@_after
@click.option("--priority", default=DEFAULT_PRIORITY, metavar="N", help="Lowest goes first [100].")
@repeatable
def add(
    session: Session,
    goal: str,
    title: str,
    details: str | None,
    checks: tuple[str, ...],
    check_once: tuple[str, ...],
    after: tuple[str, ...],
    priority: int,
) -> None:
    """Add a todo. A TITLE of - is read from standard input."""
    from longwatch.core.goals import todos

    title, details = typed(title), typed(details or "")
    added = session.write(
        todos.add_todo, OWNER, goal, title, checks, after, priority, details=details, check_once=check_once
    )
    _answer(session, added)


@command.command("import")
@click.argument("goal")
@click.argument("file", type=click.File("rb"))
@click.option("--tag", metavar="NAME", help="Which list of a Task Master file, if it has several.")
@repeatable
def import_(session: Session, goal: str, file: BinaryIO, tag: str | None) -> None:
    """Add every todo in a file, or none.

    \b
    A Markdown checklist, such as spec-kit's tasks.md or Ralph's fix_plan.md:
      - [ ] parse the header
    Task Master's tasks.json, Ralph's prd.json, or JSON Lines, where `after` holds ids or titles:
      {"id": "a", "title": "…", "check": "pytest -q", "after": [], "priority": 1}
    """
    from longwatch.core.imports.batches import import_todos
    from longwatch.core.imports.todo_files import FILE_LIMIT, read_todos

    found = read_todos(file.read(FILE_LIMIT + 1), tag)
    added = session.write(import_todos, OWNER, goal, found.drafts, remarks=found.remarks)
    counts = {"open": added.open, "done": added.done, "dropped": added.dropped}
    each = "".join(f", {count:,} {state}" for state, count in counts.items() if count).replace(",", ":", 1)
    lines = [f"Added to {added.goal}: {added.first} to {added.last} ({added.total:,} in all{each})"]
    if added.first_dropped:
        lines.append(f"To work on a dropped one, reopen it: longwatch todo reopen {added.first_dropped}")
    answer(session, added, "\n".join([*lines, *added.remarks]))


@command.command("list")
@click.argument("goal")
@click.option("--state", type=click.Choice(TodoState, case_sensitive=False), help="Only these.")
@paged
def list_(session: Session, goal: str, state: TodoState | None, limit: int | None) -> None:
    """List a goal's todos."""
    from longwatch.core.goals import todos

    answer_page(
        session,
        session.store.read(todos.list_todos, goal, state, limit),
        ("ID", "STATE", "WAITS FOR", "PRIORITY", "TITLE"),
        lambda todo: (todo.id, todo.state, todo.waits, todo.priority, todo.title),
        f"No todo is {state}." if state else "No todos. Add one with `longwatch todo add GOAL TITLE`.",
    )


@command.command()
@click.argument("todo")
def show(session: Session, todo: str) -> None:
    """Show a todo, what it waits for, and the brief that a worker gets."""
    from longwatch.core.goals.assignments import show_todo

    found = session.store.read(show_todo, todo)
    state = f"{found.id} {found.waits_for or 'is ' + found.state}"
    answer(session, found, "\n\n".join(filter(None, [state, found.summary, found.brief])))


@command.command()
@click.argument("todo")
@click.option("--title", help="New text.")
@_details
@_checks
@_once
@_after
@click.option("--no-checks", is_flag=True, help="Remove its checks.")
@click.option("--no-after", is_flag=True, help="Wait for no other todo.")
@click.option("--priority", type=int, metavar="N", help="Lowest goes first.")
def edit(
    session: Session,
    todo: str,
    title: str | None,
    details: str | None,
    checks: tuple[str, ...],
    check_once: tuple[str, ...],
    after: tuple[str, ...],
    no_checks: bool,
    no_after: bool,
    priority: int | None,
) -> None:
    """Change a todo. --check and --after replace what it had."""
    from longwatch.core.goals import todos

    title, details = title and typed(title), details and typed(details)
    new_checks, new_after = checks if checks or no_checks else None, after if after or no_after else None
    edited = session.write(
        todos.edit_todo,
        OWNER,
        todo,
        title,
        new_checks,
        new_after,
        priority,
        details=details,
        check_once=check_once or None,
    )
    _answer(session, edited)


@command.command()
@click.argument("todo")
def drop(session: Session, todo: str) -> None:
    """Give a todo up. Those after it keep waiting until you decide about them."""
    from longwatch.core.goals import todos

    _answer(session, session.write(todos.drop_todo, OWNER, todo))


@command.command()
@click.argument("todo")
def reopen(session: Session, todo: str) -> None:
    """Open a finished todo again, or take back a claimed one."""
    from longwatch.core.goals import todos

    _answer(session, session.write(todos.reopen_todo, OWNER, todo))


@command.command()
@click.argument("todo")
def wake(session: Session, todo: str) -> None:
    """End a todo's wait for a time or a command now."""
    from longwatch.core.goals import monitors

    _answer(session, session.write(monitors.wake_todo, OWNER, todo))


@command.command("next")
@click.argument("goal")
def next_(session: Session, goal: str) -> None:
    """Show the todo that is next, or why none is. Changes nothing."""
    from longwatch.core.goals import decision

    decided = session.store.read(decision.next_todo, goal)
    todo = decided.todo
    answer(session, decided, _titled(todo) if todo else f"{decided.reason}: {decided.detail}")


@command.command()
@click.argument("goal")
@click.option("--as", "name", metavar="NAME", help="Who is working on it.")
@duration("--lease", "seconds", default="30m", help="How long it is yours; up to 24h [30m].")
@repeatable
def claim(session: Session, goal: str, name: str | None, seconds: float) -> None:
    """Take the next ready todo."""
    from longwatch.core.goals import leases
    from longwatch.operations.outside_work import claim_watched

    got = claim_watched(session.home, session.store, session.change(leases.claim, OWNER, goal, seconds, name))
    if got.todo:
        finish = f"longwatch todo done {got.todo.id} --lease {got.lease}"
        text = f"{_titled(got.todo)}\nFinish with: {finish}"
    else:
        text = f"{got.reason}: {got.detail}"
    answer(session, got, text)


@command.command()
@click.argument("todo")
@_lease
@click.option("--summary", metavar="TEXT", help="What changed, and why.")
def done(session: Session, todo: str, token: str, summary: str | None) -> None:
    """Run a claimed todo's checks, and finish it if they pass."""
    from longwatch.core.goals.finishing import Unchecked, finish_todo

    try:  # with no check to run, the modules that run checks need not load
        finished = session.write(finish_todo, OWNER, todo, token, summary)
    except Unchecked:
        import asyncio

        from longwatch.operations import finish

        finished = asyncio.run(finish.finish_todo(session.home, session.store, OWNER, todo, token, summary))
    _answer(session, finished)


@command.command()
@click.argument("todo")
@_lease
@duration("--for", "seconds", help="How long from now [as long as it was claimed].")
def renew(session: Session, todo: str, token: str, seconds: float | None) -> None:
    """Keep a claimed todo for longer."""
    from longwatch.core.goals import leases

    renewed = session.write(leases.renew, OWNER, todo, token, seconds)
    answer(session, renewed, renewed.detail)


@command.command()
@click.argument("todo")
@_lease
def release(session: Session, todo: str, token: str) -> None:
    """Give a claimed todo back."""
    from longwatch.core.goals import leases

    _answer(session, session.write(leases.release, OWNER, todo, token))


@command.command()
@click.argument("subject", metavar="TODO|GOAL")
@click.argument("text")
@repeatable
def note(session: Session, subject: str, text: str) -> None:
    """Leave a note that later turns read. A TEXT of - is read from standard input."""
    from longwatch.core.goals.notes import add_note

    added = session.write(add_note, OWNER, subject, typed(text))
    answer(session, added, f"Noted as {added.id}")
