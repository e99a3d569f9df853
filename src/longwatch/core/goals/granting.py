"""What the owner's answer does to a gate that asks for access."""

from collections.abc import Collection

from msgspec.structs import replace

from longwatch.core.base.lookup import get
from longwatch.core.base.model import Gate, Goal
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction

# The whole answer must be one of these: "yes, but only the first" is no yes to what was asked.
_YES = {"yes", "y", "yes please", "ok", "okay", "allow", "是", "是的", "好", "好的", "可以", "允许", "同意"}


def says_yes(gate: Gate, also: Collection[str] = ()) -> bool:
    return is_one_of(gate, {*_YES, *also})


def is_one_of(gate: Gate, words: Collection[str]) -> bool:
    return (gate.answer or "").strip().rstrip(".!。！").replace(",", "").casefold() in words


def is_granted(gate: Gate) -> bool:
    return gate.grants is not None and says_yes(gate)


def grant(tx: Transaction, gate: Gate) -> None:
    """Widen the goal's access from its next turn on. Turns that are running go on as they were."""
    if not (gate.grants and is_granted(gate)):
        return
    goal = get(tx, Goal, gate.goal)
    access = replace(
        goal.access,
        allow_domain=tuple(dict.fromkeys((*goal.access.allow_domain, *gate.grants.domains))),
        allow_port=tuple(dict.fromkeys((*goal.access.allow_port, *gate.grants.ports))),
    )
    tx.update(goal, access=access)
    tx.emit(EventKind.GOAL_EDITED, goal=goal.id, changed=["access"])
