"""The simulator's HTTP server, on a thread of its own, with its log of calls and its scripted faults."""

import asyncio
from dataclasses import dataclass

from aiohttp import web

from longwatch.testing.chats import ChatServer, Fault, LoggedCall
from longwatch.testing.slack.blocks import Json, Refusal
from longwatch.testing.slack.methods import METHODS, Methods
from longwatch.testing.slack.sockets import Sockets
from longwatch.testing.slack.world import World


@dataclass(eq=False)
class Call(LoggedCall):
    """A method, an "upload" or a "download"."""

    args: Json
    token: str
    error: str | None = None

    @property
    def outcome(self) -> object:
        return self.error or "ok"


class Server(ChatServer[Call]):
    def __init__(self, world: World) -> None:
        super().__init__("Slack", world.changed, ("upload", "download", *METHODS), largest_body=2**28)
        self.sockets = Sockets(world, self.loop)
        self._world, self._methods = world, Methods(world, self.sockets)
        self.router.add_route("*", "/api/{method}", self._serve)
        self.router.add_post("/upload/v1/{file}", self._serve)
        self.router.add_get("/files-pri/{file}/{title}", self._serve)
        self.router.add_get("/link/", self.sockets.serve)

    async def _serve(self, request: web.Request) -> web.Response:
        try:
            call = await _read(request)
        except ConnectionError:  # its client left halfway
            return web.Response(status=400)
        with self.answering(call) as fault:
            await asyncio.sleep(self._world.behaviour.latency / 2)
            response = await self._strike(call, fault, request) if fault else self._perform(call)
            await asyncio.sleep(self._world.behaviour.latency / 2)
            return response

    async def _strike(self, call: Call, fault: Fault[Call], request: web.Request) -> web.Response:
        early = self._perform(call) if fault.done else None
        if isinstance(fault.effect, Refusal):
            return _refuse(call, fault.effect)
        if fault.effect == "hold":
            await fault.until_released()
            return self._perform(call) if early is None else early
        if fault.effect == "drop" and request.transport:
            request.transport.abort()
        return web.Response(status=502, text="<h1>Bad gateway</h1>", content_type="text/html")

    def _perform(self, call: Call) -> web.Response:
        with self._world.changed:
            self._world.changed.notify_all()
            app = self._methods.holder(call.token)
            if call.name in ("upload", "download"):
                return self._transfer(
                    call, bool(app and call.token not in app.revoked and "files:read" in app.scopes)
                )
            try:
                response = web.json_response(self._methods.call(call.name, call.token, call.args))
            except Refusal as refusal:
                return _refuse(call, refusal)
            response.headers["x-oauth-scopes"] = ",".join(sorted(app.scopes)) if app else ""
            return response

    def _transfer(self, call: Call, may_read: bool) -> web.Response:
        file = self._world.files.get(call.args["file"])
        if file is None:
            return web.Response(status=404)
        if call.name == "upload":
            file.data = call.args["data"]
            return web.Response(text=f"OK - {len(file.data)}")
        if not may_read:  # Slack sends the caller to its page for signing in
            return web.Response(status=302, headers={"Location": f"{self._world.url}/?redir={file.id}"})
        return web.Response(body=file.data)


async def _read(request: web.Request) -> Call:
    args: Json = {**request.query, **request.match_info}
    name = args.pop("method", None) or ("upload" if request.method == "POST" else "download")
    if request.content_type == "application/json":
        args |= await request.json()
    elif form := await request.post():
        args |= {
            ("data" if isinstance(value, web.FileField) else key): (
                value.file.read() if isinstance(value, web.FileField) else value
            )
            for key, value in form.items()
        }
    elif name == "upload":
        args["data"] = await request.read()
    token = request.headers.get("Authorization", "").removeprefix("Bearer ")
    return Call(name, args, token or args.get("token", ""))


def _refuse(call: Call, refusal: Refusal) -> web.Response:
    call.error = refusal.body["error"]
    headers = {} if refusal.wait is None else {"Retry-After": str(refusal.wait)}
    return web.json_response(refusal.body, status=refusal.status, headers=headers)
