"""Schedules, and what came of each due time."""

from litestar import get

from longwatch.core.base.lookup import PAGE
from longwatch.core.schedules import schedules
from longwatch.store.transaction import Transaction
from longwatch.web.api.routes import Id, Offset
from longwatch.web.caller import AnyRequest, Calling
from longwatch.web.pages import places
from longwatch.web.pages.rendering import Html, Values, page


@get("/schedules")
async def schedule_list(request: AnyRequest, caller: Calling, offset: Offset = 0) -> Html:
    def read(tx: Transaction) -> Values:
        found = schedules.list_schedules(tx, PAGE, offset)
        return {"found": found, "offset": offset, **places.choices(tx, caller.context)}

    return await page(request, caller, "schedules", read)


@get("/schedules/{id:str}")
async def history(request: AnyRequest, caller: Calling, id: Id, offset: Offset = 0) -> Html:
    def read(tx: Transaction) -> Values:
        found = schedules.history(tx, id, PAGE, offset)
        return {"schedule": schedules.show_schedule(tx, id), "found": found, "offset": offset}

    return await page(request, caller, "schedule", read)


handlers = [schedule_list, history]
