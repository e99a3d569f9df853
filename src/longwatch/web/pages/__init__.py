"""The pages. They read through core, and their forms call `/api`, so they hold no rule."""

from litestar import Router

from longwatch.web.pages import assets, conversations, goals, replies, schedules, service

router = Router(
    "/",
    route_handlers=[
        assets.asset,
        *(
            handler
            for area in (service, goals, conversations, schedules, replies)
            for handler in area.handlers
        ),
    ],
    include_in_schema=False,
)
