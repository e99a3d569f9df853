"""Finds the messages that were written while nobody could store them. Lark does not promise to push them."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from longwatch.channels.lark.api.client import Client
from longwatch.channels.lark.api.messages import Message
from longwatch.core.base import last_restore
from longwatch.core.channels import requests
from longwatch.core.channels.grants import Binding
from longwatch.core.channels.requests import Request
from longwatch.store.database import Store
from longwatch.store.transaction import Transaction

_OVERLAP = 600  # seconds; a socket can be dead for a whole ping interval before anyone knows
_THREAD_AGE = 7 * 86400
_MOST_THREADS = 30  # each costs a call


async def take_missed(
    client: Client,
    store: Store,
    binding: Binding,
    heard: float,
    receive: Callable[[Message], Awaitable[None]],
) -> None:
    """`receive`, in order, what came after the App was last `heard` and is not a request yet."""
    chat = binding.dm or binding.chat
    if chat.startswith("ou_"):  # Lark lists a chat only by its own id, which the DM's first message tells
        return
    # A restored store has forgotten requests that were answered, and they must not run again.
    since = max(binding.created, heard - _OVERLAP, await store.aread(last_restore.last_restore))

    async def read(*containers: str) -> list[Message]:
        found = [await client.history(container, since_ms=int(since * 1000)) for container in containers]
        return [message for messages in found for message in messages]

    async def take(messages: list[Message]) -> list[Message]:
        written = {each.id: each for each in messages if each.from_person and not each.recalled}
        stored = await store.aread(_requests_of, binding, list(written.values()))
        new = [each for each in written.values() if each.id not in stored]
        direct = bool(
            binding.dm or (new and not any(each.thread for each in new) and await client.is_direct(chat))
        )
        for message in sorted(new, key=lambda each: each.created_ms):
            await receive(replace(message, direct=direct))
        return new

    known = await store.aread(requests.opened_threads, binding.id, since - _THREAD_AGE, _MOST_THREADS)
    listed = await read(chat)
    new = await take(listed + await read(*known))
    # Replies are ignored until their root is stored, and an ordinary group's history leaves them out.
    shown = {each.thread for each in listed if each.root}
    roots = [each for each in listed if each.thread and not each.root and each.thread not in known]
    unsure = [root for root in roots if root in new or root.thread not in shown]
    admitted = await store.aread(_requests_of, binding, unsure)
    for root in unsure:
        if root.thread and root.id in admitted:
            await take(replies := [each for each in await read(root.thread) if each.root])
            if replies and root.thread not in shown:
                await store.awrite(requests.record_thread, admitted[root.id].place, root.thread)


def _requests_of(tx: Transaction, binding: Binding, messages: list[Message]) -> dict[str, Request]:
    found = (requests.find(tx, requests.request_id(binding.app, message.id)) for message in messages)
    return {request.source.id: request for request in found if request}
