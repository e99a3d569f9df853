"""The HTTP API. Each handler parses, calls an operation and returns its result."""

from litestar import Router

from longwatch.web.api import (
    conversations,
    events,
    goals,
    lark,
    overview,
    schedules,
    todos,
    tokens,
    workspaces,
)

router = Router(
    "/api",
    route_handlers=[
        area.router
        for area in (overview, goals, todos, conversations, events, schedules, workspaces, lark, tokens)
    ],
)
