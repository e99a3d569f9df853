"""`longwatch log`."""

import click

from longwatch.cli.log_lines import Log
from longwatch.cli.options import between, paged
from longwatch.cli.output import Command, answer, print_json, say
from longwatch.cli.session import Session
from longwatch.core.base import events
from longwatch.core.base.model import Conversation, Turn
from longwatch.core.base.values import Page
from longwatch.store.transaction import Event, Transaction, last_event


@click.command("log", cls=Command)
@click.argument("id", required=False)
@click.option(
    "--follow", "-f", is_flag=True, help="Keep showing new events. With --json, one document a line."
)
@click.option("--after", type=between(0, 2**62), metavar="N", help="Start after the event with this id.")
@click.option("--verbose", "-v", is_flag=True, help="Show every event, and each command's output.")
@paged
def command(
    session: Session, id: str | None, follow: bool, after: int | None, verbose: bool, limit: int | None
) -> None:
    """Show what has happened. An ID keeps it to one goal, todo, conversation or turn.

    For a conversation or a turn, it also shows what the agent said and ran.
    """
    limit = None if follow and after is not None else limit
    with session.store.transaction(write=False) as tx:
        found = events.find(tx, id) if id else None
        subject, last = found.id if found else None, last_event(tx)
        log = Log(steps=isinstance(found, Conversation | Turn), verbose=verbose)
        entries = [] if session.json else _entries(tx, log, subject, after, limit)
        past = events.list_events(tx, subject, after=after, limit=limit) if session.json else []
        total = events.count_events(tx, subject) if session.json else 0
    if not follow:
        empty = "Nothing to tell; --verbose shows every event." if last else "Nothing has happened yet."
        answer(session, Page(past, total), "\n".join(entries) or empty)
        return
    _show(past, entries)
    _follow(session, log, subject, last)


def _entries(
    tx: Transaction, log: Log, subject: str | None, after: int | None, limit: int | None
) -> list[str]:
    """The limit counts entries, and many events make none."""
    size = None if limit is None else 2 * limit + 2
    while True:
        read = events.list_events(tx, subject, after=after, kinds=log.kinds, limit=size)
        entries = log.entries(read)
        if limit is not None and len(entries) > limit:
            if after is not None:
                return [*entries[:limit], "… add --all for what came later"]
            return ["… add --all for what came earlier", *entries[len(entries) - limit :]]
        if size is None or len(read) < size:
            return entries
        size *= 4


def _follow(session: Session, log: Log, subject: str | None, last: int) -> None:
    import asyncio

    from longwatch.store.feed import open_feed

    async def keep_showing() -> None:
        async with open_feed(session.store) as feed:
            async for batch in feed.follow(last):
                new = [event for event in batch if subject is None or events.concerns(event, subject)]
                _show(new if session.json else [], [] if session.json else log.entries(new, final=False))

    asyncio.run(keep_showing())


def _show(documents: list[Event], entries: list[str]) -> None:
    for document in documents:
        print_json(document)
    if entries:
        say("\n".join(entries))
