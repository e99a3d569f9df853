"""What a running chat turn asks of a person: leave to run one command unconfined, or an answer."""

from typing import Literal

from longwatch.core.base import attention, outbox
from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Turn
from longwatch.errors import Code, Conflict, Invalid
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Row, Transaction
from longwatch.text import spelt_out
from longwatch.texts import Phrase

PATIENCE = 600.0


class Approval(Row, frozen=True, kw_only=True):
    table = "approvals"
    id: str
    turn: str
    conversation: str | None
    kind: Literal["command", "question"]
    text: str  # the command, or the question
    reason: str = ""
    options: tuple[str, ...] = ()
    state: Literal["pending", "allowed", "denied", "answered"] = "pending"
    answer: str | None = None
    expires: float


def request(
    tx: Transaction,
    turn: Turn,
    kind: Literal["command", "question"],
    text: str,
    reason: str = "",
    options: tuple[str, ...] = (),
) -> Approval:
    approval = Approval(
        id=f"a{tx.number('a')}",
        turn=turn.id,
        conversation=turn.conversation,
        kind=kind,
        text=text,
        reason=reason,
        options=options,
        expires=tx.now + PATIENCE,
    )
    tx.insert(approval)
    tx.emit(EventKind.APPROVAL_REQUESTED, conversation=turn.conversation, turn=turn.id, approval=approval.id)
    outbox.owe(tx, turn.route, "approval", f"approval:{approval.id}", approval)
    asks = Phrase("{} asks to run outside the sandbox: {}" if kind == "command" else "{} asks: {}")
    told = turn.route.channel if turn.route else None
    said = Phrase(asks, turn.conversation, text)
    attention.raise_item(tx, "approval", approval.id, said, options=options, told=told)
    return approval


def decide(tx: Transaction, actor: Actor, id: str, allow: bool) -> Approval:
    actor.require("approve a command")
    approval = _pending(tx, id)
    if allow and approval.kind != "command":
        raise Invalid(Code.QUESTION, "{} is a question; answer it in words", approval.id)
    return _settle(tx, approval, "allowed" if allow else "denied")


def answer(tx: Transaction, actor: Actor, id: str, text: str, *, numbered: bool = True) -> Approval:
    approval = _pending(tx, id)
    if actor.role != "member" or actor.name != get(tx, Turn, approval.turn).requester:
        actor.require("answer a question that was put to someone else")
    if approval.kind != "question":
        raise Invalid(Code.COMMAND, "{} asks to run a command; allow it or deny it", approval.id)
    return _settle(tx, approval, "answered", spelt_out(text, approval.options if numbered else ()))


def deny_pending(tx: Transaction, turn: str, id: str | None = None) -> None:
    """Deny what a turn still asks, because nobody answered in time or the turn has ended."""
    for approval in list_pending(tx, turn):
        if id in (None, approval.id):
            _settle(tx, approval, "denied")


def list_pending(tx: Transaction, turn: str | None = None) -> list[Approval]:
    pending = tx.all(Approval, "state = 'pending' ORDER BY expires")
    return [approval for approval in pending if turn in (None, approval.turn)]


def _pending(tx: Transaction, id: str) -> Approval:
    approval = get(tx, Approval, id)
    if approval.state != "pending" or approval.expires <= tx.now:
        settled = Phrase("denied" if approval.state == "pending" else approval.state)
        raise Conflict(Code.SETTLED, "{} was {} already; the agent must ask again", approval.id, settled)
    return approval


def _settle(
    tx: Transaction,
    approval: Approval,
    state: Literal["allowed", "denied", "answered"],
    text: str | None = None,
) -> Approval:
    attention.clear(tx, "approval", approval.id)
    tx.emit(
        EventKind.APPROVAL_SETTLED,
        conversation=approval.conversation,
        turn=approval.turn,
        approval=approval.id,
        state=state,
    )
    return tx.update(approval, state=state, answer=text)
