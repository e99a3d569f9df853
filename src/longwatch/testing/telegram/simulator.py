"""What a test does with the simulator: sets the scene, acts as people, scripts faults, and waits."""

import secrets
from collections.abc import Sequence
from typing import Self
from urllib.parse import parse_qs, urlsplit

from longwatch.testing.chats import ChatSimulator, Fault, When
from longwatch.testing.telegram.entities import formatted
from longwatch.testing.telegram.server import Call, Server
from longwatch.testing.telegram.world import (
    Behaviour,
    Bot,
    Chat,
    Json,
    Message,
    Refusal,
    Update,
    World,
    user,
    user_id,
)


class Telegram(ChatSimulator[Call, Message]):
    """A simulated Telegram. Use it as `with Telegram() as telegram`, with `telegram.url` as the base URL."""

    def __init__(self, behaviour: Behaviour | None = None) -> None:
        self.behaviour = behaviour or Behaviour()
        self._world = World(self.behaviour)
        self._server = Server(self._world)
        super().__init__(self._server)
        self.files, self.updates = self._world.files, self._world.updates

    def __enter__(self) -> Self:
        self.url = self._server.start()
        return self

    # The scene

    def add_bot(self, *, privacy: bool = True) -> Bot:
        number = len(self._world.bots) + 1
        id = 8_000_000_000 + number
        self._world.bots.append(Bot(id, f"watch{number}_bot", f"{id}:{secrets.token_urlsafe(26)}", privacy))
        return self._world.bots[-1]

    def dm(self, bot: Bot, person: str) -> Chat:
        with self._lock:
            known = [chat for chat in self._world.chats if chat.id == user_id(person) and bot in chat.bots]
            return known[0] if known else self._add(Chat(user_id(person), "private", person, [bot]))

    def add_group(self, title: str, *bots: Bot, type: str = "supergroup", forum: bool = False) -> Chat:
        base = 1_002_000_000_000 if type == "supergroup" else 4_000_000_000
        return self._add(Chat(-base - next(self._world.numbers), type, title, list(bots), forum))

    def add_topic(self, chat: Chat, person: str, name: str, *, push: bool = True) -> Message:
        """Open a topic in a forum or a DM. Write in it with `say(topic, …)`."""
        return self.say(
            chat, person, "", push=push, forum_topic_created={"name": name, "icon_color": 7322096}
        )

    def skip(self, seconds: float) -> None:
        """Move Telegram's clock on: updates expire, limits lapse and new messages are dated later."""
        self._world.skipped += seconds

    # What people do

    def say(
        self,
        where: Chat | Message,
        sender: str | Bot | Chat,
        text: str,
        *,
        at: Sequence[Bot] = (),
        file: tuple[str, bytes] | None = None,
        kind: str = "document",
        push: bool = True,
        **extra: object,
    ) -> Message:
        """Write in a chat or a topic, or reply to a message. An anonymous admin's `sender` is the chat.

        The text begins with the mentions in `at`. With `push=False` no bot is told, until `push_message`.
        """
        chat, parent = (where, None) if isinstance(where, Chat) else (where.chat, where)
        topic = parent.topic if parent else None
        if parent and "forum_topic_created" in parent.extra:
            parent, topic = None, parent
        text, entities = formatted("".join(f"@{bot.username} " for bot in at) + text, [], 4096)
        with self._lock:
            message = self._world.add_message(chat, sender, text=text, entities=entities, extra=extra)
            message.parent, message.topic = parent, topic
            message.file = self._world.add_file(*file, kind) if file else None
            if push:
                self.push_message(message)
        return message

    def press(self, card: Message, person: str, button: str) -> Update:
        """Press the button with that label, or send that data, as an altered client can."""
        assert isinstance(card.sender, Bot), "only a bot's message has buttons"
        with self._lock:
            press = {"id": str(next(self._world.numbers)), "from": user(person), "chat_instance": "1"}
            shown = {"message": self._world.show(card), "data": card.buttons.get(button, button)}
            return self.push(card.sender, "callback_query", press | shown)

    def open_link(self, link: str, person: str) -> Message:
        """Open a t.me link to a bot, and press Start."""
        url = urlsplit(link)
        [bot], [code] = (
            [bot for bot in self._world.bots if url.path == f"/{bot.username}"],
            parse_qs(url.query)["start"],
        )
        assert url.netloc == "t.me" and len(code) <= 64 and code.replace("-", "").replace("_", "").isalnum()
        return self.say(self.dm(bot, person), person, f"/start {code}")

    def upgrade(self, group: Chat, person: str) -> Chat:
        """Turn a group into a supergroup, which has another id and numbers its messages afresh."""
        with self._lock:
            group.successor = self.add_group(group.title, *group.bots)
            self.say(group, person, "", migrate_to_chat_id=group.successor.id)
            self.say(group.successor, group.successor, "", migrate_from_chat_id=group.id)
        return group.successor

    # Updates

    def push_message(self, message: Message) -> list[Update]:
        """Tell the bots that it reaches of a message, for the first time or again."""
        with self._lock:
            bots = [bot for bot in message.chat.bots if self._world.reaches(bot, message)]
            return [self.push(bot, "message", self._world.show(message), message) for bot in bots]

    def push(self, bot: Bot, kind: str, body: Json, about: Message | None = None) -> Update:
        with self._lock:
            self.updates.append(update := Update(bot.next_update, kind, body, self._world.now(), about))
            if kind in (bot.allowed or [kind]):
                bot.queue.append(update)
                bot.next_update += 1
            self._server.wake()
        return update

    def restart_ids(self, bot: Bot, first: int) -> None:
        """Number updates from `first`, as after a silent week. It waits until the bot has taken the rest."""
        with self._lock:
            self.wait_for(lambda: not bot.queue)
            bot.next_update = first

    def revoke_token(self, bot: Bot) -> None:
        with self._lock:
            bot.token = f"{bot.id}:{secrets.token_urlsafe(26)}"
            self._server.wake()

    def set_webhook(self, bot: Bot, url: str) -> None:
        with self._lock:
            bot.webhook = url
            self._server.wake()

    def end_poll(self, bot: Bot, *, rival: bool = False) -> bool:
        """Reset the open poll's connection, or end it as a `rival`'s poll does. False if none is open."""
        with self._lock:
            ended, bot.poll = bot.poll, "a rival" if rival else None
            self._server.wake()
        return isinstance(ended, Call)

    # Faults

    def fail(
        self,
        name: str,
        status: int,
        text: str = "scripted fault",
        *,
        times: int | None = 1,
        when: When[Call] = None,
    ) -> Fault[Call]:
        return self._fault(name, times, when, False, Refusal(status, text))

    def limit(
        self, name: str, seconds: int = 1, *, times: int | None = 1, when: When[Call] = None
    ) -> Fault[Call]:
        refusal = Refusal(429, f"Too Many Requests: retry after {seconds}", retry_after=seconds)
        return self._fault(name, times, when, False, refusal)

    # Looking and waiting

    def bot_messages(self, where: Chat | Message | None = None) -> list[Message]:
        """What bots have sent: anywhere, in a chat, or in a message's topic or chain of replies."""
        with self._lock:
            sent = [
                each for chat in self._world.chats for each in chat.messages if isinstance(each.sender, Bot)
            ]
        if isinstance(where, Message):
            return [each for each in sent if each.root is where.root]
        return sorted((each for each in sent if where in (None, each.chat)), key=lambda each: each.date)

    def wait_for_ack(self, event: Update | Message, timeout: float = 30) -> Update:
        """Wait until an offset confirms this update, or the latest one about this message."""
        update = event if isinstance(event, Update) else [u for u in self.updates if u.message is event][-1]
        self.wait_for(lambda: update.confirmed, timeout)
        return update

    def wait_for_toast(self, press: Update, timeout: float = 30) -> str:
        self.wait_for(lambda: press.toast is not None, timeout)
        return press.toast or ""

    def _add(self, chat: Chat) -> Chat:
        with self._lock:
            self._world.chats.append(chat)
        return chat
