"""The simulator's HTTP server, on a thread of its own: long polls, a log of calls and scripted faults."""

import asyncio
import json
import time
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote

from aiohttp import web

from longwatch.testing.chats import ChatServer, LoggedCall
from longwatch.testing.telegram.methods import Methods
from longwatch.testing.telegram.world import Bot, File, Json, Refusal, World

NAMES = ("getUpdates", *(name for name in vars(Methods) if "_" not in name))
_WEBHOOK = "Conflict: can't use getUpdates method while webhook is active"
_RIVAL = "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running"
_JSON_FIELDS = ("entities", "caption_entities", "reply_markup", "reply_parameters", "reaction", "commands")


@dataclass(eq=False)
class Call(LoggedCall):
    args: Json  # an upload is its name and its bytes
    token: str
    status: int | None = None

    @property
    def outcome(self) -> object:
        return self.status


class Server(ChatServer[Call]):
    def __init__(self, world: World) -> None:
        super().__init__("Telegram", world.changed, NAMES, largest_body=64 * 2**20, handler_cancellation=True)
        self._world, self._methods = world, Methods(world)
        self._news = asyncio.Event()
        self.router.add_route("*", "/bot{token}/{method}", self._serve)
        self.router.add_get("/file/bot{token}/{path:.+}", self._serve)

    def wake(self) -> None:
        """Have the open polls, and whoever waits, look again. Call it with the world's lock."""
        self._world.changed.notify_all()
        self.loop.call_soon_threadsafe(self._wake_polls)

    def _wake_polls(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    async def _serve(self, request: web.Request) -> web.Response:
        call = Call(
            request.match_info.get("method", "download"), await _args(request), request.match_info["token"]
        )
        # Only a poll ends when its client leaves. Any other call goes on to have its effect.
        work = self._respond(call, request)
        return await (work if call.name == "getUpdates" else asyncio.shield(work))

    async def _respond(self, call: Call, request: web.Request) -> web.Response:
        with self.answering(call) as fault:
            effect = fault.effect if fault else None
            await asyncio.sleep(self._world.behaviour.latency / 2)
            answer = await self._perform(call) if not fault or fault.done else None
            if fault and effect == "hold":
                await fault.until_released()
                answer = answer if fault.done else await self._perform(call)
            await asyncio.sleep(self._world.behaviour.latency / 2)
            if "drop" in (effect, answer) and request.transport:
                request.transport.abort()
            if effect in ("drop", "garble") or answer == "drop":  # as a proxy's page would, it names the path
                response = web.Response(status=502, text=f"<html>Bad Gateway: {request.path}</html>")
            else:
                response = _response(effect if isinstance(effect, Refusal) else answer)
            call.status = response.status
            return response

    async def _perform(self, call: Call) -> object:
        try:
            if call.name not in NAMES:
                raise Refusal(404, "Not Found")
            if call.name == "getUpdates":
                return await self._poll(call)
            with self._world.changed:
                self._world.changed.notify_all()
                return getattr(self._methods, call.name)(self._bot(call), call.args)
        except Refusal as refusal:
            return refusal

    def _bot(self, call: Call) -> Bot:
        if bot := next((bot for bot in self._world.bots if bot.token == call.token), None):
            if bot.webhook and call.name == "getUpdates":
                raise Refusal(409, _WEBHOOK)
            return bot
        raise Refusal(401, "Unauthorized")

    async def _poll(self, call: Call) -> list[Json] | str:
        offset, timeout = int(call.args.get("offset") or 0), int(call.args.get("timeout", 0))
        limit, behaviour = min(int(call.args.get("limit", 100)), 100), self._world.behaviour
        with self._world.changed:
            bot, now = self._bot(call), time.monotonic()
            bot.allowed = call.args.get("allowed_updates", bot.allowed)
            if behaviour.rate_limits and offset == bot.last_poll[0]:  # a client that spins is slowed down
                timeout = max(timeout, 3) if now < bot.last_poll[1] + 3 else timeout
                limit = 1 if now < bot.last_poll[1] + 0.5 else limit
            bot.last_poll = offset, now
            if not (behaviour.checks_offsets and offset > bot.next_update + 10):
                while bot.queue and bot.queue[0].id < offset:
                    bot.queue.pop(0).confirmed = now
            self.wake()
            if (updates := self._methods.waiting_updates(bot)) or not timeout:
                return updates[:limit]
            bot.poll = call
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(timeout, 50)):
                    while True:
                        with self._world.changed:
                            if self._bot(call).poll is None:
                                return "drop"
                            if bot.poll is not call:
                                raise Refusal(409, _RIVAL)
                            if updates := self._methods.waiting_updates(bot):
                                return updates[:limit]
                        await self._news.wait()
            return []
        finally:
            with self._world.changed:
                bot.poll = None if bot.poll is call else bot.poll


async def _args(request: web.Request) -> Json:
    """Read the arguments from the query, and from JSON or a form."""
    args: Json = {**request.query, **request.match_info}
    if request.content_type == "application/json":
        return args | dict(await request.json())
    for name, value in (await request.post()).items():
        if isinstance(value, web.FileField):
            with value.file:
                args[name] = unquote(value.filename), value.file.read()
        else:
            args[name] = json.loads(value) if name in (*_JSON_FIELDS, "allowed_updates") else value
    attached = {name: value for name, value in args.items() if name in ("document", "photo")}
    return args | {name: args[value[9:]] for name, value in attached.items() if value[:9] == "attach://"}


def _response(answer: object) -> web.Response:
    if isinstance(answer, File):
        return web.Response(body=answer.data)
    if isinstance(answer, Refusal):
        more = {"parameters": answer.parameters} if answer.parameters else {}
        refusal = {"ok": False, "error_code": answer.status, "description": answer.text}
        return web.json_response(refusal | more, status=answer.status)
    return web.json_response({"ok": True, "result": answer})
