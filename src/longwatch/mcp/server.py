"""Serves the tools over standard input and output. It uses the store itself, so it needs no `serve`."""

import asyncio
import itertools
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from longwatch import __version__
from longwatch.core.base.actors import Actor
from longwatch.home import Home
from longwatch.mcp.tools import READ_ONLY, offers
from longwatch.store.database import Store
from longwatch.tasks import background

_INSTRUCTIONS = (
    "longwatch holds this person's goals and todos. To work on a goal: claim_todo, do what its brief says in "
    "its folder, then finish_todo. longwatch runs the checks itself, and only then is a todo done. Repeat "
    "until claim_todo gives no todo. Only the owner can answer a gate, or change a goal or its checks."
)
_HEARTBEAT_SECONDS = 10
Request = ServerRequestContext[Any]


async def serve_mcp(home: Home, store: Store, name: str) -> None:
    offered = {offer.tool.name: offer for offer in offers(home, store, Actor("worker", name))}
    tools = [
        types.Tool(
            name=offer.tool.name,
            description=offer.tool.description,
            input_schema={"properties": {}, **offer.tool.schema},
            annotations=types.ToolAnnotations(
                read_only_hint=offer.tool.name in READ_ONLY, destructive_hint=False, open_world_hint=False
            ),
        )
        for offer in offered.values()
    ]

    async def list_tools(_: Request, __: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(request: Request, call: types.CallToolRequestParams) -> types.CallToolResult:
        if call.name not in offered:
            raise MCPError(types.INVALID_PARAMS, f"there is no tool {call.name!r}; list the tools")
        async with background(_report_progress(request)):
            result = await offered[call.name].call(call.arguments or {})
        return types.CallToolResult(content=[types.TextContent(text=result.text)], is_error=not result.ok)

    server = Server(
        "longwatch",
        version=__version__,
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


async def _report_progress(request: Request) -> None:
    """Send a heartbeat, since checks can outlast a client's patience with a silent tool."""
    for beat in itertools.count(1):
        await asyncio.sleep(_HEARTBEAT_SECONDS)
        await request.session.report_progress(beat)
