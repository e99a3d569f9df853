"""Reading a request's original from Lark. Nothing here is remembered from one call to the next."""

import asyncio

from longwatch.channels.lark.api.client import Bot, Client
from longwatch.channels.lark.api.errors import Cause, LarkError
from longwatch.channels.lark.api.messages import Message
from longwatch.channels.lark.content import mentions_bot
from longwatch.core.channels.requests import Granted, Source, recalled
from longwatch.errors import Code, Conflict, Forbidden
from longwatch.texts import Phrase


async def verify(client: Client, granted: Granted) -> tuple[Message, list[Message]]:
    """The original, and the messages forwarded in it. The root is read only once the original names it.

    Raises `Forbidden` for a recall, `Conflict` for a mismatch, and `LarkError` if Lark would not say.
    """
    source = granted.request.source
    original, forwarded = await _get(client, source.id)
    _check_original(source, original)
    if source.topic:
        root = original if source.topic == source.id else (await _get(client, source.topic))[0]
        _check_root(granted, root)
    return original, forwarded


async def verify_receipt(client: Client, granted: Granted, proved: bool) -> None:
    """Observe the App, its bot and the messages side by side. `proved` by a stored stop, one read does."""
    messages = _verify_together(client, granted) if proved else verify(client, granted)
    # Each is awaited even if another has failed, so that a recall is never taken for an outage.
    read, accepted, bot = await asyncio.gather(
        messages, client.check_credentials(), client.bot(), return_exceptions=True
    )
    failures = [result for result in (accepted, read, bot) if isinstance(result, BaseException)]
    if failures:
        raise min(failures, key=lambda failure: isinstance(failure, LarkError))
    assert isinstance(bot, Bot)
    if not bot.active:
        raise LarkError(Cause.APP)
    if bot.open_id != granted.request.bot:
        raise _mismatch(Phrase("the App has another bot now"))


async def _verify_together(client: Client, granted: Granted) -> None:
    source = granted.request.source
    if source.topic in (None, source.id):
        await verify(client, granted)
        return
    original, root = await client.mget(source.id, source.root or "")
    _check_original(source, original)
    _check_root(granted, root)


async def _get(client: Client, id: str) -> tuple[Message, list[Message]]:
    try:
        return await client.get_with_forwarded(id)
    except LarkError as error:
        if error.cause is Cause.GONE:
            raise recalled() from None
        raise


def _check_original(source: Source, original: Message) -> None:
    if original.recalled:
        raise recalled()
    opened_later = source.thread is None and source.root is None
    differences = {
        "sender": original.sender != source.sender or not original.from_person,
        "chat": original.chat != source.chat,
        "type": original.type != source.type,
        "root": original.root != source.root,
        "parent": original.parent != source.parent,
        "thread": original.thread != source.thread and not opened_later,
    }
    for field, differs in differences.items():
        if differs:
            raise _mismatch(Phrase("the original has another {}", field))


def _check_root(granted: Granted, root: Message) -> None:
    request = granted.request
    if root.recalled:
        raise recalled()
    faults = {
        Phrase("is in another chat"): root.chat != request.source.chat,
        Phrase("is not from a person"): not root.from_person,
        Phrase("is itself a reply"): root.parent is not None,
        Phrase("does not mention the bot"): not mentions_bot(root, (request.bot, request.app)),
    }
    for fault, present in faults.items():
        if present and request.command and not granted.place.admitted:
            raise Forbidden(Code.NOT_OURS, "the command was in someone else's Topic; leave it be")
        if present:
            raise _mismatch(Phrase("the Topic's root {}", fault))


def _mismatch(how: str) -> Conflict:
    message = "the request could not be verified ({}); ask again in a new message"
    return Conflict(Code.UNVERIFIED, message, how)
