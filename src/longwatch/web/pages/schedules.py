"""Schedules, and what came of each due time."""

from longwatch.core.base.lookup import PAGE
from longwatch.core.base.values import Budget
from longwatch.core.schedules import schedules
from longwatch.store.transaction import Transaction
from longwatch.web.api.routes import Id, Offset
from longwatch.web.caller import Calling
from longwatch.web.pages import forms
from longwatch.web.pages.rendering import Values, page


@page("/schedules", "schedules")
def schedule_list(tx: Transaction, caller: Calling, offset: Offset = 0) -> Values:
    found = schedules.list_schedules(tx, PAGE, offset)
    return {"found": found, "budget": Budget(), **forms.choices(tx, caller.context)}


@page("/schedules/{id:str}", "schedule")
def history(tx: Transaction, id: Id, offset: Offset = 0) -> Values:
    found = schedules.history(tx, id, PAGE, offset)
    return {"schedule": schedules.show_schedule(tx, id), "found": found}
