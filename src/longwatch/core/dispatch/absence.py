"""Telling the owner that work waits for a machine on which no runner is up."""

from longwatch.core.base import attention
from longwatch.store.transaction import Transaction
from longwatch.texts import Action, Phrase

# Work is a machine's once it has begun there. Before that it waits for any that has its workspace.
_WAITS_FOR_IT = """(machine = ? OR machine IS NULL
    AND workspace IN (SELECT workspace FROM folders WHERE machine = ?)
    AND workspace NOT IN (SELECT workspace FROM folders JOIN runners USING (machine)))"""


def is_up(tx: Transaction, machine: str) -> bool:
    return bool(tx.value("SELECT 1 FROM runners WHERE machine = ? LIMIT 1", machine))


def update_item(tx: Transaction, machine: str) -> None:
    """Raise the attention item of a machine that work waits for, or clear it."""
    waiting = [] if is_up(tx, machine) else _waiting(tx, machine)
    if not waiting:
        attention.clear(tx, "machine", machine)
        return
    remedy = Action(
        Phrase("Start longwatch there. If it is gone, open a goal to restart it here."),
        "Start `longwatch serve` there. If it is gone, move one goal with `longwatch goal restart GOAL`, "
        "or all its work with `longwatch db adopt {}`.",
        machine,
    )
    text = Phrase(
        "No runner is up on {}, which holds the files of {}. {}", machine, ", ".join(waiting), remedy
    )
    attention.raise_item(tx, "machine", machine, text)


def update_items(tx: Transaction) -> None:
    """Update the item of every machine that has one."""
    for machine in tx.column("SELECT subject FROM attention WHERE kind = 'machine'"):
        update_item(tx, machine)


def _waiting(tx: Transaction, machine: str) -> list[str]:
    goals = f"SELECT id FROM goals WHERE state = 'active' AND NOT manual AND {_WAITS_FOR_IT}"
    asked = "id IN (SELECT conversation FROM turns WHERE state = 'queued')"
    chats = f"SELECT id FROM conversations WHERE {asked} AND {_WAITS_FOR_IT}"
    return [
        id for sql in (goals, chats) for id in tx.column(f"{sql} ORDER BY number LIMIT 10", machine, machine)
    ]
