"""The event log: a page of it, a stream that can be resumed, or a wait for a turn's end."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from typing import Annotated, TypeAlias

import msgspec
from litestar import Router
from litestar.params import FromQuery, HeaderParameter, QueryParameter
from litestar.response import Stream
from msgspec import Struct

from longwatch.core.base import events, lookup, tokens
from longwatch.core.base.lookup import PAGE
from longwatch.core.base.model import Turn
from longwatch.core.views import visibility
from longwatch.errors import Unavailable
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Event, Transaction, last_event
from longwatch.web.api.routes import Id, Limit, get, handlers_in
from longwatch.web.caller import Caller, Calling
from longwatch.web.pacing import Waves

_HEARTBEAT_SECONDS = 15
_BACKLOG = 200
_CHUNK = 2**16
_waves = Waves(rest=0.001)
Cursor: TypeAlias = Annotated[int | None, QueryParameter(ge=0, le=2**53, description="An event's id.")]
Subject: TypeAlias = Annotated[str | None, QueryParameter(description="A goal, todo, conversation or turn.")]


class Events(Struct, frozen=True):
    """`last` is the newest id in the whole log."""

    items: list[Event]
    last: int


@get("/events")
async def list_events(
    caller: Calling,
    subject: Subject = None,
    after: Cursor = None,
    before: Cursor = None,
    text: FromQuery[bool] = True,
    limit: Limit = PAGE,
) -> Events:
    """Oldest first: the first events after `after`, or else the last ones. `text` includes agents' words."""

    def read(tx: Transaction) -> Events:
        visibility.require_events(tx, caller.actor, subject)
        found = events.list_events(tx, subject, after=after, before=before, text=text, limit=limit)
        return Events(found, last_event(tx))

    return await caller.read(read)


@get("/events/stream", media_type="text/event-stream")
async def stream_events(
    caller: Calling,
    subject: Subject = None,
    after: Cursor = None,
    text: FromQuery[bool] = True,
    resumed: Annotated[int | None, HeaderParameter(name="Last-Event-ID", ge=0, le=2**53)] = None,
) -> Stream:
    """Server-sent events, each once and in order: after `Last-Event-ID`, or `after`, or else from now."""
    id = (await caller.read(visibility.find, caller.actor, subject)).id if subject else None
    last = await caller.read(last_event)
    # An id from the future, as after a restore, would otherwise hide every event until the log caught up.
    start = min(next(cursor for cursor in (resumed, after, last) if cursor is not None), last)
    frames = _frames(caller, id, start, text)
    return Stream(frames, media_type="text/event-stream", headers={"x-accel-buffering": "no"})


@get("/turns/{id:str}")
async def show_turn(
    caller: Calling, id: Id, wait: Annotated[float, QueryParameter(ge=0, le=3600)] = 0
) -> Turn:
    """With `wait`, answers when the turn has ended or after that many seconds."""
    feed = caller.context.feed
    after = feed.last
    turn = await caller.read(visibility.show_turn, caller.actor, id)
    if turn.ended or not wait:
        return turn
    await feed.wait_for(
        after, lambda event: event.kind == EventKind.TURN_ENDED and event.turn == turn.id, wait
    )
    return await caller.read(lookup.get, Turn, turn.id)


async def _frames(caller: Caller, subject: str | None, after: int, text: bool) -> AsyncIterator[bytes]:
    """Yield the stream's frames. Nothing is queued: a reader that stalls catches up from the log."""

    def wanted(event: Event) -> bool:
        return (
            visibility.sees(caller.actor, event)
            and (text or event.kind != EventKind.TURN_TEXT)
            and (subject is None or events.concerns(event, subject))
        )

    yield b"retry: 1000\nid: %d\n\n" % after
    due = asyncio.get_running_loop().time() + _HEARTBEAT_SECONDS
    while True:
        try:
            async with asyncio.timeout_at(due):
                batch, after = await _next_batch(caller, subject, after)
            revoked = any(event.kind == EventKind.TOKEN_REVOKED for event in batch)
            if revoked and not await caller.read(tokens.standing, caller.token.id):
                return  # the guard is about to end it; this keeps back what followed the revocation
        except TimeoutError:
            yield b": alive\nid: %d\n\n" % after
            due = asyncio.get_running_loop().time() + _HEARTBEAT_SECONDS
        except Unavailable:
            return
        else:
            for chunk in _chunks(filter(wanted, batch)):
                yield chunk
            await _waves.join()  # many streams wake less often, and take more each time


async def _next_batch(caller: Caller, subject: str | None, after: int) -> tuple[list[Event], int]:
    feed = caller.context.feed
    if subject and (last := feed.last) - after > _BACKLOG:  # its index spares a walk through the whole log
        batch = await caller.read(events.list_events, subject, after=after, before=last + 1, limit=_BACKLOG)
        return batch, batch[-1].id if len(batch) == _BACKLOG else last
    async with aclosing(feed.follow(after)) as batches:
        batch = await anext(batches)
    return batch, batch[-1].id


def _chunks(batch: Iterator[Event]) -> Iterator[bytes]:
    chunk = bytearray()
    for event in batch:
        chunk += b"id: %d\ndata: %b\n\n" % (event.id, msgspec.json.encode(event))
        if len(chunk) >= _CHUNK:
            yield bytes(chunk)
            chunk.clear()
    if chunk:
        yield bytes(chunk)


router = Router("/", tags=["events"], route_handlers=handlers_in(globals()))
