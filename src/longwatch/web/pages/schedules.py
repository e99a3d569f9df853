"""Schedules, and what came of each due time."""

from litestar import get

from longwatch.core.base.lookup import PAGE
from longwatch.core.schedules import schedules
from longwatch.store.transaction import Transaction
from longwatch.web.api.routes import Id, Offset
from longwatch.web.caller import Calling
from longwatch.web.pages import forms
from longwatch.web.pages.rendering import Html, Values, page


@get("/schedules")
async def schedule_list(caller: Calling, offset: Offset = 0) -> Html:
    def read(tx: Transaction) -> Values:
        found = schedules.list_schedules(tx, PAGE, offset)
        return {"found": found, "offset": offset, **forms.choices(tx, caller.context)}

    return await page(caller, "schedules", read)


@get("/schedules/{id:str}")
async def history(caller: Calling, id: Id, offset: Offset = 0) -> Html:
    def read(tx: Transaction) -> Values:
        found = schedules.history(tx, id, PAGE, offset)
        return {"schedule": schedules.show_schedule(tx, id), "found": found, "offset": offset}

    return await page(caller, "schedule", read)
