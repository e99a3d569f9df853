"""Replies that have not reached their chat, and can be read here instead."""

import msgspec

from longwatch.core.base import outbox
from longwatch.core.base.lookup import PAGE
from longwatch.core.base.lookup import get as find
from longwatch.core.base.outbox import Reply
from longwatch.core.goals.report.facts import Report
from longwatch.core.goals.report.markdown import as_markdown
from longwatch.store.transaction import Transaction
from longwatch.web.api.routes import Id, Offset
from longwatch.web.pages.rendering import Values, page


@page("/replies", "replies")
def reply_list(tx: Transaction, offset: Offset = 0) -> Values:
    found = outbox.list_undelivered(tx, PAGE, offset)
    return {"found": found, "texts": {reply.id: _text(reply) for reply in found.items}}


@page("/replies/{id:str}", "reply")
def reply_page(tx: Transaction, id: Id) -> Values:
    reply = find(tx, Reply, id)
    return {"reply": reply, "text": _text(reply)}


def _text(reply: Reply) -> str:
    if reply.kind == "return":
        return as_markdown(msgspec.convert(reply.content, Report))
    return str(reply.content.get("text") or "")
