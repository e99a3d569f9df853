"""What exists in the simulated tenant. Every field may be read, and changed, by a test."""

import itertools
import json
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

# What an App has after a QR registration that asked for nothing more.
PRESET_SCOPES = frozenset(
    {
        "im:message.p2p_msg:readonly",
        "im:message.group_at_msg:readonly",
        "im:message:send_as_bot",
        "im:message:update",
        "im:message:readonly",
        "im:resource",
        "im:message.reactions:write_only",
        "im:chat:read",
    }
)
PRESET_EVENTS = frozenset({"im.message.receive_v1", "card.action.trigger"})
ALL_SCOPES = PRESET_SCOPES | {"im:message.group_msg", "application:application:self_manage"}
ALL_EVENTS = PRESET_EVENTS | {"im.message.recalled_v1"}


@dataclass
class Behaviour:
    """The simulator's limits and delays. Times are in seconds."""

    latency: float = 0  # of each HTTP call, half before it takes effect and half after
    rate_limits: bool = True
    token_life: int = 7200
    dedupe_window: float = 3600
    ping_interval: float = 90
    ack_timeout: float = 3
    redelivery: tuple[float, ...] = (15, 300, 3600, 21600)  # pauses before an event is pushed again
    frame_size: int = 2**20  # a larger event is pushed in parts, last part first
    max_connections: int = 50
    poll_interval: float = 0.05  # of a registration
    edit_limit: int = 20

    # Lark does not document these, so a client must work either way.
    replays_missed: bool = False  # events from a time with no connection are pushed later
    mget_reverses: bool = False
    mget_refuses_unknown: bool = False  # rather than leaving it out
    recalled_content: str | None = "This message was recalled"
    thread_parent_is_quoted: bool = False  # rather than the root
    code_disarms_mentions: bool = False
    reads_name_bots_by_app_id: bool = False
    rewrites_links: bool = True  # a bare URL in a text reads back as [url](url)
    honours_addons: bool = True
    max_tables: int = 3
    patch_limit: int | None = None


@dataclass(eq=False)
class App:
    id: str
    secret: str
    scopes: set[str]
    events: set[str]
    name: str = "longwatch"
    enabled: bool = True
    bot_active: bool = True
    callback_type: str = "websocket"
    bot_id: str = field(init=False)

    def __post_init__(self) -> None:
        self.bot_id = self.open_id("bot")

    def open_id(self, person: str) -> str:
        """Give the id by which this App knows a named person. As at Lark, each App has another."""
        return f"ou_{person}_{self.id.removeprefix('cli_')}"


Member = App | str


@dataclass(eq=False)
class Chat:
    id: str
    name: str
    mode: str  # "p2p", "group" or "topic"
    apps: list[App]
    person: str | None = None  # in a DM


@dataclass(eq=False)
class Message:
    id: str
    chat: Chat
    sender: Member
    type: str
    content: str
    created_ms: int
    root: str | None = None
    parent: str | None = None
    thread: str | None = None
    mentions: list[Member] = field(default_factory=list)  # `@_user_1` is the first
    notified: list[str] = field(default_factory=list)  # the ids in a bot's live <at> tags
    recalled: bool = False
    versions: list[str] = field(default_factory=list)  # the content before each edit or patch
    reactions: dict[str, str] = field(default_factory=dict)  # emoji by reaction id
    forwarded: list["Message"] = field(default_factory=list)

    @property
    def text(self) -> str:
        """The words that a reader sees, whether this is a text, a post or a card."""
        content = json.loads(self.content)
        return "\n".join(
            words
            for node in nodes([content.get("header"), content["body"]] if "body" in content else content)
            for words in (node.get("text"), node.get("content"), node.get("file_name"))
            if isinstance(words, str)
        )

    @property
    def buttons(self) -> dict[str, Json]:
        """Each button's value, by its label."""
        found = (node for node in nodes(json.loads(self.content)) if node.get("tag") == "button")
        return {node["text"]["content"]: node["behaviors"][0]["value"] for node in found}

    def rewrite(self, content: str) -> None:
        self.versions.append(self.content)
        self.content = content

    def mention_list(self, reader: App) -> Iterator[tuple[str, str, Member]]:
        """The key, the id that `reader` knows, and the member, of each mention."""
        for number, member in enumerate(self.mentions, 1):
            yield f"@_user_{number}", open_id(member, reader), member

    def place(self) -> Json:
        ancestry = {"root_id": self.root, "parent_id": self.parent, "thread_id": self.thread}
        times = {
            "create_time": str(self.created_ms),
            "update_time": str(self.created_ms + len(self.versions)),
        }
        known = {name: value for name, value in ancestry.items() if value}
        return {"message_id": self.id, "chat_id": self.chat.id, **times, **known}


@dataclass
class File:
    name: str
    data: bytes
    image: bool


class World:
    def __init__(self, behaviour: Behaviour) -> None:
        self.behaviour = behaviour
        self.changed = threading.Condition()  # guards all of the simulator's state
        self.apps: dict[str, App] = {}
        self.chats: dict[str, Chat] = {}
        self.messages: dict[str, Message] = {}
        self.files: dict[str, File] = {}
        self.skipped = 0.0
        self._numbers = itertools.count(1)
        self._latest_ms = 0

    def now(self) -> float:
        return time.time() + self.skipped

    def new_id(self, prefix: str) -> str:
        return f"{prefix}_{next(self._numbers):06x}"

    def add_app(self, scopes: set[str], events: set[str]) -> App:
        app = App(self.new_id("cli"), self.new_id("simulated-secret"), scopes, events)
        self.apps[app.id] = app
        return app

    def add_chat(self, name: str, mode: str, apps: list[App], person: str | None = None) -> Chat:
        chat = Chat(self.new_id("oc"), name, mode, apps, person)
        self.chats[chat.id] = chat
        return chat

    def add_file(self, name: str, data: bytes, *, image: bool) -> str:
        key = self.new_id("img_v3" if image else "file_v3")
        self.files[key] = File(name, data, image)
        return key

    def dm(self, app: App, person: str) -> Chat:
        found = (chat for chat in self.chats.values() if chat.person == person and app in chat.apps)
        return next(found, None) or self.add_chat("", "p2p", [app], person)

    def add_message(
        self, chat: Chat, sender: Member, type: str, content: str, target: Message | None, in_thread: bool
    ) -> Message:
        self._latest_ms = max(self._latest_ms + 1, int(self.now() * 1000))
        message = Message(self.new_id("om"), chat, sender, type, content, self._latest_ms)
        if target and (in_thread or target.thread):
            opener = self.messages[target.root] if target.thread and target.root else target
            opener.thread = opener.thread or self.new_id("omt")
            message.thread, message.root = opener.thread, opener.id
            message.parent = target.id if self.behaviour.thread_parent_is_quoted else opener.id
        elif target:
            message.root, message.parent = target.root or target.id, target.id
        elif chat.mode == "topic":
            message.thread = self.new_id("omt")
        self.messages[message.id] = message
        return message


def open_id(member: Member, reader: App) -> str:
    return member.bot_id if isinstance(member, App) else reader.open_id(member)


def name_of(member: Member) -> str:
    return member.name if isinstance(member, App) else member.title()


def nodes(value: object) -> Iterator[Json]:
    """Every object in some JSON, in reading order."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from nodes(item)
