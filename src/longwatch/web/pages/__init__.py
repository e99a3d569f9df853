"""The pages. They read through core, and their forms call `/api`, so they hold no rule."""

from litestar import Router

from longwatch.web.api.routes import handlers_in
from longwatch.web.pages import assets, conversations, goals, replies, review, schedules, service

_MODULES = (assets, service, goals, review, conversations, schedules, replies)
router = Router(
    "/",
    route_handlers=[each for module in _MODULES for each in handlers_in(vars(module))],
    include_in_schema=False,
)
