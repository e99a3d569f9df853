"""Listens on a sandbox's own loopback, and carries what is allowed to this machine's network."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from functools import partial

from longwatch.errors import Forbidden
from longwatch.home import Home
from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.environment import proxy_port
from longwatch.sandbox.keeper import Keeper
from longwatch.sandbox.network import sockets_main
from longwatch.sandbox.network.ports import require_grantable
from longwatch.sandbox.network.proxy import Proxy
from longwatch.sandbox.network.streams import Stream, connect, look_up, splice
from longwatch.sandbox.preludes import Prelude
from longwatch.tasks import background, log_failure

Handler = Callable[[Stream, ExitStack], Awaitable[None]]

_LOOPBACK = ("127.0.0.1", "::1")  # in the order in which `sockets_main` sends a port's sockets
_MOST_CONNECTIONS = 200  # at once; each takes two of the runner's files. More wait their turn


class Gateway(Prelude):
    def __init__(self, confinement: Confinement, on_refusal: Callable[[str], object]) -> None:
        self._home = Home(confinement.state)
        self._handlers: dict[int, Handler] = {
            port: partial(self._to_port, port) for port in confinement.ports
        }
        if confinement.domains:
            self._handlers[proxy_port(confinement)] = Proxy(self._home, confinement.domains, on_refusal).serve
        self._room = asyncio.Semaphore(_MOST_CONNECTIONS)
        super().__init__(sockets_main.__file__, str(len(self._handlers)))

    async def attend(self, keeper: Keeper, channel: socket.socket) -> None:
        listeners: dict[socket.socket, Handler] = {}
        with ExitStack() as opened:
            for port, handler in self._handlers.items():
                for host in _LOOPBACK:
                    await self.readable(channel)
                    for file in socket.recv_fds(channel, 1, 1)[1]:
                        if _listen(listener := opened.enter_context(socket.socket(fileno=file)), host, port):
                            listeners[listener] = handler
            channel.send(b".")
            keeper.accompany(self._serve(listeners), opened.pop_all())

    async def _serve(self, listeners: dict[socket.socket, Handler]) -> None:
        async with background() as group:
            for listener, handler in listeners.items():
                group.create_task(self._accept(listener, handler, group))

    async def _accept(self, listener: socket.socket, handler: Handler, group: asyncio.TaskGroup) -> None:
        while True:
            await self.readable(listener)
            await self._room.acquire()
            try:
                client, _ = listener.accept()
            except OSError:  # it has gone again, or the runner is out of files for now
                self._room.release()
                await asyncio.sleep(0.1)
            else:
                task = group.create_task(_handle(client, handler))
                task.add_done_callback(partial(self._end, client))

    def _end(self, client: socket.socket, _: object) -> None:
        asyncio.get_running_loop().call_soon(client.close)  # after its transport has let go of it
        self._room.release()

    async def _to_port(self, port: int, client: Stream, opened: ExitStack) -> None:
        server = await connect(_LOOPBACK, port, opened)
        with suppress(Forbidden):  # asked once connected, so that no change of listener can slip between
            await look_up(require_grantable, self._home, port)
            await splice(client, server)


def _listen(listener: socket.socket, host: str, port: int) -> bool:
    listener.set_inheritable(False)
    try:
        listener.bind((host, port))
    except OSError:
        if listener.family == socket.AF_INET:
            raise
        return False  # IPv6 is turned off
    listener.setblocking(False)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.listen(socket.SOMAXCONN)
    return True


async def _handle(client: socket.socket, handler: Handler) -> None:
    """Serve one connection, whose fault must not end the others."""
    try:
        with ExitStack() as opened, suppress(OSError):
            await handler(Stream(*await asyncio.open_connection(sock=client)).close_with(opened), opened)
    except Exception as error:
        log_failure("a sandbox's connection", error)
