"""The whole picture, and stopping or steering whatever an id names."""

from typing import Annotated, Literal

from litestar import Router
from litestar.exceptions import NotFoundException
from litestar.params import FromQuery, JSONBody, QueryParameter
from msgspec import Struct

from longwatch import __version__
from longwatch.core.base import attention, lookup, outbox
from longwatch.core.base.attention import Attention
from longwatch.core.base.lookup import PAGE
from longwatch.core.base.model import Runner, Turn
from longwatch.core.base.outbox import Reply
from longwatch.core.base.values import Page
from longwatch.core.channels import deliveries
from longwatch.core.dispatch import runners
from longwatch.core.goals import control
from longwatch.core.goals.notes import Note
from longwatch.core.turns import spending
from longwatch.core.turns.spending import Total
from longwatch.core.turns.stops import Stop
from longwatch.core.views import visibility
from longwatch.core.views.status import Status
from longwatch.store.transaction import last_event
from longwatch.web.api.routes import Id, Limit, Offset, Text, get, handlers_in, owner_only, post
from longwatch.web.caller import Calling


class Health(Struct, frozen=True):
    ok: bool
    version: str
    runner: str
    last_event: int


@get("/health")
async def show_health(caller: Calling) -> Health:
    """Answers 503 while the store is out of reach."""
    return Health(True, __version__, caller.context.id, await caller.read(last_event))


@get("/status")
async def show_status(caller: Calling, limit: Limit = PAGE) -> Status:
    """What needs the owner, what runs, and what waits and why."""
    return await caller.read(visibility.show_status, caller.actor, limit)


@post("/stop/{id:str}")
async def stop(caller: Calling, id: Id) -> Stop:
    """Stop a turn, a conversation or a goal. Answers once every process of it is gone."""
    stored = await caller.write(control.stop, id)
    await caller.wait_for_stops(stored.target)
    return await caller.read(lookup.get, Stop, stored.id)


@post("/steer/{id:str}")
async def steer(caller: Calling, id: Id, data: JSONBody[Text]) -> Turn | Note:
    """Correct running work: a conversation gets a message, and a goal a note."""
    return await caller.write(control.steer, id, data.text)


@get("/attention", guards=[owner_only])
async def list_attention(caller: Calling, limit: Limit = PAGE, offset: Offset = 0) -> Page[Attention]:
    return await caller.read(attention.list_attention, limit, offset)


@post("/attention/{id:path}")
async def dismiss_attention(caller: Calling, id: Id) -> Attention:
    """The path is `/attention/ID/dismiss`. An item's id may hold slashes, so here `id` is all the rest."""
    if not id.endswith("/dismiss"):
        raise NotFoundException
    return await caller.write(attention.dismiss, id.removeprefix("/").removesuffix("/dismiss"))


@get("/spending", guards=[owner_only])
async def list_spending(
    caller: Calling,
    by: FromQuery[Literal["day", "subject", "model"]] = "day",
    days: Annotated[int, QueryParameter(ge=1, le=3660)] = 30,
    limit: Limit = PAGE,
) -> Page[Total]:
    """By UTC day in order, or largest first by model or by subject: a goal or a conversation."""
    totals = await caller.read(spending.totals, by, days, 2**31)
    return Page(totals if by == "day" else totals[:limit], len(totals))


@get("/runners")
async def list_runners(caller: Calling) -> Page[Runner]:
    present = await caller.read(runners.list_runners)
    return Page(present, len(present))


@get("/replies", guards=[owner_only])
async def list_undelivered(caller: Calling, limit: Limit = PAGE, offset: Offset = 0) -> Page[Reply]:
    """Replies that are still owed, or that were refused for good."""
    return await caller.read(outbox.list_undelivered, limit, offset)


@post("/replies/{id:str}/retry")
async def retry_reply(caller: Calling, id: Id) -> Reply:
    return await caller.write(deliveries.retry, id)


@post("/replies/{id:str}/withdraw")
async def withdraw_reply(caller: Calling, id: Id) -> Reply:
    return await caller.write(deliveries.withdraw, id)


router = Router("/", tags=["status"], route_handlers=handlers_in(globals()))
