"""Telegram's updates, and what a message says as text and attachments."""

import hashlib
import re
import time
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from longwatch.channels.shared.protocol import Attachment, Content, Incoming, Source
from longwatch.channels.telegram.api import DOWNLOAD_LIMIT
from longwatch.channels.wire.files import safe_names
from longwatch.text import fence_for, storable


class User(Struct):
    id: int
    is_bot: bool = False
    username: str = ""
    can_read_all_group_messages: bool = False  # false in privacy mode


class Chat(Struct):
    id: int
    type: str
    title: str = ""


class Entity(Struct):
    type: str
    offset: int
    length: int
    url: str = ""
    language: str = ""
    user: User | None = None


class Media(Struct):
    file_id: str
    file_name: str = ""
    file_size: int = 0


class Quote(Struct):
    text: str


class Message(Struct, rename={"sender": "from"}):
    message_id: int
    chat: Chat
    date: int
    sender: User | None = None
    sender_chat: Chat | None = None  # with this, `sender` is a stand-in
    message_thread_id: int | None = None
    is_topic_message: bool = False
    reply_to_message: "Message | None" = None
    external_reply: object = None  # in place of that, for a message in another chat or topic
    quote: Quote | None = None  # the part of either that its sender picked
    forward_origin: object = None
    via_bot: object = None  # another bot wrote it, and its sender picked it from a list
    media_group_id: str | None = None
    text: str = ""
    caption: str = ""
    entities: list[Entity] = []
    caption_entities: list[Entity] = []
    photo: list[Media] = []  # in several sizes, the largest last
    document: Media | None = None
    audio: Media | None = None
    video: Media | None = None
    forum_topic_created: object = None
    migrate_to_chat_id: int | None = None
    migrate_from_chat_id: int | None = None
    # What people send that no agent can take. A message with none of these fields is the service's own.
    voice: object = None
    video_note: object = None
    sticker: object = None
    location: object = None
    contact: object = None
    poll: object = None
    dice: object = None
    story: object = None
    checklist: object = None
    rich_message: object = None

    @property
    def id(self) -> str:
        return f"{self.chat.id}:{self.message_id}"

    @property
    def file(self) -> Media | None:
        photo = Media(self.photo[-1].file_id, "photo.jpg") if self.photo else None
        return photo or self.document or self.audio or self.video

    @property
    def is_passed_on(self) -> bool:
        return self.forward_origin is not None or self.via_bot is not None

    @property
    def is_unreadable(self) -> bool:
        fields = self.__struct_fields__
        return any(getattr(self, name) is not None for name in fields[fields.index("voice") :])

    def piece(self, start: int, end: int | None = None) -> str:
        """Give part of its words, by UTF-16 units."""
        units = (self.text or self.caption).encode("utf-16-le", errors="replace")
        return units[2 * start : None if end is None else 2 * end].decode("utf-16-le", errors="ignore")


class Callback(Struct, rename={"sender": "from"}):
    id: str
    sender: User
    message: Message | None = None
    data: str = ""


class Member(Struct):
    status: str


class Membership(Struct):
    chat: Chat
    new_chat_member: Member


class Update(Struct):
    message: Message | None = None
    callback_query: Callback | None = None
    my_chat_member: Membership | None = None


def as_incoming(album: Sequence[Message], bot: User) -> Incoming:
    """Read one message, or those of an album as one."""
    first, content = album[0], _content(album, bot)
    direct, sender = first.chat.type == "private", first.sender_chat or first.sender or first.chat
    thread = str(first.message_thread_id) if first.is_topic_message else None
    parent = first.reply_to_message
    if parent and parent.forum_topic_created is not None:  # all of a topic's messages answer that one
        parent = None
    named = {name for message in album for name in _addressees(message)}
    answers_bot = bool(parent and parent.sender and parent.sender.id == bot.id)
    for_another = bool(re.match(r"/\w+@", content.text))
    to_bot = not named.isdisjoint([bot.username.lower(), str(bot.id)]) or (answers_bot and not for_another)
    source = Source(
        id=first.id,
        chat=str(first.chat.id),
        sender=str(sender.id),
        type="file" if content.attachments or content.unavailable or content.forwarded else "text",
        root=None,
        parent=parent.id if parent else None if first.external_reply is None else "elsewhere",
        thread=thread,
        direct=direct,
        # Dates are whole seconds. Arrival tells more, where a grant or a stop falls in the same second.
        written=min(max(time.time(), first.date), first.date + 0.999),
        digest=hashlib.sha256(f"{len(album)} {content.text}".encode()).hexdigest(),
        room=thread or (None if direct else "chat"),
        outsider=not isinstance(sender, User) or sender.is_bot,
    )
    said = first.text or content.attachments or content.unavailable or first.is_unreadable
    quoted = _content([parent], bot) if parent else None
    if first.quote or first.external_reply is not None:
        words = storable(first.quote.text) if first.quote else "[a message in another chat]"
        quoted = replace(quoted or Content(), text=words)
    to_others = not to_bot and bool(named or (parent and not answers_bot and parent.sender != first.sender))
    return Incoming(source, bool(said) and sender.id != bot.id, to_bot, to_others, content, quoted)


def _content(album: Sequence[Message], bot: User) -> Content:
    text = storable("\n".join(filter(None, map(_words, album))))
    if forwarded := album[0].is_passed_on:
        text = "\n".join(f"> {line}" for line in text.splitlines())
    else:
        name = re.escape(bot.username)
        text = re.sub(rf"^(?:@{name}\b[\s,:]*|(/\w+)@{name}\b)", r"\1", text.strip(), flags=re.I | re.ASCII)
    files = [file for each in album if (file := each.file)]
    named = dict(zip(safe_names(file.file_name or "file" for file in files), files, strict=True))
    large = [name for name, file in named.items() if file.file_size > DOWNLOAD_LIMIT]
    return Content(
        text,
        tuple(Attachment(file.file_id, name, False) for name, file in named.items() if name not in large),
        tuple(f"{name} (> 20 MB)" for name in large),
        supported=not album[0].is_unreadable,
        forwarded=forwarded,
    )


def _words(message: Message) -> str:
    """Put back the marks of code and the addresses of links, which Telegram's apps take out of the text."""
    words, done = "", 0
    for entity in sorted(message.entities or message.caption_entities, key=lambda each: each.offset):
        inside = message.piece(entity.offset, entity.offset + entity.length)
        fence = fence_for(inside)
        marked = {
            "code": f"`{inside}`",
            "pre": f"\n{fence}{entity.language}\n{inside}\n{fence}\n",
            "text_link": f"[{inside}]({entity.url})",
        }.get(entity.type)
        copied_command = entity.offset == 0 and inside.startswith("/")  # the bot shows commands as code
        if marked and entity.offset >= done and not copied_command:
            words, done = words + message.piece(done, entity.offset) + marked, entity.offset + entity.length
    return words + message.piece(done)


def _addressees(message: Message) -> list[str]:
    """List whom its sender names, by id or by username."""
    names = []
    for entity in [] if message.is_passed_on else message.entities or message.caption_entities:
        if entity.type == "text_mention" and entity.user:
            names.append(str(entity.user.id))
        elif entity.type == "mention" or (entity.type == "bot_command" and entity.offset == 0):
            names += message.piece(entity.offset, entity.offset + entity.length).lower().split("@")[1:]
    return names
