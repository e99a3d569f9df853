"""Schedules."""

from litestar import Router
from litestar.params import JSONBody

from longwatch.core.base.lookup import PAGE
from longwatch.core.base.model import Page
from longwatch.core.schedules import schedules
from longwatch.core.schedules.schedules import Firing, Listed
from longwatch.operations.add_schedule import ScheduleRequest, schedule_spec
from longwatch.web.api.folders import require_absolute
from longwatch.web.api.routes import Id, Limit, Offset, add, delete, get, handlers_in, owner_only
from longwatch.web.caller import Calling


@get("/schedules")
async def list_schedules(caller: Calling, limit: Limit = PAGE, offset: Offset = 0) -> Page[Listed]:
    return await caller.read(schedules.list_schedules, limit, offset)


@add("/schedules")
async def add_schedule(caller: Calling, data: JSONBody[ScheduleRequest]) -> Listed:
    """A goal's fields, with either `cron` and `zone`, or `every` in seconds."""
    require_absolute(data.dir, *data.allow_write)
    spec = await caller.read(schedule_spec, caller.home, caller.settings, data)
    return await caller.write(schedules.add_schedule, spec, data.hidden_checks or ())


@get("/schedules/{id:str}")
async def show_schedule(caller: Calling, id: Id) -> Listed:
    return await caller.read(schedules.show_schedule, id)


@get("/schedules/{id:str}/history")
async def list_firings(caller: Calling, id: Id, limit: Limit = PAGE, offset: Offset = 0) -> Page[Firing]:
    """What came of each due time."""
    return await caller.read(schedules.history, id, limit, offset)


@delete("/schedules/{id:str}")
async def remove_schedule(caller: Calling, id: Id) -> Listed:
    return await caller.write(schedules.remove_schedule, id)


router = Router("/", tags=["schedules"], guards=[owner_only], route_handlers=handlers_in(globals()))
