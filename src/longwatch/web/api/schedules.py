"""Schedules."""

from litestar import Router
from litestar.params import JSONBody

from longwatch.core.base.lookup import PAGE
from longwatch.core.base.model import Goal
from longwatch.core.base.values import Page
from longwatch.core.schedules import firings, schedules
from longwatch.core.schedules.schedules import Firing, Listed
from longwatch.operations import edit_schedule as editing
from longwatch.operations.add_schedule import ScheduleRequest, schedule_spec
from longwatch.operations.edit_schedule import ScheduleChange
from longwatch.web.api.folders import require_absolute
from longwatch.web.api.routes import Id, Limit, Offset, add, delete, get, handlers_in, owner_only, patch, post
from longwatch.web.caller import Calling


@get("/schedules")
async def list_schedules(caller: Calling, limit: Limit = PAGE, offset: Offset = 0) -> Page[Listed]:
    return await caller.read(schedules.list_schedules, limit, offset)


@add("/schedules")
async def add_schedule(caller: Calling, data: JSONBody[ScheduleRequest]) -> Listed:
    """A goal's fields, with either `cron` and `zone`, or `every` in seconds."""
    require_absolute(data.dir, *data.allow_write)
    if data.issue is not None:
        from longwatch.github.asking import with_issue, with_site

        data = await with_site(caller, with_issue, caller.actor, data)
    spec = await caller.read(schedule_spec, caller.home, caller.settings, data)
    return await caller.write(schedules.add_schedule, spec, data.hidden_checks or ())


@get("/schedules/{id:str}")
async def show_schedule(caller: Calling, id: Id) -> Listed:
    return await caller.read(schedules.show_schedule, id)


@patch("/schedules/{id:str}")
async def edit_schedule(caller: Calling, id: Id, data: JSONBody[ScheduleChange]) -> Listed:
    require_absolute(*data.allow_write)
    return await caller.write(editing.edit_schedule, caller.home, caller.settings, id, data)


@post("/schedules/{id:str}/pause")
async def pause_schedule(caller: Calling, id: Id) -> Listed:
    return await caller.write(schedules.pause_schedule, id)


@post("/schedules/{id:str}/resume")
async def resume_schedule(caller: Calling, id: Id) -> Listed:
    """Go on from the next due time. Nothing catches up."""
    return await caller.write(schedules.resume_schedule, id)


@add("/schedules/{id:str}/run")
async def run_schedule(caller: Calling, id: Id) -> Goal:
    """Start a run now, without trying `when`."""
    return await caller.write(firings.run_now, id)


@get("/schedules/{id:str}/history")
async def list_firings(caller: Calling, id: Id, limit: Limit = PAGE, offset: Offset = 0) -> Page[Firing]:
    """What came of each due time."""
    return await caller.read(schedules.history, id, limit, offset)


@delete("/schedules/{id:str}")
async def remove_schedule(caller: Calling, id: Id) -> Listed:
    return await caller.write(schedules.remove_schedule, id)


router = Router("/", tags=["schedules"], guards=[owner_only], route_handlers=handlers_in(globals()))
