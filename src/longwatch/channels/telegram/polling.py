"""Takes the bot's updates by long polling, and confirms each only once the inbox has it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import groupby
from typing import Any, NoReturn

import msgspec
from msgspec import Struct

from longwatch.channels.shared.protocol import Button, Card, ChannelError, Inbox, Press, Toast
from longwatch.channels.telegram.api import Api, Cause, TelegramError
from longwatch.channels.telegram.updates import Callback, Chat, Message, Update, User, as_incoming
from longwatch.channels.wire.listening import Reconnector
from longwatch.errors import Unavailable
from longwatch.tasks import OwnedTasks, log, log_failure, retrying
from longwatch.text import one_line


class Timings(Struct, frozen=True):
    """In seconds."""

    poll: int = 25
    album: float = 0.6  # for an album's next file
    glance: float = 0.05  # between polls meanwhile, which Telegram answers at once
    retry: float = 1
    slowest: float = 30
    calm: float = 20  # without a conflict, before a rival counts as gone


Json = dict[str, Any]
TIMINGS = Timings()
_KINDS = list(Update.__struct_fields__)


class Poller:
    def __init__(self, api: Api, inbox: Inbox, edit: Callable[[str, Card], Awaitable[None]]) -> None:
        self._api, self._inbox, self._edit = api, inbox, edit
        self._reconnector = Reconnector(TIMINGS.retry, TIMINGS.slowest)
        self._taken: dict[int, Json] = {}  # updates that the inbox has, but that Telegram may give again
        self._albums: dict[tuple[str, int], float] = {}  # by id and size: until when each may still grow
        self._met: dict[int, str] = {}
        self._calm_at = 0.0
        self._answers = OwnedTasks()

    async def run(self) -> NoReturn:
        try:
            await self._reconnector.run(self._poll, self._inbox.down)
        finally:
            await self._answers.cancel()

    async def _poll(self) -> NoReturn:
        # An offset only ever confirms the answer just before it. Ids start again at random after a silent
        # week, and an offset that was kept would then confirm updates that nobody has seen.
        offset: int | None = None
        bot, up, now = await self._api.call("getMe", User), False, time.monotonic
        while True:
            began, asked = now(), {"offset": offset, "timeout": TIMINGS.poll if up else 0}
            try:
                batch = await self._api.call("getUpdates", list[Json], allowed_updates=_KINDS, **asked)
            except TelegramError as error:
                if error.cause is not Cause.RIVAL:
                    raise
                offset, self._calm_at = None, now() + TIMINGS.calm
                self._inbox.contested(True)
                # The rival gets all that comes until the next poll, so that waits only if this one was brief.
                await asyncio.sleep(began + TIMINGS.glance - now())
                continue
            if not up:
                self._reconnector.succeeded()
                self._inbox.up()
            if (self._calm_at or not up) and now() >= self._calm_at:
                self._calm_at = 0
                self._inbox.contested(False)
            up, offset = True, await self._take({each.get("update_id", 0): each for each in batch}, bot)
            if self._albums:
                # Asked with the same offset within half a second, Telegram would give the album's first file
                # and nothing behind it, such as a stop. No offset means the same place.
                offset = None if offset == asked["offset"] else offset
                await asyncio.sleep(TIMINGS.glance)

    async def _take(self, batch: dict[int, Json], bot: User) -> int | None:
        """Hand over what is new and whole, and give the offset that confirms no more than that."""
        self._taken = {id: raw for id, raw in self._taken.items() if batch.get(id) == raw}
        new = {id: _decode(raw) for id, raw in batch.items() if id not in self._taken}
        messages = {id: update.message for id, update in new.items() if update.message}
        latest = {message.chat.id: message for message in messages.values()}
        waiting, self._albums, now = self._albums, {}, time.monotonic()
        whole: list[tuple[Update, list[Message]]] = []
        taken = dict(self._taken)
        for id, update in new.items():
            together = [id]
            if update.message and (album := update.message.media_group_id):
                together = [other for other, each in messages.items() if each.media_group_id == album]
                until = waiting.get((album, len(together)), now + TIMINGS.album)
                if latest[update.message.chat.id].media_group_id == album and now < until:
                    self._albums[album, len(together)] = until
                    continue
            if id not in taken:
                whole.append((update, [messages[each] for each in together if each in messages]))
                taken |= {each: batch[each] for each in together}
        # Messages begin together, so that a stop waits behind no burst. What changes a chat comes between.
        for _, run in groupby(whole, lambda each: _is_said(each[0]) or object()):
            await asyncio.gather(*(self._hand_over(update, said, bot) for update, said in run))
        self._taken = taken
        return min(batch.keys() - self._taken.keys(), default=max(batch) + 1) if batch else None

    async def _hand_over(self, update: Update, messages: list[Message], bot: User) -> None:
        async def attempt() -> None:
            if messages:
                await self._receive(messages, bot)
            elif update.callback_query:
                await self._press(update.callback_query)
            elif change := update.my_chat_member:
                await self._meet(change.chat, change.new_chat_member.status not in ("left", "kicked"))

        try:
            await retrying("Telegram", attempt, lambda error: isinstance(error, Unavailable), TIMINGS.retry)
        except Exception as error:  # it would fail again, and hold up every update behind it for a day
            log_failure("an update from Telegram", error)

    async def _receive(self, messages: list[Message], bot: User) -> None:
        first, chat = messages[0], messages[0].chat
        if first.migrate_to_chat_id or first.migrate_from_chat_id:
            old, new = first.migrate_from_chat_id or chat.id, first.migrate_to_chat_id or chat.id
            await self._inbox.move(str(old), str(new))
        elif (incoming := as_incoming(messages, bot)).from_person:
            await self._inbox.receive(incoming)
            if self._met.get(chat.id) != chat.title:
                await self._meet(chat, True)

    async def _meet(self, chat: Chat, member: bool) -> None:
        if chat.type in ("group", "supergroup"):
            await self._inbox.meet(str(chat.id), chat.title if member else None)
            self._met[chat.id] = chat.title

    async def _press(self, callback: Callback) -> None:
        if card := callback.message:
            value = Button.value_of(callback.data)
            toast = await self._inbox.press(Press(str(callback.sender.id), card.id, str(card.chat.id), value))
            # Beside the polling, so that a call which hangs holds up no stop.
            self._answers.start(self._show(toast, callback.id))
            if toast.card:
                self._answers.start(self._settle(card.id, toast.card))

    async def _show(self, toast: Toast, callback: str) -> None:
        words = one_line(toast.text, 200).encode("utf-16-le")[:400].decode("utf-16-le", errors="ignore")
        answer = {"callback_query_id": callback, "text": words, "show_alert": toast.refused}
        with suppress(ChannelError):
            await self._api.call("answerCallbackQuery", bool, **answer)

    async def _settle(self, message: str, card: Card) -> None:
        for _ in range(5):  # after that its buttons stay, and another press is told that it is too late
            try:
                await self._edit(message, card)
                return
            except ChannelError as error:
                await asyncio.sleep(max(error.wait, TIMINGS.retry))


def _is_said(update: Update) -> bool:
    return bool((said := update.message) and not (said.migrate_to_chat_id or said.migrate_from_chat_id))


def _decode(raw: Json) -> Update:
    try:
        return msgspec.convert(raw, Update)
    except (msgspec.ValidationError, UnicodeError) as error:
        log.warning("an update from Telegram could not be understood: %s", error)
        return Update()
