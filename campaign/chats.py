"""Each chat service's simulator, as the people, the faults and the checker use it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from campaign.checker import Said
from longwatch.testing.scenes import OWNER, Scene

PEOPLE = ("ann", "bob", "cai", "dee", "eli", "fay")
Message = Any  # of its simulator
When = Callable[[object], bool]


@dataclass(frozen=True)
class Seat:
    """Where one person writes."""

    chat: Any
    id: str  # to bind it by
    topics: bool  # else the whole chat is one conversation
    direct: bool = False
    write: bool = False


class Chats(ABC):
    """Two people share a read-only group. The others have a writable one, a plainer one, and DMs."""

    SENDS: tuple[str, ...]
    REORDERS = True  # an event can be lost, or come after later ones
    simulator: Any

    def __init__(self, scene: Scene, shared: Any, writable: Any, plain: Any, plain_topics: bool) -> None:
        self.scene, self.name = scene, scene.app.kind.title
        seats = [Seat(shared, scene.group, True)] * 2
        seats += [
            Seat(writable, str(writable.id), True, write=True),
            Seat(plain, str(plain.id), plain_topics),
        ]
        seats += [
            Seat(scene.dm(name), scene.person(name), False, direct=True) for name in (*PEOPLE[4:], OWNER)
        ]
        self.seats = dict(zip((*PEOPLE, OWNER), seats, strict=True))

    def say(self, person: str, root: Message | None, text: str, push: bool) -> Message:
        """Write in the Topic that `root` opened, or else open one if the chat has them."""
        seat = self.seats[person]
        at = [] if root or seat.direct else [self.scene.bot]
        return self.simulator.say(root or seat.chat, person, text, at=at, push=push)

    def witness(self, message: Message) -> Said:
        blind = not self.scene.READS_BACK
        return Said(
            parent=self.parent_of(message), place=self.place_of(message), text=message.text, blind=blind
        )

    @abstractmethod
    def place_of(self, message: Message) -> str:
        """Its DM or Topic."""

    @abstractmethod
    def parent_of(self, message: Message) -> str | None:
        """The message that the bot's answers."""

    @abstractmethod
    def written(self, message: Message) -> float:
        """When, by the service's clock."""

    def limit_rate(self, when: When) -> None:
        self.simulator.limit("*", times=3, when=when)

    @abstractmethod
    def fail_reads(self, when: When) -> None:
        """Have the next few calls fail that read what was written."""

    def disturb(self) -> bool:
        """Do what only this service does to a connection. False if there is nothing."""
        return False


class LarkChats(Chats):
    SENDS = ("reply", "send")
    _RATE_LIMITED, _CHAT_RATE_LIMITED, _INTERNAL_ERROR = 99991400, 230020, 2200

    def __init__(self, scene: Any) -> None:
        self.simulator = lark = scene.lark
        # With parents quoted, each reply names the very message that it answers. Redelivery is sped up.
        vars(lark.behaviour).update(rate_limits=True, thread_parent_is_quoted=True, redelivery=(2, 4, 8, 30))
        groups = lark.add_group("Writers", scene.bot), lark.add_group("Plain", scene.bot, topics=False)
        super().__init__(scene, scene.chat, *groups, plain_topics=True)

    def place_of(self, message: Message) -> str:
        chat = message.chat
        return chat.id if chat.mode == "p2p" else f"{chat.id}/{message.root or message.id}"

    def parent_of(self, message: Message) -> str | None:
        return message.parent

    def written(self, message: Message) -> float:
        return message.created_ms / 1000

    def limit_rate(self, when: When) -> None:
        self.simulator.fail("*", self._RATE_LIMITED, status=429, times=3, when=when)
        self.simulator.fail("reply", self._CHAT_RATE_LIMITED, times=2, when=when)

    def fail_reads(self, when: When) -> None:
        for name in ("get", "history"):
            self.simulator.fail(name, self._INTERNAL_ERROR, status=500, times=2, when=when)


class SlackChats(Chats):
    SENDS = ("chat.postMessage",)

    def __init__(self, scene: Any) -> None:
        self.simulator = slack = scene.slack
        slack.behaviour.retries = (0, 2, 8)
        groups = slack.add_group("writers", scene.bot), slack.add_group("private", scene.bot, private=True)
        super().__init__(scene, scene.chat, *groups, plain_topics=True)

    def place_of(self, message: Message) -> str:
        chat = message.chat
        return chat.id if chat.kind == "im" else f"{chat.id}/{(message.root or message).ts}"

    def parent_of(self, message: Message) -> str | None:
        """A reply has only its thread, so this is from its metadata."""
        return (message.metadata or {}).get("event_payload", {}).get("answers")

    def written(self, message: Message) -> float:
        return float(message.ts)

    def fail_reads(self, when: When) -> None:
        for name in ("conversations.replies", "conversations.history"):
            self.simulator.fail(name, "internal_error", times=2, when=when)

    def disturb(self) -> bool:
        self.simulator.disconnect(self.scene.bot)
        return True


class TelegramChats(Chats):
    SENDS = ("sendMessage",)
    REORDERS = False

    def __init__(self, scene: Any) -> None:
        self.simulator = telegram = scene.telegram
        writable = telegram.add_group("Writers", scene.bot, forum=True)
        writable.admins.append(scene.bot)
        plain = telegram.add_group("Plain", scene.bot, type="group")
        super().__init__(scene, scene.forum, writable, plain, plain_topics=False)

    def say(self, person: str, root: Message | None, text: str, push: bool) -> Message:
        if (seat := self.seats[person]).topics:
            topic = root.topic if root else self.simulator.add_topic(seat.chat, person, "A topic")
            return self.simulator.say(topic, person, text, at=[] if root else [self.scene.bot])
        return super().say(person, None, text, push)

    def place_of(self, message: Message) -> str:
        return message.topic.id if message.topic else str(message.chat.id)

    def parent_of(self, message: Message) -> str | None:
        return message.parent.id if message.parent else None

    def written(self, message: Message) -> float:
        return message.date

    def fail_reads(self, when: When) -> None:
        for name in ("getUpdates", "getMe"):
            self.simulator.fail(name, 502, times=2, when=when)

    def disturb(self) -> bool:
        """Update ids start again, lower, and a second poller comes and goes."""
        bot = self.scene.bot
        with suppress(TimeoutError):
            self.simulator.restart_ids(bot, bot.next_update - 10**6)
        self.simulator.end_poll(bot, rival=True)
        return True


CHATS: dict[str, Callable[[Scene], Chats]] = {
    "lark": LarkChats,
    "slack": SlackChats,
    "telegram": TelegramChats,
}
