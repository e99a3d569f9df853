"""Serves longwatch's tools over MCP to the bridge that an ACP agent starts."""

import asyncio
import itertools
import secrets
import sys
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress

from acp import RequestError
from acp.connection import Connection

from longwatch import __version__
from longwatch.hosts.acp import bridge
from longwatch.hosts.pipe import Json
from longwatch.hosts.protocol import Tool, ToolResult
from longwatch.sandbox.network.ports import reserve
from longwatch.tasks import OwnedTasks, background

_MCP_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")  # alike in what is served here
_TOKEN_LIMIT = 10.0  # seconds
HEARTBEAT = 10.0


class ToolServer:
    """Serves the tools on loopback, which the agent shares with us, to the holder of the token alone."""

    def __init__(
        self,
        tools: tuple[Tool, ...],
        call: Callable[[str, Json], Awaitable[ToolResult]],
        on_bridge: Callable[[], None],
    ) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._call = call
        self._on_bridge = on_bridge
        self._token = secrets.token_hex()
        self._server: asyncio.Server | None = None
        self._reserved = ExitStack()
        self._bridges = OwnedTasks()

    async def start(self) -> Json:
        """Listen, and give the entry for a session's `mcpServers`. Agents put its name before each tool's."""
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        port = self._server.sockets[0].getsockname()[1]
        self._reserved.enter_context(reserve(port))
        return {
            "name": "longwatch",
            "command": sys.executable,
            "args": ["-I", "-S", bridge.__file__, str(port)],
            "env": [{"name": bridge.TOKEN_VARIABLE, "value": self._token}],
        }

    async def close(self) -> None:
        if self._server:
            self._server.close()
        self._reserved.close()
        await self._bridges.cancel()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._bridges.start(self._serve(reader, writer)).add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def handle(method: str, params: Json | None, is_notification: bool) -> Json | None:
            return None if is_notification else await self._answer(method, params or {}, connection)

        with suppress(OSError, asyncio.IncompleteReadError):
            token = await asyncio.wait_for(reader.readexactly(len(self._token)), _TOKEN_LIMIT)
            if secrets.compare_digest(token, self._token.encode()):
                self._on_bridge()
                async with Connection(handle, writer, reader) as connection:
                    await connection.main_loop()

    async def _answer(self, method: str, params: Json, connection: Connection) -> Json:
        match method:
            case "initialize":
                asked = params.get("protocolVersion")
                return {
                    "protocolVersion": asked if asked in _MCP_VERSIONS else _MCP_VERSIONS[-1],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "longwatch", "version": __version__},
                }
            case "ping":
                return {}
            case "tools/list":
                return {
                    "tools": [
                        {"name": tool.name, "description": tool.description, "inputSchema": tool.schema}
                        for tool in self._tools.values()
                    ]
                }
            case "tools/call" if params.get("name") in self._tools:
                result = await self._call_with_heartbeat(params, connection)
                return {"content": [{"type": "text", "text": result.text}], "isError": not result.ok}
            case "tools/call":
                raise RequestError.invalid_params({"name": params.get("name")})
        raise RequestError.method_not_found(method)

    async def _call_with_heartbeat(self, params: Json, connection: Connection) -> ToolResult:
        """Call a tool, reporting progress, since checks can outlast an agent's patience with silence."""

        async def beat(token: object) -> None:
            for count in itertools.count(1):
                await asyncio.sleep(HEARTBEAT)
                progress = {"progressToken": token, "progress": count}
                with suppress(OSError):  # the call goes on, even if its caller has gone
                    await connection.send_notification("notifications/progress", progress)

        token = params.get("_meta", {}).get("progressToken")
        async with background(*([] if token is None else [beat(token)])):
            return await self._call(params["name"], params.get("arguments") or {})
