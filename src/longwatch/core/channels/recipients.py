"""Who may get an owed reply, and whether it is still worth sending."""

import msgspec

from longwatch.core.base.attention import Attention
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Turn
from longwatch.core.base.outbox import Reply
from longwatch.core.channels import grants, requests
from longwatch.core.channels.requests import Granted
from longwatch.core.turns.approvals import Approval
from longwatch.core.turns.stops import Stop
from longwatch.errors import Code, Conflict, Forbidden
from longwatch.store.transaction import Transaction

INTERIM = ("queued", "progress", "accepted")  # the kinds that speak of a turn that has not ended


def authorise(tx: Transaction, app: str, reply: Reply) -> Granted | None:
    """Give the grant that covers a reply, or None for a notice, which goes to the owner alone."""
    if reply.kind == "notice":
        if grants.get_app(tx, app).owner != reply.place:
            raise Forbidden(Code.REVOKED, "the App has a new owner")
        return None
    turn = reply.content["id"] if reply.kind in ("answer", *INTERIM) else None
    granted = requests.authorise(tx, reply.route, turn)
    if reply.kind == "return" and not granted.private:
        raise Forbidden(Code.FORBIDDEN, "the original is not the owner's")
    if reply.kind == "return" and granted.request.turn != reply.content["turn"]:
        raise Conflict(Code.UNVERIFIED, "the stored request and the return name different turns")
    return granted


def is_stale(tx: Transaction, reply: Reply) -> bool:
    """Whether later events have made the reply pointless."""
    if reply.kind in INTERIM:
        return get(tx, Turn, reply.content["id"]).ended is not None
    if reply.kind == "approval":
        return get(tx, Approval, reply.content["id"]).state != "pending"
    if reply.kind == "notice" and (item := item_in(reply)):
        return item.kind != "finished" and not stands(tx, item)
    if reply.kind == "answer" and reply.content["stop"]:
        # One receipt speaks for every turn that a stop in the same place ended.
        route = get(tx, Stop, reply.content["stop"]).route
        return route is not None and route.place == reply.place
    return False


def item_in(reply: Reply) -> Attention | None:
    """Give the item that a notice tells of, or that a returned delegation waits on."""
    item = {"notice": reply.content, "return": reply.content.get("attention")}.get(reply.kind)
    return msgspec.convert(item, Attention) if item else None


def stands(tx: Transaction, item: Attention) -> bool:
    """Whether this very item is still open. The same cause may come again, but that is another item."""
    return bool(tx.first(Attention, "id = ? AND created = ?", item.id, item.created))
