"""Finds the messages that were written while nobody was connected. Lark does not promise to push them."""

from msgspec.structs import replace

from longwatch.core import grants, requests
from longwatch.core.grants import Binding
from longwatch.lark.api.client import Client
from longwatch.lark.api.messages import Message
from longwatch.store.database import Store

_OVERLAP = 600  # seconds; a socket can be dead for a whole ping interval before anyone knows
_THREAD_AGE = 7 * 86400
_MOST_THREADS = 30  # each costs a call


async def missed(client: Client, store: Store, binding: Binding) -> list[Message]:
    """Those of one binding that are not requests yet, oldest first."""
    chat = binding.dm or binding.chat
    if chat.startswith("ou_"):  # Lark lists a chat only by its own id, which the DM's first message tells
        return []
    app = await store.aread(grants.get_app, binding.app)
    since = max(binding.created, app.heard - _OVERLAP)
    threads = await store.aread(requests.opened_threads, binding.id, since - _THREAD_AGE, _MOST_THREADS)
    found: dict[str, Message] = {}
    for container in (chat, *threads):
        found |= {each.id: each for each in await client.history(container, since_ms=int(since * 1000))}
    written = [each for each in found.values() if each.from_person and not each.recalled]
    new = await store.aread(
        lambda tx: [each for each in written if not requests.find(tx, requests.request_id(app.id, each.id))]
    )
    direct = bool(
        binding.dm or (new and not any(each.thread for each in new) and (await client.chat(chat)).direct)
    )
    return sorted((replace(each, direct=direct) for each in new), key=lambda each: each.created_ms)
