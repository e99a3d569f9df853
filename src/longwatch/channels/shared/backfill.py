"""Fetches the messages that were written while nobody could store them, which may never be pushed."""

import asyncio
from collections.abc import Awaitable, Callable, Container
from functools import partial

from msgspec.structs import replace

from longwatch.channels.shared.protocol import Channel, ChannelError, Incoming, Outcome, Source
from longwatch.core.base import last_restore
from longwatch.core.channels import kinds, requests
from longwatch.core.channels.grants import Binding
from longwatch.core.channels.requests import Request
from longwatch.store.database import Store
from longwatch.store.transaction import Transaction

_OVERLAP = 600  # seconds; a socket can be dead for a whole ping interval before anyone knows
_THREAD_AGE = 7 * 86400
_MOST_THREADS = 30  # that are read at once, after every reconnection; each costs a call
_THREAD_PAUSE = 1.0  # seconds before each of the others
_LONGEST_PAUSE = 3600


async def take_missed(
    channel: Channel,
    store: Store,
    binding: Binding,
    heard: float,
    receive: Callable[[Incoming], Awaitable[None]],
) -> list[str]:
    """`receive`, in order, what came after the App was last `heard` and is not a request yet.

    Of the threads it reads only those used last, and gives them.
    """
    chat, since = binding.dm or binding.chat, await store.aread(_since, binding, heard)

    take = partial(_take, channel, store, binding, receive)
    known = await store.aread(requests.opened_threads, binding.id, since - _THREAD_AGE, _MOST_THREADS)
    listed = await channel.history(chat, None, since)
    new = await take(
        listed + [each for thread in known for each in await channel.history(chat, thread, since)]
    )
    # Replies are ignored until their root is stored, and a chat's history may leave them out.
    sources = [each.source for each in listed]
    shown = {each.thread for each in sources if each.root}
    roots = [each for each in sources if each.thread and not each.root and each.thread not in known]
    unsure = [root for root in roots if root in new or root.thread not in shown]
    admitted = await store.aread(_requests_of, binding, unsure)
    for root in unsure:
        if root.thread and root.id in admitted:
            replies = [each for each in await channel.history(chat, root.thread, since) if each.source.root]
            await take(replies)
            if replies and root.thread not in shown:
                await store.awrite(requests.record_thread, admitted[root.id].place, root.thread)
    return known


async def take_other_threads(
    channel: Channel,
    store: Store,
    binding: Binding,
    heard: float,
    receive: Callable[[Incoming], Awaitable[None]],
    read: Container[str],
) -> None:
    """The same for every thread that was not `read`, slowly, to leave calls for answers."""
    chat, since = binding.dm or binding.chat, await store.aread(_since, binding, heard)
    for thread in await store.aread(requests.opened_threads, binding.id, 0, 2**31 - 1):
        pause = _THREAD_PAUSE
        while thread not in read:
            await asyncio.sleep(pause)
            try:
                await _take(channel, store, binding, receive, await channel.history(chat, thread, since))
                break
            except ChannelError as error:
                if error.outcome is Outcome.FINAL:  # as for a thread that was deleted
                    break
                pause = min(2 * pause, _LONGEST_PAUSE)


def _since(tx: Transaction, binding: Binding, heard: float) -> float:
    """A restored store has forgotten requests that were answered, and they must not run again."""
    return max(binding.created, heard - _OVERLAP, last_restore.last_restore(tx))


async def _take(
    channel: Channel,
    store: Store,
    binding: Binding,
    receive: Callable[[Incoming], Awaitable[None]],
    messages: list[Incoming],
) -> list[Source]:
    chat = binding.dm or binding.chat
    written = {each.source: each for each in messages if each.from_person}
    stored = await store.aread(_requests_of, binding, list(written))
    new = sorted((each for each in written if each.id not in stored), key=lambda each: each.written)
    direct = bool(
        binding.dm
        or kinds.of_app(binding.app).person.fits(chat)
        or (new and not any(each.thread for each in new) and await channel.is_direct(chat))
    )
    for source in new:
        await receive(replace(written[source], source=replace(source, direct=direct)))
    return new


def _requests_of(tx: Transaction, binding: Binding, sources: list[Source]) -> dict[str, Request]:
    found = (requests.find(tx, requests.request_id(binding.app, source.id)) for source in sources)
    return {request.source.id: request for request in found if request}
