"""Workers' tokens, and ending a browser's login."""

from litestar import Router
from litestar.params import JSONBody
from msgspec import Struct

from longwatch.core.base import tokens
from longwatch.core.base.lookup import PAGE
from longwatch.core.base.tokens import Issued, Worker
from longwatch.core.base.values import Page
from longwatch.core.upkeep import revoking
from longwatch.web.api.routes import Body, Id, Limit, Offset, add, delete, get, handlers_in, owner_only, post
from longwatch.web.caller import Calling


class NewWorker(Body, frozen=True):
    name: str


class Empty(Struct, frozen=True):
    """An answer with no content. It is still JSON, so that clients read every answer one way."""


@get("/tokens")
async def list_tokens(caller: Calling, limit: Limit = PAGE, offset: Offset = 0) -> Page[Worker]:
    return await caller.read(tokens.list_workers, limit, offset)


@add("/tokens")
async def add_token(caller: Calling, data: JSONBody[NewWorker]) -> Issued:
    """A worker's token. It is shown once and never stored, so an `Idempotency-Key` does not apply."""
    return await caller.store.awrite(tokens.add_worker, caller.actor, data.name)


@delete("/tokens/{id:str}")
async def revoke_token(caller: Calling, id: Id) -> Worker:
    return await caller.write(revoking.revoke_worker, id)


@post("/logout")
async def log_out(caller: Calling) -> Empty:
    """End this browser's login."""
    await caller.store.awrite(tokens.log_out, caller.token)
    return Empty()


router = Router("/", tags=["tokens"], guards=[owner_only], route_handlers=handlers_in(globals()))
