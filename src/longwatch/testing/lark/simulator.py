"""What a test does with the simulator: sets the scene, acts as people, scripts faults, and waits."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Self

from longwatch.testing.chats import ChatSimulator, Fault, When
from longwatch.testing.lark.faults import Call, Refusal
from longwatch.testing.lark.gateway import Connection, Push
from longwatch.testing.lark.server import Server
from longwatch.testing.lark.world import (
    ALL_EVENTS,
    ALL_SCOPES,
    App,
    Behaviour,
    Chat,
    Json,
    Member,
    Message,
    World,
    name_of,
    open_id,
)


class Lark(ChatSimulator[Call, Message]):
    """A simulated Lark. Use it as `with Lark() as lark`, from any thread, with `lark.url` as the base URL."""

    def __init__(self, behaviour: Behaviour | None = None) -> None:
        self.behaviour = behaviour or Behaviour()
        self._world = World(self.behaviour)
        self._server = Server(self._world)
        super().__init__(self._server)
        self.files = self._world.files
        self.pushes: list[Push] = []

    def __enter__(self) -> Self:
        self.url = self._server.start()
        return self

    # The scene

    def add_app(self, *, without: Iterable[str] = ()) -> App:
        """An App with every scope and event that longwatch uses, `without` those named."""
        lacking = set(without)
        with self._lock:
            return self._world.add_app(set(ALL_SCOPES - lacking), set(ALL_EVENTS - lacking))

    def dm(self, app: App, person: str) -> Chat:
        with self._lock:
            return self._world.dm(app, person)

    def add_group(self, name: str, *apps: App, topics: bool = True) -> Chat:
        with self._lock:
            return self._world.add_chat(name, "topic" if topics else "group", list(apps))

    def add_file(self, name: str, data: bytes, *, image: bool = False) -> str:
        """Store a file, and give its key for a message's content."""
        with self._lock:
            return self._world.add_file(name, data, image=image)

    def accounts_url(self, brand: str = "feishu") -> str:
        """Where a registration is made, at "feishu" or "lark"."""
        return f"{self.url}/{brand}"

    def skip(self, seconds: float) -> None:
        """Move Lark's clock on: tokens expire, send keys are forgotten and new messages are dated later."""
        self._world.skipped += seconds

    # What people do

    def say(
        self,
        where: Chat | Message,
        sender: Member,
        content: str | Json,
        *,
        at: Sequence[Member] = (),
        type: str = "text",
        quote: bool = False,
        forwarded: Sequence[Message] = (),
        push: bool = True,
    ) -> Message:
        """Post in a chat, or answer a message: in its thread, or as a `quote`.

        A text begins with the mentions in `at`; other content names them as `@_user_1` and so on.
        With `push=False` the event is lost, or left for `push_message`.
        """
        if isinstance(content, str):
            content = {"text": "".join(f"@_user_{number + 1} " for number in range(len(at))) + content}
        chat, target = (where, None) if isinstance(where, Chat) else (where.chat, where)
        encoded = "Merged and Forwarded Message" if forwarded else json.dumps(content, ensure_ascii=False)
        with self._lock:
            kind = "merge_forward" if forwarded else type
            message = self._world.add_message(chat, sender, kind, encoded, target, in_thread=not quote)
            message.mentions, message.forwarded = list(at), list(forwarded)
            if push:
                self.push_message(message)
            self._lock.notify_all()
        return message

    def edit(self, message: Message, text: str, *, at: Sequence[Member] = ()) -> None:
        """Change a message's content. As at Lark, no event is pushed."""
        with self._lock:
            message.mentions = list(at)
            message.rewrite(json.dumps({"text": "".join(f"@_user_{n + 1} " for n in range(len(at))) + text}))

    def recall(self, message: Message) -> list[Push]:
        event = {"message_id": message.id, "chat_id": message.chat.id, "recall_type": "message_owner"}
        with self._lock:
            message.recalled = True
            event["recall_time"] = str(int(self._world.now() * 1000))
            apps = [app for app in message.chat.apps if "im.message.recalled_v1" in app.events]
            return [self.push(app, "im.message.recalled_v1", event, message) for app in apps]

    def press(self, card: Message, person: str | None, button: str | Json) -> Push:
        """Press the button with that label, or one with that value, as on a stale copy of the card."""
        assert isinstance(card.sender, App), "only a bot's card has buttons"
        assert "card.action.trigger" in card.sender.events, "the App takes no callbacks"
        event = {
            "operator": {"open_id": card.sender.open_id(person)} if person else {},
            "token": "c-1",
            "host": "im_message",
            "action": {"tag": "button", "value": card.buttons[button] if isinstance(button, str) else button},
            "context": {"open_message_id": card.id, "open_chat_id": card.chat.id},
        }
        return self.push(card.sender, "card.action.trigger", event, card)

    def scan(self, link: str, person: str, *, brand: str = "feishu", approve: bool = True) -> App | None:
        """Open a registration's link, and approve or decline the new App."""
        with self._lock:
            return self._server.accounts.scan(link, person, brand, approve)

    # Events and sockets

    def push_message(self, message: Message, **changes: object) -> list[Push]:
        """Push a message's event, again or for the first time, under a new event id.

        `changes` replace fields of the event's `message`.
        """
        kind = "im.message.receive_v1"
        apps = [app for app in message.chat.apps if kind in app.events and _receives(app, message)]
        return [self.push(app, kind, _received(app, message, changes), message) for app in apps]

    def push(self, app: App, type: str, event: object, about: Message | None = None) -> Push:
        with self._lock:
            header = {
                "event_id": self._world.new_id("event"),
                "event_type": type,
                "create_time": str(int(self._world.now() * 1000)),
                "token": "",
                "app_id": app.id,
                "tenant_key": "tenant",
            }
            payload = json.dumps({"schema": "2.0", "header": header, "event": event}, ensure_ascii=False)
            push = Push(app, type, payload.encode(), about)
            self.pushes.append(push)
            self._server.spawn(self._server.gateway.deliver(push, bool(self.connections(app))))
        return push

    def push_bytes(self, app: App, frame: bytes) -> None:
        for connection in self.connections(app):
            self._server.spawn(connection.send(frame))

    def connections(self, app: App) -> list[Connection]:
        return self._server.gateway.of(app)

    def drop_sockets(self, app: App) -> None:
        with self._lock:
            for connection in self.connections(app):
                self._server.gateway.connections.remove(connection)
                self._server.loop.call_soon_threadsafe(connection.transport.abort)

    def silence_sockets(self, app: App) -> None:
        """Keep the sockets open, but carry nothing more on them, not even pongs."""
        for connection in self.connections(app):
            connection.silent = True

    # Faults

    def fail(
        self,
        name: str,
        code: int,
        *,
        status: int = 400,
        times: int | None = 1,
        done: bool = False,
        when: When[Call] = None,
    ) -> Fault[Call]:
        return self._fault(name, times, when, done, Refusal(code, "scripted fault", status))

    def tamper(
        self, name: str, change: Callable[[Json], object], *, times: int | None = 1, when: When[Call] = None
    ) -> Fault[Call]:
        """`change` alters a successful answer in place."""
        return self._fault(name, times, when, True, change)

    # Looking and waiting

    def bot_messages(self, where: Chat | Message | None = None) -> list[Message]:
        """What bots have sent: anywhere, in a chat, or in answer to a message or in its thread."""
        with self._lock:
            sent = (message for message in self._world.messages.values() if isinstance(message.sender, App))
            return [message for message in sent if _is_in(message, where)]

    def wait_for_connection(self, app: App, timeout: float = 30) -> Connection:
        return self.wait_for(lambda: [each for each in self.connections(app) if not each.silent], timeout)[-1]

    def wait_for_calls(self, name: str, count: int = 1, timeout: float = 30) -> list[Call]:
        """Wait until that many calls have begun."""
        return self.wait_for(lambda: calls if len(calls := self.calls(name)) >= count else None, timeout)

    def wait_for_ack(self, event: Push | Message, timeout: float = 30) -> Push:
        """Wait until this push, or the latest one about this message, is acknowledged."""
        push = (
            event if isinstance(event, Push) else [each for each in self.pushes if each.message is event][-1]
        )
        self.wait_for(lambda: push.acked, timeout)
        return push


def _is_in(message: Message, where: Chat | Message | None) -> bool:
    if isinstance(where, Message):
        return message.parent == where.id or (where.thread is not None and message.thread == where.thread)
    return where in (None, message.chat)


def _receives(app: App, message: Message) -> bool:
    if message.sender is app:
        return False
    if message.chat.mode == "p2p":
        return "im:message.p2p_msg:readonly" in app.scopes
    if app in message.mentions and "im:message.group_at_msg:readonly" in app.scopes:
        return True
    return "im:message.group_msg" in app.scopes and isinstance(message.sender, str)


def _received(app: App, message: Message, changes: Json) -> Json:
    mentions = [
        {"key": key, "id": {"open_id": id}, "name": name_of(who), "mentioned_type": _kind(who)}
        for key, id, who in message.mention_list(app)
    ]
    fields = message.place() | {
        "chat_type": "p2p" if message.chat.mode == "p2p" else "group",
        "message_type": message.type,
        "content": message.content,
        **({"mentions": mentions} if mentions else {}),
    }
    sender = {"sender_id": {"open_id": open_id(message.sender, app)}, "sender_type": _kind(message.sender)}
    return {"sender": sender, "message": fields | changes}


def _kind(member: Member) -> str:
    return "bot" if isinstance(member, App) else "user"
