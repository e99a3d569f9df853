"""`longwatch db`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from longwatch.cli.options import duration, typed
from longwatch.cli.output import Group, answer, fields
from longwatch.cli.session import Session
from longwatch.core.base.actors import OWNER
from longwatch.text import format_size


def _file(text: str) -> Path:
    if "://" in text:
        raise click.BadParameter("that is a URL, and this takes a file")
    return Path(text).expanduser().absolute()


@click.group("db", cls=Group)
def command() -> None:
    """Back up, restore, move or prune the store."""


@command.command()
@click.argument("file", type=_file, required=False)
def backup(session: Session, file: Path | None) -> None:
    """Write a consistent copy of the store to a new FILE.

    With no FILE it goes into longwatch's home, where no agent can read it. The service may go on running.
    """
    from longwatch.store.backup import back_up
    from longwatch.store.backup_writer import automatic_name

    with _progress_bar(session) as progress:
        made = back_up(session.store, file or automatic_name(session.home, "asked"), progress)
    answer(session, made, f"Backed up {made.rows:,} rows to {made.file} ({format_size(made.bytes)}).")


@command.command()
@click.argument("file", type=_file)
def verify(session: Session, file: Path) -> None:
    """Check that a backup is whole."""
    from longwatch.store import backup

    with _progress_bar(session) as progress:
        found = backup.verify(file, progress)
    answer(session, found, f"{found.file} is whole: {found.rows:,} rows in format {found.format}.")


@command.command()
@click.argument("file", type=_file)
def restore(session: Session, file: Path) -> None:
    """Fill an empty store from a backup."""
    from longwatch.operations.upkeep import move_store

    with _progress_bar(session) as progress:
        found, machines = move_store.restore(session.home, session.store, file, progress)
    lines = [f"Restored {found.rows:,} rows into {session.store.backend.name}."] + [
        f"Some work is tied to the machine {name}, and waits for a runner there. "
        f"If that machine is gone, take its work over here: longwatch db adopt {name}"
        for name in machines
    ]
    answer(session, fields(found, other_machines=machines), "\n".join(lines))


@command.command()
@click.argument("url")
def move(session: Session, url: str) -> None:
    """Carry the store to another database, and use that from now on.

    URL is postgresql://USER:PASSWORD@HOST/DATABASE, or sqlite:///ABSOLUTE/PATH for a new file. A URL of - is
    read from standard input. If a move is cut short, run it again.
    """
    from longwatch.operations.upkeep import move_store

    url = typed(url).strip()
    with _progress_bar(session) as progress:
        moved, notes = move_store.move(session.home, session.store, url, progress), move_store.notes_on(url)
    lines = [f"The store is now {moved.target}, with {moved.rows:,} rows. Start `longwatch serve` again."]
    lines += [f"A backup from just before is {moved.backup}."] if moved.backup else []
    answer(session, fields(moved, notes=notes), "\n".join(lines + notes))


@command.command()
@click.argument("url")
def join(session: Session, url: str) -> None:
    """Use a store that another machine has moved to URL. A URL of - is read from standard input."""
    from longwatch.operations.upkeep import move_store

    url = typed(url).strip()
    name, notes = move_store.join(session.home, url), move_store.notes_on(url)
    text = "\n".join([f"This machine, {session.home.machine}, now uses {name}.", *notes])
    answer(session, {"store": name, "machine": session.home.machine, "notes": notes}, text)


@command.command()
@click.argument("machine")
def adopt(session: Session, machine: str) -> None:
    """Take over the work of a MACHINE that is gone for good."""
    from longwatch.operations.upkeep.relocate import adopt_machine

    taken = adopt_machine(session.home, session.store, OWNER, machine.strip())
    counts = (
        f"{kind}: {len(getattr(taken, kind))}"
        for kind in ("workspaces", "goals", "conversations", "schedules")
    )
    lines = [f"Took over from {taken.machine} ({', '.join(counts)})."] + [
        f"There is no folder {dir} here, so its work stays. Add it, and run this again."
        for dir in taken.missing
    ]
    answer(session, taken, "\n".join(lines))


@command.command()
@duration("--older-than", "age", default="30d", help="Keep whatever is newer than this [30d].")
@click.option("--dry-run", is_flag=True, help="Only count what could go.")
@click.option(
    "--drop-only-copies", is_flag=True, help="Also drop the last copy of a file that a goal deleted."
)
def prune(session: Session, age: float, dry_run: bool, drop_only_copies: bool) -> None:
    """Drop the transcripts, snapshots and folders of old work.

    Goals, answers, evidence and replies that are owed all stay. Files are pruned on this machine only.
    """
    from longwatch.operations.upkeep import prune

    with _progress_bar(session) as progress:
        gone = prune.prune(session.home, session.store, OWNER, age, dry_run, progress, drop_only_copies)
    text = (
        f"{'Would drop' if dry_run else 'Dropped'} {gone.events:,} transcript events, "
        f"{gone.replays:,} request ids, {gone.folders:,} scratch folders, {gone.checkouts:,} checkouts and "
        f"{'old' if dry_run else format_size(gone.snapshot_bytes) + ' of'} snapshots."
    )
    if gone.temporary_bytes:
        text += f" Room is short, so also {format_size(gone.temporary_bytes)} of newer temporary files."
    if gone.spared:
        text += (
            f"\nKept the snapshots of {', '.join(gone.spared)}, which have the only copy of files of yours. "
            "`longwatch goal report` names those, and --drop-only-copies lets them go."
        )
    answer(session, gone, "\n".join([text, *(f"Kept {path}: it holds work." for path in gone.kept)]))


@contextmanager
def _progress_bar(session: Session) -> Iterator[Callable[[str, int, int], None] | None]:
    if session.json or not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bars:
        bar = bars.add_task("Connecting", total=None)
        yield lambda step, done, total: bars.update(bar, description=step, completed=done, total=total)
