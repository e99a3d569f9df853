"""`longwatch log`."""

import click

from longwatch.cli.event_lines import log_line
from longwatch.cli.options import between, paged
from longwatch.cli.output import Command, answer, print_json, say
from longwatch.cli.session import Session
from longwatch.core.base import events
from longwatch.core.base.model import Page
from longwatch.store.transaction import Event, last_event


@click.command("log", cls=Command)
@click.argument("id", required=False)
@click.option(
    "--follow", "-f", is_flag=True, help="Keep showing new events. With --json, one document a line."
)
@click.option("--after", type=between(0, 2**62), metavar="N", help="Start after the event with this id.")
@paged
def command(session: Session, id: str | None, follow: bool, after: int | None, limit: int | None) -> None:
    """Show what has happened. An ID keeps it to one goal, todo, conversation or turn."""
    with session.store.transaction(write=False) as tx:
        subject = events.find(tx, id).id if id else None
        past = events.list_events(
            tx, subject, after=after, limit=None if follow and after is not None else limit
        )
        total, last = events.count_events(tx, subject) if session.json else 0, last_event(tx)
    if not follow:
        answer(
            session, Page(past, total), lambda: "\n".join(map(log_line, past)) or "Nothing has happened yet."
        )
        return

    import asyncio

    from longwatch.store.feed import open_feed

    def show(batch: list[Event]) -> None:
        for event in batch:
            if subject is None or events.concerns(event, subject):
                print_json(event) if session.json else say(log_line(event))

    async def keep_showing() -> None:
        async with open_feed(session.store) as feed:
            async for batch in feed.follow(last):
                show(batch)

    show(past)
    asyncio.run(keep_showing())
