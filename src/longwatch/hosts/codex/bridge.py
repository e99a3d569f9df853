"""Joins Codex to `codex-exec-server`, which runs its commands and edits inside the turn's sandbox.

Codex dials a WebSocket, and the sandbox may have no network. So each message is carried to the server's
standard input as one line, and each line of its output back as one message.
"""

import asyncio
import logging
import os
import secrets
import shutil
import socket
import sys
from contextlib import ExitStack, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any, Self

import msgspec
from codex_cli_bin import bundled_package_dir
from websockets.asyncio.server import Server, ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from longwatch.hosts.codex.messages import Envelope
from longwatch.hosts.failures import Failure, HostError
from longwatch.hosts.sandboxed import TurnSandbox
from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.keeper import LINE_LIMIT
from longwatch.sandbox.network.ports import reserve
from longwatch.sandbox.start import Program
from longwatch.tasks import first_of, wait_at_most

_REDIAL_LIMIT = 0.02  # seconds; it takes about 0.001
# Codex would watch for skills to add to a later turn. Linux takes 10 ms to end a process that has a watch.
_WATCH = b'"method":"fs/watchMissing"'
# The server would watch for them too, unless it finds a file in place of its folder of plugins.
_NO_PLUGINS = ': >"$CODEX_HOME/plugins"; '
_QUIET = logging.Logger("longwatch.bridge", logging.CRITICAL)  # any local program can knock on the port


class Bridge:
    """One turn's bridge. It carries one connection ever, so Codex can't redial its way into anything else."""

    def __init__(self, sandbox: TurnSandbox, folder: Path) -> None:
        self.sandbox = sandbox
        self.id = f"longwatch-{secrets.token_hex(8)}"
        self.broken: asyncio.Future[HostError] = asyncio.get_running_loop().create_future()
        self._folder = folder
        self._token = secrets.token_hex()
        self._dialled = self._closing = False
        self._turned_away = asyncio.Event()
        self._server: Server | None = None
        self._reserved = ExitStack()
        self._codex: ServerConnection | None = None
        sandbox.ended.add_done_callback(self._on_end)

    @classmethod
    async def open(cls, confinement: Confinement) -> Self:
        bridge = cls(
            await TurnSandbox.start(_exec_server(confinement), confinement), confinement.folder.resolve()
        )
        try:
            bridge._server = await serve(
                bridge._carry,
                "127.0.0.1",
                0,
                process_request=bridge._admit,
                compression=None,
                ping_interval=None,
                max_size=LINE_LIMIT,
                logger=_QUIET,
            )
            bridge._reserved.enter_context(reserve(bridge._port))
        except BaseException:
            await bridge.close()
            raise
        return bridge

    @property
    def _port(self) -> int:
        assert self._server
        return int(next(iter(self._server.sockets)).getsockname()[1])

    @property
    def registration(self) -> dict[str, Any]:
        """The parameters of `environment/add`."""
        return {
            "environmentId": self.id,
            "execServerUrl": f"ws://127.0.0.1:{self._port}",
            "authBearerToken": self._token,
        }

    @property
    def environments(self) -> list[dict[str, str]]:
        """The `environments` to name at each `turn/start`, since a resumed thread forgets them."""
        return [{"environmentId": self.id, "cwd": str(self._folder)}]

    async def close(self, codex_gone: "asyncio.Future[Any] | None" = None) -> None:
        """A Codex that lives on redials at once, and then for 45 seconds unless it is turned away."""
        self._closing = True
        if self._codex:
            self._codex.transport.abort()  # a Codex that hangs would not answer a farewell
        await self.sandbox.close()
        if self._codex and codex_gone:
            await first_of(wait_at_most(_REDIAL_LIMIT, self._turned_away), asyncio.wait([codex_gone]))
        if self._server:
            self._server.close()
        self._reserved.close()

    def _on_end(self, ended: "asyncio.Task[HostError]") -> None:
        if not ended.cancelled():
            self._break(ended.result())

    def _break(self, error: HostError) -> None:
        if not self.broken.done():
            self.broken.set_result(error)

    def _admit(self, connection: ServerConnection, request: Request) -> Response | None:
        shown = "".join(request.headers.get_all("Authorization")).encode(errors="replace")
        taken = self._dialled and not self._closing
        if taken or not secrets.compare_digest(shown, f"Bearer {self._token}".encode()):
            return connection.respond(HTTPStatus.UNAUTHORIZED, "")
        self._dialled = True
        return None

    async def _carry(self, codex: ServerConnection) -> None:
        if self._closing:
            return await self._turn_away(codex)
        self._codex, keeper = codex, self.sandbox.keeper
        answering = asyncio.create_task(self._carry_back(codex))
        try:
            with suppress(ConnectionClosed):
                while True:
                    _acknowledge_at_once(codex)
                    message = await codex.recv(decode=False)
                    if _WATCH in message[:100]:
                        await _refuse(codex, message, "this sandbox lasts for one turn")
                        continue
                    with suppress(ConnectionError):  # the sandbox has ended, and says why
                        keeper.stdin.write(message + b"\n")
                        await keeper.stdin.drain()
        finally:
            answering.cancel()
            self._break(HostError(Failure.CRASHED, "Codex lost its connection to the sandbox; try again"))

    async def _turn_away(self, codex: ServerConnection) -> None:
        with suppress(ConnectionClosed, msgspec.DecodeError):
            await _refuse(codex, await codex.recv(decode=False), "this sandbox has ended")
        self._turned_away.set()

    async def _carry_back(self, codex: ServerConnection) -> None:
        try:
            while (line := await self.sandbox.keeper.stdout.readline()).endswith(b"\n"):
                await codex.send(line[:-1], text=True)
        except (ConnectionClosed, ValueError):
            codex.transport.abort()


async def _refuse(codex: ServerConnection, request: bytes, why: str) -> None:
    id = msgspec.json.decode(request, type=Envelope).id
    await codex.send(msgspec.json.encode({"id": id, "error": {"code": -32600, "message": why}}), text=True)


def _acknowledge_at_once(codex: ServerConnection) -> None:
    """Codex holds a message back until its last is acknowledged, which Linux would put off for 40 ms."""
    if sys.platform == "linux":
        with suppress(OSError):  # it has hung up
            codex.transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


def _exec_server(confinement: Confinement) -> Program:
    package = bundled_package_dir().resolve()
    command = [str(package / "bin/codex-exec-server"), "--listen", "stdio"]
    # It reads settings in its home, and puts `apply_patch` there. Each sandbox has an empty /dev/shm.
    home = {"CODEX_HOME": "/dev/shm"} if os.path.isdir("/dev/shm") else {}
    if bash := shutil.which("bash", path="/bin:/usr/bin"):
        # Under its own name, an agent's `pkill -f server` or `pkill -f python` would end the sandbox.
        command = [bash, "-c", _NO_PLUGINS * bool(home) + 'exec -a sandbox "$@"', "bash", *command]
    return Program(command=command, files=[package], env=home, keep_caches=True)
