"""The simulator's HTTP server, on a thread of its own, with its log of calls and its scripted faults."""

import asyncio
import json
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from aiohttp import BodyPartReader, web

from longwatch.testing.chats import ChatServer, Fault
from longwatch.testing.lark.accounts import Accounts
from longwatch.testing.lark.faults import Call, Refusal
from longwatch.testing.lark.gateway import Gateway
from longwatch.testing.lark.messaging import Messaging
from longwatch.testing.lark.world import File, Json, World

Answerer = Callable[[Call], Json | File]
_IM = "/open-apis/im/v1"
_APPLICATION = "/open-apis/application/v6"
ROUTES = {
    "token": ("POST", "/open-apis/auth/v3/tenant_access_token/internal"),
    "bot": ("GET", "/open-apis/bot/v3/info"),
    "endpoint": ("POST", "/callback/ws/endpoint"),
    "registration": ("POST", "/{brand}/oauth/v1/app/registration"),
    "scopes": ("GET", _APPLICATION + "/scopes"),
    "application": ("GET", _APPLICATION + "/applications/{app}"),
    "versions": ("GET", _APPLICATION + "/applications/{app}/app_versions"),
    "mget": ("GET", _IM + "/messages/mget"),
    "get": ("GET", _IM + "/messages/{message}"),
    "history": ("GET", _IM + "/messages"),
    "send": ("POST", _IM + "/messages"),
    "reply": ("POST", _IM + "/messages/{message}/reply"),
    "edit": ("PUT", _IM + "/messages/{message}"),
    "patch": ("PATCH", _IM + "/messages/{message}"),
    "react": ("POST", _IM + "/messages/{message}/reactions"),
    "unreact": ("DELETE", _IM + "/messages/{message}/reactions/{reaction}"),
    "download": ("GET", _IM + "/messages/{message}/resources/{key}"),
    "upload_image": ("POST", _IM + "/images"),
    "upload_file": ("POST", _IM + "/files"),
    "groups": ("GET", _IM + "/chats"),
    "chat": ("GET", _IM + "/chats/{chat}"),
}


class Server(ChatServer[Call]):
    def __init__(self, world: World) -> None:
        super().__init__("Lark", world.changed, ROUTES, largest_body=64 * 2**20)
        self._world = world
        self.accounts = Accounts(world)
        self.gateway = Gateway(world)
        self._tasks: set[asyncio.Task[None]] = set()
        parts = (self.accounts, self.gateway, Messaging(world, self.accounts))
        self.router.add_get("/ws/v2", self.gateway.serve)
        for name, (method, path) in ROUTES.items():
            answerer = next(getattr(part, name) for part in parts if hasattr(part, name))
            self.router.add_route(method, path, partial(self._serve, name, answerer))

    def start(self) -> str:
        self.gateway.url = super().start()
        return self.gateway.url

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Start work on the server's loop, from any thread, in the order that it was given."""

        def start() -> None:
            task = self.loop.create_task(work)
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

        self.loop.call_soon_threadsafe(start)

    async def _serve(self, name: str, answerer: Answerer, request: web.Request) -> web.StreamResponse:
        call = await _read_call(name, request)
        with self._world.changed:
            holder = self.accounts.tokens.get(call.token)
            call.app = holder[0].id if holder else call.body.get("app_id") or call.body.get("AppID")
        with self.answering(call) as fault:
            return await self._respond(call, answerer, fault, request)

    async def _respond(
        self, call: Call, answerer: Answerer, fault: Fault[Call] | None, request: web.Request
    ) -> web.Response:
        await asyncio.sleep(self._world.behaviour.latency / 2)
        early = self._perform(call, answerer) if not fault or fault.done else None
        effect = fault and fault.effect
        if fault and effect == "hold":
            await fault.until_released()
        await asyncio.sleep(self._world.behaviour.latency / 2)
        if effect in ("drop", "garble"):
            if effect == "drop" and request.transport:
                request.transport.abort()
            return web.Response(status=502, text="<html>Bad Gateway</html>", content_type="text/html")
        answer = effect if isinstance(effect, Refusal) else early or self._perform(call, answerer)
        if callable(effect) and isinstance(answer, dict):  # it tampers
            effect(answer)
        return _response(call, answer)

    def _perform(self, call: Call, answerer: Answerer) -> Json | File | Refusal:
        with self._world.changed:
            self._world.changed.notify_all()
            try:
                return answerer(call)
            except Refusal as refusal:
                return refusal


async def _read_call(name: str, request: web.Request) -> Call:
    port = request.transport.get_extra_info("peername")[1] if request.transport else 0
    body = await _read_body(request)
    query = {key: request.query.getall(key) for key in request.query}
    token = request.headers.get("Authorization", "").removeprefix("Bearer ")
    return Call(name, dict(request.match_info), query, body, request.content_length or 0, token, port)


async def _read_body(request: web.Request) -> Json:
    if request.content_type == "application/x-www-form-urlencoded":
        return dict(await request.post())
    if request.content_type != "multipart/form-data":  # the official SDK asks for its token with no type
        return dict(json.loads(await request.read() or "{}"))
    body: Json = {}
    async for part in await request.multipart():
        if isinstance(part, BodyPartReader) and part.name:
            # An upload is known by its field, since the official SDK gives it no file name.
            data = bytes(await part.read())
            body[part.name] = data if part.name in ("file", "image") else data.decode()
    return body


def _response(call: Call, answer: Json | File | Refusal) -> web.Response:
    headers = {"X-Tt-Logid": f"log-{call.started}"}
    if isinstance(answer, Refusal):
        call.code = answer.code
        if answer.code == 99991400:
            headers |= {"x-ogw-ratelimit-limit": "50", "x-ogw-ratelimit-reset": "1"}
        return web.json_response(
            {"code": answer.code, "msg": answer.text}, status=answer.status, headers=headers
        )
    if isinstance(answer, File):
        call.code = 0
        kind = "application/json" if answer.name.endswith(".json") else "application/octet-stream"
        return web.Response(
            body=answer.data, content_type="image/png" if answer.image else kind, headers=headers
        )
    call.code = answer.get("code")
    return web.json_response(answer, status=400 if "error" in answer else 200, headers=headers)
