"""What a test does with the simulator: sets the scene, acts as people, scripts faults, and waits."""

import asyncio
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Self
from urllib.parse import parse_qs, urlsplit

from longwatch.testing.chats import ChatSimulator, Fault, When
from longwatch.testing.slack.blocks import Json, Refusal, escaped
from longwatch.testing.slack.server import Call, Server
from longwatch.testing.slack.sockets import Connection, Push
from longwatch.testing.slack.world import (
    EVENTS,
    SCOPES,
    App,
    Behaviour,
    Chat,
    File,
    Member,
    Message,
    World,
    user_id,
)


class Slack(ChatSimulator[Call, Message]):
    """A simulated Slack. Use it as `with Slack() as slack`, from any thread. `slack.url` is the base URL."""

    def __init__(self, behaviour: Behaviour | None = None) -> None:
        self.behaviour = behaviour or Behaviour()
        self._world = World(self.behaviour)
        self._server = Server(self._world)
        super().__init__(self._server)
        self._sockets = self._server.sockets
        self.files, self.pushes = self._world.files, self._sockets.pushes

    def __enter__(self) -> Self:
        self._world.url = self._server.start()
        self.url = f"{self._world.url}/api"
        return self

    # The scene

    def add_app(self, *, without: Iterable[str] = ()) -> App:
        """Install an App with every scope and event that longwatch uses, `without` those named."""
        lacking = set(without)
        app = App(self._world.new_id("A"), "longwatch", set(SCOPES - lacking), set(EVENTS - lacking))
        app.app_token = app.app_token.replace("-1-", f"-1-{app.id}-")
        self._world.apps.append(app)
        return app

    def install(self, link: str) -> App:
        """Open a link that holds a manifest, and install the App with just what that asks for."""
        manifest = json.loads(parse_qs(urlsplit(link).query)["manifest_json"][0])
        settings, features = manifest["settings"], manifest["features"]
        assert settings["socket_mode_enabled"] and settings["interactivity"]["is_enabled"]
        assert features["app_home"]["messages_tab_enabled"]
        assert features["app_home"]["messages_tab_read_only_enabled"] is False, (
            "nobody could write to the bot"
        )
        app = self.add_app()
        app.name, app.scopes = (
            features["bot_user"]["display_name"],
            set(manifest["oauth_config"]["scopes"]["bot"]),
        )
        app.events = set(settings["event_subscriptions"]["bot_events"])
        return app

    def person(self, name: str, *, outsider: bool = False) -> str:
        """Give a person's id. An `outsider` is of another organisation from now on."""
        if outsider:
            self._world.outsiders.add(name)
        return self._world.person(name)

    def dm(self, app: App, person: str) -> Chat:
        with self._lock:
            return self._world.dm(app, person)

    def add_group(self, name: str, *apps: App, private: bool = False) -> Chat:
        with self._lock:
            return self._world.add_chat(name, "group" if private else "channel", list(apps))

    # What people do

    def say(
        self,
        where: Chat | Message,
        sender: Member,
        text: str,
        *,
        at: Sequence[Member] = (),
        files: Mapping[str, bytes] | None = None,
        extra: Json | None = None,
        push: bool = True,
    ) -> Message:
        """Type in a chat, or in a message's thread, after the mentions in `at`.

        `extra` adds or replaces fields. With `push=False` the event is lost, or left for `push_message`.
        """
        chat, under = (where, None) if isinstance(where, Chat) else (where.chat, where)
        if text.startswith("/") and not at and not (under and self.behaviour.slash_in_threads):
            raise ValueError(f"Slack takes {text.split()[0]} for a command of its own, and sends nothing")
        wire = "".join(f"<@{user_id(each)}> " for each in at) + escaped(text)
        with self._lock:
            if isinstance(sender, str):
                self._world.person(sender)
            chat.shared |= sender in self._world.outsiders
            held = [
                File(self._world.new_id("F"), name, sender, data, len(data))
                for name, data in (files or {}).items()
            ]
            self.files.update((file.id, file) for file in held)
            message = self._world.add_message(
                chat, sender, wire.strip(), under, files=held, extra=extra or {}
            )
            if push:
                self.push_message(message)
        return message

    def edit(self, message: Message, text: str) -> None:
        with self._lock:
            before = self._world.describe(message)
            message.wire, message.edits = escaped(text), message.edits + 1
            self._changed(message, before, "message_changed", message=self._world.describe(message))

    def delete(self, message: Message) -> None:
        with self._lock:
            before = self._world.describe(message)
            message.deleted = True
            if "reply_count" in before:
                self._changed(message, before, "message_changed", message=self._world.describe(message))
            else:
                self._changed(message, before, "message_deleted", deleted_ts=message.ts)

    def _changed(self, about: Message, before: Json, subtype: str, **more: object) -> None:
        event = {"type": "message", "subtype": subtype, "hidden": True, "ts": self._world.new_ts()}
        self._sockets.tell(about, event | {"previous_message": before} | more)

    def press(self, card: Message, person: str, button: str | Json) -> Push:
        """Press the button with that label, or one like that, as on a stale copy of the card."""
        assert isinstance(card.sender, App), "only a bot's message has buttons"
        with self._lock:
            container = {"type": "message", "message_ts": card.ts, "channel_id": card.chat.id}
            pressed = card.buttons[button] if isinstance(button, str) else button
            payload = {
                "type": "block_actions",
                "api_app_id": card.sender.id,
                "channel": {"id": card.chat.id},
                "user": {"id": self._world.person(person), "team_id": self._world.team_of(person)},
                "container": container | ({"thread_ts": card.root.ts} if card.root else {}),
                "message": self._world.describe(card),
                "actions": [pressed | {"action_ts": self._world.new_ts()}],
            }
            return self._sockets.push(Push(card.sender, "interactive", payload, card))

    # Events and sockets

    def push_message(self, message: Message, **changes: object) -> None:
        """Push a message's event, again or for the first time. `changes` replace its fields."""
        with self._lock:
            self._sockets.announce(message, **changes)

    def send_frame(self, app: App, frame: Json | str) -> None:
        for connection in self.connections(app):
            asyncio.run_coroutine_threadsafe(connection.send(frame), self._server.loop)

    def disconnect(self, app: App, reason: str = "refresh_requested") -> None:
        """Ask the App to open new sockets. Events go to the old ones for as long as those are open."""
        self.send_frame(app, {"type": "disconnect", "reason": reason})

    def connections(self, app: App) -> list[Connection]:
        return self._sockets.of(app)

    def drop_sockets(self, app: App) -> None:
        for connection in self.connections(app):
            self._sockets.forget(connection)
            self._server.loop.call_soon_threadsafe(connection.transport.abort)

    def silence_sockets(self, app: App) -> None:
        """Keep the sockets open, but carry nothing more on them, not even pongs."""
        for connection in self.connections(app):
            connection.silent = True

    def revoke(self, app: App) -> None:
        """Revoke both tokens, until `app.revoked` is cleared."""
        app.revoked |= {app.bot_token, app.app_token}
        self.drop_sockets(app)

    # Faults

    def fail(
        self, name: str, error: str, *, times: int | None = 1, done: bool = False, when: When[Call] = None
    ) -> Fault[Call]:
        return self._fault(name, times, when, done, Refusal(error))

    def limit(
        self, name: str, wait: int = 1, *, times: int | None = 1, when: When[Call] = None
    ) -> Fault[Call]:
        """Answer with a 429, and ask for a pause of `wait` seconds."""
        return self._fault(name, times, when, False, Refusal("ratelimited", 429, wait))

    # Looking and waiting

    def bot_messages(self, where: Chat | Message | None = None) -> list[Message]:
        """List what bots have sent for all to see: anywhere, in a chat, or in a message's thread."""
        place = (where.root or where) if isinstance(where, Message) else where
        with self._lock:
            sent = (
                each for each in self._world.messages if isinstance(each.sender, App) and not each.only_for
            )
            return [each for each in sent if place is None or place in (each.chat, each.root)]

    def whispers(self, person: str) -> list[Message]:
        """List the ephemeral messages that only this person saw."""
        with self._lock:
            return [each for each in self._world.messages if each.only_for == person]

    def wait_for_connection(self, app: App, timeout: float = 30) -> Connection:
        return self.wait_for(lambda: [each for each in self.connections(app) if not each.silent], timeout)[-1]

    def wait_for_ack(self, event: Push | Message, timeout: float = 30) -> Push:
        """Wait until this push, or the latest one about this message, is acknowledged."""
        push = (
            event if isinstance(event, Push) else [each for each in self.pushes if each.message is event][-1]
        )
        self.wait_for(lambda: push.acked, timeout)
        return push
