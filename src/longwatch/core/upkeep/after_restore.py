"""Making a restored store safe to use: the world went on after its backup was taken."""

import re
from collections.abc import Iterable

from longwatch.core.base import last_restore
from longwatch.core.base.actors import OWNER
from longwatch.core.base.model import Todo, TodoState, Turn
from longwatch.core.base.values import Problem
from longwatch.core.channels import bindings
from longwatch.core.channels.grants import App, Binding
from longwatch.core.dispatch import absence, runners
from longwatch.core.github import repos
from longwatch.core.goals import readiness
from longwatch.core.turns import turns
from longwatch.core.upkeep import relocation
from longwatch.errors import Code
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.store.withdrawals import Grant
from longwatch.texts import Phrase

_RESTORED = Problem(
    Code.INTERRUPTED,
    Phrase("this was interrupted when longwatch was restored from a backup; send it again if need be"),
)


def settle(
    tx: Transaction, here: str, names_on_disk: Iterable[str], withdrawn: Iterable[tuple[float, Grant]] = ()
) -> list[str]:
    """End the work that was under way at the backup. Gives the other machines that work is tied to."""
    taken = tx.value("SELECT at FROM events ORDER BY id DESC LIMIT 1") or 0
    for grant in (grant for at, grant in withdrawn if at > taken):
        _withdraw_again(tx, grant)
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


def _withdraw_again(tx: Transaction, grant: Grant) -> None:
    match grant:
        case "token", id:
            tx.run("DELETE FROM tokens WHERE id = ?", id)
        case "app", id if tx.first(App, "id = ?", id):
            bindings.remove_app(tx, OWNER, id)
        case "binding", id if (binding := tx.first(Binding, "id = ?", id)) and binding.workspace:
            bindings.unbind(tx, OWNER, binding.app, binding.chat)
        case "guest", id, name if binding := tx.first(Binding, "id = ?", id):
            change = bindings.BindingChange(allow=tuple(binding.allow.keys() - {name}))
            bindings.edit_binding(tx, OWNER, binding.app, binding.chat, change)
        case "repo", id if repo := tx.first(repos.Repo, "id = ?", id):
            repos.remove_repo(tx, OWNER, repo.repo, repo.host)


def _skip_ids(tx: Transaction, names: Iterable[str]) -> None:
    """Skip the ids of folders on disk, or new work would inherit those of work that the backup lacks."""
    for name in names:
        if id := re.match(r"([a-z])(\d{1,15})\b", name):
            tx.number(id[1], max(0, int(id[2]) - (tx.number(id[1], 0) - 1)))
