"""A delegation that the owner has been shown and has yet to confirm. A conversation has one at most."""

from longwatch.core.base.lookup import get
from longwatch.core.base.model import GoalSpec, Turn
from longwatch.core.steward import delegations
from longwatch.core.steward.delegations import Delegated
from longwatch.errors import Code, Conflict
from longwatch.settings import Settings
from longwatch.store.transaction import Row, Transaction

PATIENCE = 15 * 60


class Proposal(Row, frozen=True, kw_only=True):
    table = "proposals"
    id: str  # its conversation's
    turn: str
    spec: GoalSpec
    expires: float


def propose(tx: Transaction, settings: Settings, turn: str, spec: GoalSpec) -> Proposal:
    delegations.require_delegable(tx, settings, spec)
    withdraw(tx, turn)
    conversation = delegations.steward_turn(tx, turn).conversation or ""
    return tx.insert(Proposal(id=conversation, turn=turn, spec=spec, expires=tx.now + PATIENCE))


def pending(tx: Transaction, turn: str) -> Proposal | None:
    return tx.first(Proposal, "id = ?", delegations.steward_turn(tx, turn).conversation)


def withdraw(tx: Transaction, turn: str) -> None:
    tx.run("DELETE FROM proposals WHERE id = ?", delegations.steward_turn(tx, turn).conversation)


def confirm(tx: Transaction, settings: Settings, turn: str) -> Delegated:
    """Start exactly what was shown. Its return answers the message that proposed it."""
    proposal = pending(tx, turn)
    if proposal is None:
        raise Conflict(Code.NOTHING_PROPOSED, "nothing waits to be confirmed; start with /delegate OBJECTIVE")
    if get(tx, Turn, turn).sent < get(tx, Turn, proposal.turn).sent:  # a channel may deliver out of order
        raise Conflict(Code.CONFIRMED_EARLY, "that /confirm is older than the preview; send it again")
    withdraw(tx, turn)
    if tx.now >= proposal.expires:
        raise Conflict(Code.PROPOSAL_EXPIRED, "that preview is over 15 minutes old; send /delegate again")
    return delegations.delegate(tx, settings, turn, proposal.spec, asked=proposal.turn)
