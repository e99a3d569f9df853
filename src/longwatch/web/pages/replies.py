"""Replies that have not reached their chat, and can be read here instead."""

import msgspec
from litestar import get

from longwatch.core.base import outbox
from longwatch.core.base.lookup import PAGE
from longwatch.core.base.lookup import get as find
from longwatch.core.base.outbox import Reply
from longwatch.core.goals.results import Return, render_return
from longwatch.store.transaction import Transaction
from longwatch.web.api.routes import Id, Offset
from longwatch.web.caller import Calling
from longwatch.web.pages.rendering import Html, Values, page


@get("/replies")
async def reply_list(caller: Calling, offset: Offset = 0) -> Html:
    def read(tx: Transaction) -> Values:
        found = outbox.list_undelivered(tx, PAGE, offset)
        return {"found": found, "texts": {reply.id: _text(reply) for reply in found.items}, "offset": offset}

    return await page(caller, "replies", read)


@get("/replies/{id:str}")
async def reply_page(caller: Calling, id: Id) -> Html:
    def read(tx: Transaction) -> Values:
        reply = find(tx, Reply, id)
        return {"reply": reply, "text": _text(reply)}

    return await page(caller, "reply", read)


def _text(reply: Reply) -> str:
    if reply.kind == "return":
        return render_return(msgspec.convert(reply.content, Return))
    return str(reply.content.get("text") or "")
