"""Making a restored store safe to use: the world went on after its backup was taken."""

import re
from collections.abc import Iterable

from longwatch.core.base import last_restore
from longwatch.core.base.model import Todo, TodoState, Turn
from longwatch.core.base.values import Problem
from longwatch.core.dispatch import absence, runners
from longwatch.core.goals import readiness
from longwatch.core.turns import turns
from longwatch.core.upkeep import relocation
from longwatch.errors import Code
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.texts import Phrase

_RESTORED = Problem(
    Code.INTERRUPTED,
    Phrase("this was interrupted when longwatch was restored from a backup; send it again if need be"),
)


def settle(tx: Transaction, here: str, names_on_disk: Iterable[str]) -> list[str]:
    """End the work that was under way at the backup. Gives the other machines that work is tied to."""
    last_restore.record_restore(tx)
    for runner in runners.list_runners(tx):
        runners.retire(tx, runner.id)
    for turn in tx.all(Turn, "state = 'queued' ORDER BY number"):  # it may have run, and had effects
        turns.end_turn(tx, turn.id, turns.Ending(error=_RESTORED))
    for todo in tx.all(Todo, "id IN (SELECT todo FROM leases) ORDER BY number"):
        readiness.move(tx, todo, TodoState.OPEN, EventKind.TODO_RELEASED)
    _skip_ids(tx, names_on_disk)
    others = [machine for machine in relocation.machines_with_work(tx) if machine != here]
    for machine in others:
        absence.update_item(tx, machine)
    return others


def _skip_ids(tx: Transaction, names: Iterable[str]) -> None:
    """Skip the ids of folders on disk, or new work would inherit those of work that the backup lacks."""
    for name in names:
        if id := re.match(r"([a-z])(\d{1,15})\b", name):
            tx.number(id[1], max(0, int(id[2]) - (tx.number(id[1], 0) - 1)))
