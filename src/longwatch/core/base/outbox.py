"""Replies that are owed. Each enters in the transaction that causes it, with its content fixed."""

from typing import Any, Literal

import msgspec

from longwatch.core.base.lookup import PAGE, page
from longwatch.core.base.values import Page, Route
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Row, Transaction
from longwatch.texts import english


class Reply(Row, frozen=True, kw_only=True):
    """`content`, by kind: answer and queued, a Turn; receipt, a Stop; approval, an Approval; notice, an
    Attention; return, a Report. A channel may add kinds of its own."""

    table = "outbox"
    id: str
    number: int
    key: str
    kind: str
    state: Literal["owed", "delivered", "refused", "withdrawn"] = "owed"
    channel: str
    place: str
    request: str | None
    content: dict[str, Any]
    attempts: int = 0
    due: float
    problem: str | None = None
    created: float
    ended: float | None = None

    @property
    def route(self) -> Route:
        return Route(self.channel, self.place, self.request)


def owe(tx: Transaction, route: Route | None, kind: str, key: str, content: object) -> None:
    """Owe a reply, once for each key. With no route, the asker is following the events instead."""
    if route is None or tx.value("SELECT 1 FROM outbox WHERE key = ?", key):
        return
    number = tx.number("o")
    reply = Reply(
        id=f"o{number}",
        number=number,
        key=key,
        kind=kind,
        content=msgspec.to_builtins(content, enc_hook=english),
        due=tx.now,
        created=tx.now,
        **msgspec.structs.asdict(route),
    )
    tx.insert(reply)
    tx.emit(EventKind.REPLY_OWED, reply=reply.id, channel=route.channel)


def list_undelivered(tx: Transaction, limit: int | None = PAGE, offset: int = 0) -> Page[Reply]:
    return page(tx, Reply, "state IN ('owed', 'refused')", order="number", limit=limit, offset=offset)
