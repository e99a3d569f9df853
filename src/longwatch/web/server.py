"""The HTTP server, run in the runner's own event loop."""

import asyncio
import errno
import gc
import ipaddress
import logging
import socket
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from msgspec import Struct

from longwatch.core.base import tokens
from longwatch.core.base.actors import OWNER
from longwatch.errors import Code, Unavailable
from longwatch.operations import login
from longwatch.runner.loop import Runner
from longwatch.sandbox.network.ports import reserve
from longwatch.tasks import background, to_the_end
from longwatch.web.auth import Hosts
from longwatch.web.guard import App, Guard


class Ready(Struct, frozen=True):
    url: str
    token: str
    link: str  # logs a browser in, once


class _Server(uvicorn.Server):
    """Leaves signals to its process, and sleeps where uvicorn's own loop would wake ten times a second."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stopping = asyncio.Event()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        await self.stopping.wait()
        for listener in self.servers:
            listener.close()
        if self.server_state.tasks:
            await asyncio.wait(self.server_state.tasks, timeout=1)
        for connection in list(self.server_state.connections):
            connection.transport.abort()  # a polite close would wait for a reader that has stalled


@asynccontextmanager
async def open_web(
    runner: Runner, listen: str, port: int, allowed_hosts: Iterable[str] = ()
) -> AsyncIterator[Ready]:
    context = runner.context

    def load() -> App:
        from longwatch.web.app import create_app  # half a second and 20 MB, spent at the first visit

        app = create_app(context)
        gc.freeze()  # its modules are never garbage, and each search among them would hold up a page
        return app

    with _listen(listen, port) as listener, reserve(listener.getsockname()[1]):
        address, port = ipaddress.ip_address(listener.getsockname()[0]), listener.getsockname()[1]
        name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(str(address), listen)
        url = f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"
        token = await context.store.awrite(login.owner_token, OWNER, context.home)
        code = await context.store.awrite(tokens.add_link, OWNER)
        context.home.remember_web_url(url)
        guard = Guard(context, Hosts(listen, not address.is_loopback, allowed_hosts), load)
        server = _Server(
            uvicorn.Config(
                guard,
                interface="asgi3",
                lifespan="off",
                ws="none",
                log_config=None,
                log_level=logging.ERROR,
                access_log=False,  # it would hold each login link
                timeout_keep_alive=75,
                timeout_graceful_shutdown=1,
            )
        )
        serving = asyncio.create_task(server.serve([listener]))
        try:
            async with background(guard.watch()):
                yield Ready(url, token, login.link(url, code))
        finally:
            guard.close()
            server.stopping.set()
            await to_the_end(asyncio.wait_for(serving, None))


def _listen(address: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        listener = socket.create_server((address or "127.0.0.1", port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            message = "port {} is in use, perhaps by another `longwatch serve`; stop that, or add --port N"
            raise Unavailable(Code.PORT_IN_USE, message, port) from None
        message = "can't listen on {} port {} ({}); correct --listen or --port"
        raise Unavailable(Code.CANNOT_LISTEN, message, address, port, error.strerror) from None
    # Connections inherit it. Without it each small answer waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
