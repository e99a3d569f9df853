"""Messages and events. Lark has one shape for an event and another for a read; both become `Message`."""

from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from longwatch.channels.lark.api.errors import decode
from longwatch.channels.shared.protocol import Press

T = TypeVar("T")
Id = Annotated[str, Meta(min_length=1)]
Milliseconds = Annotated[int, Meta(ge=0, le=2**53)]

MESSAGE_EVENT = "im.message.receive_v1"
RECALL_EVENT = "im.message.recalled_v1"
PRESS_EVENT = "card.action.trigger"


class Mention(Struct, frozen=True):
    key: str  # what stands for it in the content, such as `@_user_1`
    id: str  # an open_id; a read may name a bot by its App's id instead
    name: str


class Message(Struct, frozen=True, kw_only=True):
    id: str
    chat: str
    sender: str  # a person's open_id; in a read, a bot's App id
    from_person: bool
    type: str
    content: str  # JSON; `lark.content` reads it
    created_ms: int  # by Lark's clock
    root: str | None = None
    parent: str | None = None
    thread: str | None = None
    mentions: tuple[Mention, ...] = ()
    direct: bool | None = None  # whether the chat is a DM; only an event says
    recalled: bool = False


class Recall(Struct, frozen=True):
    message: str
    chat: str


Event = Message | Recall | Press


class Outgoing(Struct, frozen=True):
    """A message ready to send. `lark.markup` and `lark.cards` make them."""

    type: Literal["text", "interactive", "image", "file"]
    content: str

    @classmethod
    def of(cls, type: Literal["text", "interactive", "image", "file"], content: object) -> "Outgoing":
        return cls(type, msgspec.json.encode(content).decode())


class PressAnswer(Struct, frozen=True):
    """A toast for the one who pressed, and perhaps a new card for everyone."""

    toast: str
    refused: bool = False
    card: Outgoing | None = None

    def encode(self) -> bytes:
        answer: dict[str, object] = {
            "toast": {"type": "error" if self.refused else "success", "content": self.toast}
        }
        if self.card:
            answer["card"] = {"type": "raw", "data": msgspec.Raw(self.card.content)}
        return msgspec.json.encode(answer)


# Lark's own shapes. A field that does not apply may be absent, null or "".


class _Ids(Struct):
    open_id: str | None = None


class _Mention(Struct):
    key: str
    id: _Ids | str | None = None
    name: str | None = None

    def parsed(self) -> Mention:
        who = self.id.open_id if isinstance(self.id, _Ids) else self.id
        return Mention(self.key, who or "", self.name or "")


class _Common(Struct, kw_only=True):
    message_id: Id
    chat_id: Id
    create_time: Milliseconds
    root_id: str | None = None
    parent_id: str | None = None
    thread_id: str | None = None
    mentions: list[_Mention] | None = None

    def _message(self, **particulars: Any) -> Message:
        return Message(
            id=self.message_id,
            chat=self.chat_id,
            created_ms=self.create_time,
            root=self.root_id or None,
            parent=self.parent_id or None,
            thread=self.thread_id or None,
            mentions=tuple(mention.parsed() for mention in self.mentions or ()),
            **particulars,
        )


class _Sender(Struct):
    id: str | None = None
    sender_id: _Ids | None = None
    sender_type: str | None = None


class _Body(Struct):
    content: str | None = None


class Envelope(_Common, kw_only=True):
    """A message as a read returns it."""

    msg_type: str
    sender: _Sender | None = None
    body: _Body | None = None
    deleted: bool | None = None

    def parsed(self) -> Message:
        sender = self.sender or _Sender()
        return self._message(
            sender=sender.id or "",
            from_person=bool(sender.id) and sender.sender_type == "user",
            type=self.msg_type,
            content=(self.body or _Body()).content or "",
            recalled=bool(self.deleted),
        )


class _EventMessage(_Common, kw_only=True):
    message_type: str
    chat_type: str
    content: str | None = None


class _Received(Struct):
    sender: _Sender
    message: _EventMessage

    def parsed(self) -> Message:
        sender = (self.sender.sender_id or _Ids()).open_id or ""
        return self.message._message(
            sender=sender,
            from_person=bool(sender) and self.sender.sender_type == "user",
            type=self.message.message_type,
            content=self.message.content or "",
            direct=self.message.chat_type == "p2p",
        )


class _Recalled(Struct):
    message_id: Id
    chat_id: Id


class _Action(Struct):
    value: dict[str, str] | None = None


class _Context(Struct):
    open_message_id: Id
    open_chat_id: Id


class _Pressed(Struct):
    action: _Action
    context: _Context
    operator: _Ids | None = None

    def parsed(self) -> Press:
        sender = (self.operator or _Ids()).open_id or None
        return Press(sender, self.context.open_message_id, self.context.open_chat_id, self.action.value or {})


class _Header(Struct):
    event_type: str


class _Headed(Struct):
    header: _Header | None = None  # events in Lark's first schema have none


class _Push(Struct, Generic[T]):
    event: T


def parse_event(payload: bytes) -> Event | None:
    """Decode an event, or give None for a kind that is of no use. A broken one raises `LarkError`."""
    header = decode(payload, _Headed).header
    kind = header.event_type if header else None
    if kind == MESSAGE_EVENT:
        return decode(payload, _Push[_Received]).event.parsed()
    if kind == RECALL_EVENT:
        recalled = decode(payload, _Push[_Recalled]).event
        return Recall(recalled.message_id, recalled.chat_id)
    if kind == PRESS_EVENT:
        return decode(payload, _Push[_Pressed]).event.parsed()
    return None
