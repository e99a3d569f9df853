"""The checks of finished todos that must still pass at the end of their goal.

Each distinct command has one row, so that reading them costs the same however many todos share them.
"""

from longwatch.core.base.model import Todo
from longwatch.store.transaction import Transaction


def add(tx: Transaction, todo: Todo) -> None:
    upsert = (
        "INSERT INTO standing_checks (goal, digest, holders, number, todo, command) "
        "VALUES (?, ?, 1, ?, ?, ?) "
        "ON CONFLICT (goal, digest) DO UPDATE SET holders = standing_checks.holders + 1, todo = excluded.todo"
    )
    for command in todo.lasting_checks:
        tx.send(upsert, todo.goal, digest(command), tx.number("standing"), todo.id, command)


def remove(tx: Transaction, todo: Todo) -> None:
    for command in todo.lasting_checks:
        key = todo.goal, digest(command)
        tx.send("UPDATE standing_checks SET holders = holders - 1 WHERE goal = ? AND digest = ?", *key)
        tx.send("DELETE FROM standing_checks WHERE goal = ? AND digest = ? AND holders = 0", *key)


def commands(tx: Transaction, goal: str, limit: int = 2**62) -> list[str]:
    """In the order that they first ran in, since a check may need what an earlier one built."""
    return tx.column(
        "SELECT command FROM standing_checks WHERE goal = ? ORDER BY number LIMIT ?", goal, limit
    )


def holder(tx: Transaction, goal: str, command: str) -> Todo | None:
    """The todo that last finished with this check."""
    row = "SELECT todo FROM standing_checks WHERE goal = ? AND digest = ?"
    return tx.first(Todo, f"id IN ({row})", goal, digest(command))


def digest(command: str) -> str:
    from hashlib import sha256  # most commands finish no todo that has a check

    return sha256(command.encode()).hexdigest()
