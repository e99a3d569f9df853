"""Lark's `im/v1` calls. Each public method answers the route of its name."""

import json
import re
from collections import defaultdict, deque

from longwatch.testing.lark import outgoing
from longwatch.testing.lark.accounts import Accounts, require, success
from longwatch.testing.lark.faults import Call, Refusal
from longwatch.testing.lark.world import App, Chat, File, Json, Message, World, name_of

_READ = ("im:message:readonly", "im:message")
_SEND = ("im:message:send_as_bot", "im:message")
_REACT = ("im:message.reactions:write_only", "im:message")
_CHAT = ("im:chat:read", "im:chat:readonly", "im:chat")


class Messaging:
    def __init__(self, world: World, accounts: Accounts) -> None:
        self._world = world
        self._accounts = accounts
        self._by_uuid: dict[tuple[str, str], Message] = {}
        self._recent: defaultdict[tuple[str, ...], deque[float]] = defaultdict(deque)

    def get(self, call: Call) -> Json:
        app = self._caller(call, *_READ)
        message = self._readable(app, call.path["message"])
        inside = [
            self._envelope(app, child) | {"upper_message_id": message.id} for child in message.forwarded
        ]
        return success(items=[self._envelope(app, message), *inside])

    def mget(self, call: Call) -> Json:
        app, behaviour = self._caller(call, *_READ), self._world.behaviour
        if not 0 < len(call.messages) <= 50:
            raise Refusal(99992402, "field validation failed")
        wanted = [id for id in call.messages if id in self._world.messages or behaviour.mget_refuses_unknown]
        items = [self._envelope(app, self._readable(app, id)) for id in wanted]
        return success(items=items[::-1] if behaviour.mget_reverses else items)

    def history(self, call: Call) -> Json:
        app, container = self._caller(call, *_READ), call.param("container_id")
        everything = self._world.messages.values()
        if call.param("container_id_type") == "thread":
            found = [message for message in everything if message.thread == container]
            self._readable(app, found[0].id if found else container)
        else:
            chat = self._chat(app, container)
            _require_group_scope(app, chat)
            start, end = int(call.param("start_time", "0")), int(call.param("end_time", str(2**40)))
            found = [
                each for each in everything if each.chat is chat and start <= each.created_ms // 1000 <= end
            ]
            if chat.mode != "topic":
                found = [each for each in found if not (each.thread and each.root)]
        if call.param("sort_type") == "ByCreateTimeDesc":
            found.reverse()
        return _page(call, [self._envelope(app, message) for message in found], "message_id", 50)

    def send(self, call: Call) -> Json:
        app, to = self._caller(call, *_SEND), call.body.get("receive_id", "")
        if call.param("receive_id_type") != "open_id":
            return self._create(app, call, self._chat(app, to), None)
        person = to.removeprefix("ou_").rpartition("_")[0]
        if to != app.open_id(person):
            raise Refusal(99992361, "open_id cross app")
        return self._create(app, call, self._world.dm(app, person), None)

    def reply(self, call: Call) -> Json:
        app = self._caller(call, *_SEND)
        target = self._standing(app, call.path["message"])
        if target.thread and target.root and self._world.messages[target.root].recalled:
            raise Refusal(230019, "The topic does not exist.")
        return self._create(app, call, target.chat, target)

    def edit(self, call: Call) -> Json:
        app = self._caller(call, "im:message:update", *_SEND)
        message = self._rewrite(app, call, ("text", "post"), self._world.behaviour.edit_limit)
        return success(**self._envelope(app, message))

    def patch(self, call: Call) -> Json:
        app = self._caller(call, "im:message:update", *_SEND)
        self._limit(5, 1, 230020, "patch", call.path["message"])
        self._rewrite(app, call, ("interactive",), self._world.behaviour.patch_limit)
        return success()

    def react(self, call: Call) -> Json:
        message = self._standing(self._caller(call, *_REACT), call.path["message"], gone=231003)
        reaction = self._world.new_id("reaction")
        message.reactions[reaction] = call.body["reaction_type"]["emoji_type"]
        return success(reaction_id=reaction, reaction_type=call.body["reaction_type"])

    def unreact(self, call: Call) -> Json:
        message = self._standing(self._caller(call, *_REACT), call.path["message"], gone=231003)
        if not message.reactions.pop(call.path["reaction"], None):
            raise Refusal(231011, "The request has an invalid reaction id.")
        return success(reaction_id=call.path["reaction"])

    def upload_image(self, call: Call) -> Json:
        return success(image_key=self._upload(call, "image", 10))

    def upload_file(self, call: Call) -> Json:
        return success(file_key=self._upload(call, "file", 30))

    def download(self, call: Call) -> File:
        message = self._standing(self._caller(call, *_READ), call.path["message"], gone=230110)
        file = self._world.files.get(call.path["key"])
        if (
            not file
            or call.path["key"] not in message.content
            or file.image != (call.param("type") == "image")
        ):
            raise Refusal(234003, "File not in message.")
        return file

    def groups(self, call: Call) -> Json:
        app = self._caller(call, *_CHAT)
        groups = (chat for chat in self._world.chats.values() if app in chat.apps and chat.mode != "p2p")
        return _page(call, [{"chat_id": chat.id, "name": chat.name} for chat in groups], "chat_id", 100)

    def chat(self, call: Call) -> Json:
        chat = self._chat(self._caller(call, *_CHAT), call.path["chat"], outside=232011)
        return success(name=chat.name, chat_mode=chat.mode, chat_status="normal")

    def _caller(self, call: Call, *any_of: str) -> App:
        app = require(self._accounts.authorise(call), *any_of)
        self._limit(50, 1, 99991400, app.id, call.name)
        self._limit(1000, 60, 99991400, app.id, call.name, "minute")
        if not app.bot_active:
            raise Refusal(230006, "Bot ability is not activated.")
        return app

    def _limit(self, calls: int, seconds: float, code: int, *what: str) -> None:
        if not self._world.behaviour.rate_limits:
            return
        recent, now = self._recent[what], self._world.now()
        while recent and recent[0] <= now - seconds:
            recent.popleft()
        if len(recent) >= calls:
            raise Refusal(code, "request trigger frequency limit", 429 if code == 99991400 else 400)
        recent.append(now)

    def _chat(self, app: App, id: str, outside: int = 230002) -> Chat:
        chat = self._world.chats.get(id)
        if not chat or app not in chat.apps:
            raise Refusal(outside, "The bot can not be outside the group.")
        return chat

    def _message(self, app: App, id: str) -> Message:
        if id not in self._world.messages:
            raise Refusal(
                230001, "Your request contains an invalid request parameter, ext=invalid message_id"
            )
        self._chat(app, self._world.messages[id].chat.id)
        return self._world.messages[id]

    def _readable(self, app: App, id: str) -> Message:
        message = self._message(app, id)
        _require_group_scope(app, message.chat)
        return message

    def _standing(self, app: App, id: str, gone: int = 230011) -> Message:
        message = self._message(app, id)
        if message.recalled:
            raise Refusal(gone, "The message was withdrawn.")
        return message

    def _create(self, app: App, call: Call, chat: Chat, target: Message | None) -> Json:
        world, body, uuid = self._world, call.body, call.body.get("uuid") or ""
        if len(uuid) > 50:
            raise Refusal(99992402, "field validation failed")
        first = self._by_uuid.get((app.id, uuid))
        if uuid and first and world.now() - first.created_ms / 1000 < world.behaviour.dedupe_window:
            return success(**self._envelope(app, first))
        notified = outgoing.check(world, body.get("msg_type"), body.get("content"), call.size)
        self._limit(5, 1, 230020, chat.id)
        in_thread = bool(body.get("reply_in_thread"))
        message = world.add_message(chat, app, body["msg_type"], body["content"], target, in_thread)
        message.notified = notified
        self._by_uuid[app.id, uuid] = message
        return success(**self._envelope(app, message))

    def _rewrite(self, app: App, call: Call, types: tuple[str, ...], limit: int | None) -> Message:
        message, content = self._standing(app, call.path["message"]), call.body.get("content", "")
        if message.sender is not app:
            raise Refusal(230071, "The operator is not the sender of the message.")
        if message.type not in types:
            raise Refusal(230054, "This operation is not supported for this message type.")
        if limit is not None and len(message.versions) >= limit:
            raise Refusal(230072, "The message has reached the number of times it can be edited.")
        if self._world.now() - message.created_ms / 1000 > 14 * 86400:
            raise Refusal(
                230031 if message.type == "interactive" else 230075, "The message is too old to edit."
            )
        notified = outgoing.check(self._world, message.type, content, call.size)
        shared = (
            json.loads(card).get("config", {}).get("update_multi") for card in (message.content, content)
        )
        if message.type == "interactive" and not all(shared):
            raise Refusal(230001, "Your request contains an invalid request parameter, ext=not a shared card")
        message.notified += notified
        message.rewrite(content)
        return message

    def _upload(self, call: Call, field: str, megabytes: int) -> str:
        self._caller(call, "im:resource", "im:resource:upload")
        data = call.body.get(field)
        if not isinstance(data, bytes) or f"{field}_type" not in call.body:
            raise Refusal(234001, "Invalid request param.")
        if not data:
            raise Refusal(234010, "File's size can't be 0.")
        if len(data) > megabytes * 2**20:
            raise Refusal(234006, "The file size exceed the max value.")
        return self._world.add_file(call.body.get("file_name", ""), data, image=field == "image")

    def _envelope(self, app: App, message: Message) -> Json:
        by_app_id = self._world.behaviour.reads_name_bots_by_app_id
        if isinstance(message.sender, App):
            sender = {"id": message.sender.id, "id_type": "app_id", "sender_type": "app"}
        else:
            sender = {"id": app.open_id(message.sender), "id_type": "open_id", "sender_type": "user"}
        mentions = [
            {"key": key, "name": name_of(who)}
            | (
                {"id": who.id, "id_type": "app_id"}
                if isinstance(who, App) and by_app_id
                else {"id": id, "id_type": "open_id"}
            )
            for key, id, who in message.mention_list(app)
        ]
        content = self._content(message)
        return message.place() | {
            "msg_type": message.type,
            "deleted": message.recalled,
            "updated": bool(message.versions),
            "sender": sender,
            **({"body": {"content": content}} if content else {}),
            **({"mentions": mentions} if mentions and not message.recalled else {}),
        }

    def _content(self, message: Message) -> str | None:
        if message.recalled:
            return self._world.behaviour.recalled_content
        if message.type == "interactive":
            stub = "Upgrade to the latest version of the client to view this content"
            return json.dumps({"title": None, "elements": [[{"tag": "text", "text": stub}]]})
        if (
            message.type == "text"
            and isinstance(message.sender, App)
            and self._world.behaviour.rewrites_links
        ):
            text = json.loads(message.content)["text"]
            return json.dumps({"text": re.sub(r"(?<!\S)https?://[\w./-]+", r"[\g<0>](\g<0>)", text)})
        return message.content


def _require_group_scope(app: App, chat: Chat) -> None:
    if chat.mode != "p2p" and "im:message.group_msg" not in app.scopes:
        raise Refusal(230027, "Lack of necessary permissions, ext=need scope: im:message.group_msg")


def _page(call: Call, items: list[Json], id: str, largest: int) -> Json:
    size, token = int(call.param("page_size", "20")), call.param("page_token")
    if not 1 <= size <= largest:
        raise Refusal(99992402, "field validation failed")
    start = [item[id] for item in items].index(token) if token else 0
    more = len(items) > start + size
    following = items[start + size][id] if more else ""
    return success(items=items[start : start + size], has_more=more, page_token=following)
