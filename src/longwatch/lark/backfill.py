"""Finds the messages that were written while nobody was connected. Lark does not promise to push them."""

from msgspec.structs import replace

from longwatch.core import requests, restores
from longwatch.core.grants import Binding
from longwatch.lark.api.client import Client
from longwatch.lark.api.messages import Message
from longwatch.store.database import Store

_OVERLAP = 600  # seconds; a socket can be dead for a whole ping interval before anyone knows
_THREAD_AGE = 7 * 86400
_MOST_THREADS = 30  # each costs a call


async def missed(client: Client, store: Store, binding: Binding, heard: float) -> list[Message]:
    """Those of one binding that came after the App was last `heard` and are not requests yet, in order."""
    chat = binding.dm or binding.chat
    if chat.startswith("ou_"):  # Lark lists a chat only by its own id, which the DM's first message tells
        return []
    # A restored store has forgotten requests that were answered, and they must not run again.
    since = max(binding.created, heard - _OVERLAP, await store.aread(restores.last_restore))
    threads = await store.aread(requests.opened_threads, binding.id, since - _THREAD_AGE, _MOST_THREADS)
    found: dict[str, Message] = {}
    for container in (chat, *threads):
        found |= {each.id: each for each in await client.history(container, since_ms=int(since * 1000))}
    written = [each for each in found.values() if each.from_person and not each.recalled]
    new = await store.aread(
        lambda tx: [
            each for each in written if not requests.find(tx, requests.request_id(binding.app, each.id))
        ]
    )
    direct = bool(
        binding.dm or (new and not any(each.thread for each in new) and (await client.chat(chat)).direct)
    )
    return sorted((replace(each, direct=direct) for each in new), key=lambda each: each.created_ms)
