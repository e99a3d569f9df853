"""The server's side of the long connection: pushes events, waits for ACKs, and pushes again."""

import asyncio
import base64
import itertools
import json
import random
import time
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import WSMsgType, web

from longwatch.testing.lark.faults import Call, Refusal
from longwatch.testing.lark.wire import CONTROL, DATA, Frame
from longwatch.testing.lark.world import App, Json, Message, World

_SERVICE = 7


@dataclass(eq=False)
class Push:
    """One event on its way to one App. Times are by `time.monotonic`."""

    app: App
    type: str
    payload: bytes
    message: Message | None = None  # the one that it is about
    sent: list[float] = field(default_factory=list)  # each attempt
    codes: list[int] = field(default_factory=list)  # of each ACK
    acked: float | None = None  # the first with code 200
    answer: Json | None = None  # to a press
    given_up: bool = False


@dataclass(eq=False)
class Connection:
    app: App
    socket: web.WebSocketResponse
    transport: asyncio.Transport
    silent: bool = False
    pings: int = 0

    async def send(self, data: bytes) -> None:
        if not self.silent:
            with suppress(ConnectionError):
                await self.socket.send_bytes(data)


class Gateway:
    def __init__(self, world: World) -> None:
        self._world = world
        self.url = ""
        self.connections: list[Connection] = []
        self._tickets: dict[str, App] = {}
        self._awaited: dict[int, tuple[Push, asyncio.Future[int]]] = {}  # by the frames' sequence number
        self._sequence = itertools.count(1)
        self._connected = asyncio.Condition()
        self._random = random.Random(0)

    def of(self, app: App) -> list[Connection]:
        return [connection for connection in self.connections if connection.app is app]

    def endpoint(self, call: Call) -> Json:
        app = self._world.apps.get(call.body.get("AppID", ""))
        if not app or app.secret != call.body.get("AppSecret"):
            raise Refusal(1000040345, "app_id or app_secret is invalid", 200)
        ticket = self._world.new_id("ticket")
        self._tickets[ticket] = app
        url = f"ws{self.url.removeprefix('http')}/ws/v2?device_id=1&service_id={_SERVICE}&ticket={ticket}"
        return {"code": 0, "msg": "", "data": {"URL": url, "ClientConfig": self._config()}}

    async def serve(self, request: web.Request) -> web.StreamResponse:
        app = self._tickets.pop(request.query.get("ticket", ""), None)
        if not app or not app.enabled:
            return web.Response(status=403, headers={"handshake-status": "403", "handshake-msg": "forbidden"})
        if len(self.of(app)) >= self._world.behaviour.max_connections:
            why = {"handshake-msg": "too many connections", "handshake-autherrcode": "1000040350"}
            return web.Response(status=400, headers={"handshake-status": "514", **why})
        assert request.transport
        connection = Connection(app, web.WebSocketResponse(), request.transport)
        await connection.socket.prepare(request)
        with self._world.changed:
            self.connections.append(connection)
            self._world.changed.notify_all()
        try:
            async with self._connected:
                self._connected.notify_all()
            async for received in connection.socket:
                if received.type is WSMsgType.BINARY and not connection.silent:
                    await self._receive(connection, Frame.decode(received.data))
        finally:
            with self._world.changed:
                if connection in self.connections:
                    self.connections.remove(connection)
                self._world.changed.notify_all()
        return connection.socket

    async def deliver(self, push: Push, was_connected: bool) -> None:
        behaviour, is_press = self._world.behaviour, push.type == "card.action.trigger"
        if not was_connected and behaviour.replays_missed and not is_press:
            async with self._connected:
                await self._connected.wait_for(lambda: self.of(push.app))
            was_connected = True
        if was_connected and not await self._attempt(push):
            for pause in () if is_press else behaviour.redelivery:
                await asyncio.sleep(pause)
                if await self._attempt(push):
                    break
        with self._world.changed:
            push.given_up = push.acked is None
            self._world.changed.notify_all()

    async def _attempt(self, push: Push) -> bool:
        if not (connections := self.of(push.app)):
            return False
        connection, sequence = self._random.choice(connections), next(self._sequence)
        size = self._world.behaviour.frame_size
        parts = [push.payload[start : start + size] for start in range(0, len(push.payload), size)]
        headers = {
            "type": "event",
            "message_id": f"frame-{sequence}",
            "sum": str(len(parts)),
            "trace_id": "1",
        }
        ack = asyncio.get_running_loop().create_future()
        self._awaited[sequence] = push, ack
        push.sent.append(time.monotonic())
        for index, part in reversed(list(enumerate(parts))):
            await connection.send(
                Frame(sequence, _SERVICE, DATA, headers | {"seq": str(index)}, part).encode()
            )
        await asyncio.wait([ack], timeout=self._world.behaviour.ack_timeout)
        del self._awaited[sequence]
        return ack.done() and ack.result() == 200

    async def _receive(self, connection: Connection, frame: Frame) -> None:
        if frame.method == CONTROL and frame.headers.get("type") == "ping" and frame.service == _SERVICE:
            connection.pings += 1
            pong = Frame(0, _SERVICE, CONTROL, {"type": "pong"}, json.dumps(self._config()).encode())
            await connection.send(pong.encode())
        with self._world.changed:
            if frame.method == DATA and frame.sequence in self._awaited:
                self._acknowledge(*self._awaited[frame.sequence], json.loads(frame.payload))
            self._world.changed.notify_all()

    def _acknowledge(self, push: Push, ack: asyncio.Future[int], result: Json) -> None:
        push.codes.append(result["code"])
        if not ack.done():
            ack.set_result(result["code"])
        if result["code"] != 200:
            return
        push.acked = time.monotonic()
        if result.get("data"):
            push.answer = answer = json.loads(base64.b64decode(result["data"]))
            if push.message and answer.get("card"):
                push.message.rewrite(json.dumps(answer["card"]["data"]))

    def _config(self) -> Json:
        reconnect = {"ReconnectCount": -1, "ReconnectInterval": 90, "ReconnectNonce": 25}
        return {"PingInterval": self._world.behaviour.ping_interval, **reconnect}
