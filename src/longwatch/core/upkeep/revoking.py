"""Ending a worker's token, and all that it holds."""

from longwatch.core.base import tokens
from longwatch.core.base.actors import Actor
from longwatch.core.base.model import Todo, TodoState
from longwatch.core.goals import readiness
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction


def revoke_worker(tx: Transaction, actor: Actor, name: str) -> tokens.Worker:
    """Revoke a worker's token and take back its todos, so that a later worker of that name has none."""
    worker = tokens.revoke_worker(tx, actor, name)
    for todo in tx.all(Todo, "id IN (SELECT todo FROM leases WHERE worker = ?)", worker.name):
        readiness.move(tx, todo, TodoState.OPEN, EventKind.TODO_RELEASED)
    return worker
