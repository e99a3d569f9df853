"""Other agents that had a goal's folder since it was added. Their edits must not pass for the owner's."""

from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Goal
from longwatch.store.transaction import Transaction

_SINCE = "machine = ? AND (state IN ('active', 'paused') OR (state IN ('done', 'cancelled') AND ended >= ?))"


def landings(tx: Transaction, goal: Goal) -> list[tuple[str, str]]:
    """The spans of other goals' turns there. Some may precede its start, which waits for the folder."""
    found = tx.rows(
        f"SELECT first, last FROM spans WHERE goal IN (SELECT id FROM goals WHERE {_SINCE} AND id <> ?) "
        "AND folder = ? AND (SELECT ended FROM turns WHERE id = spans.turn) >= ? AND last IS NOT NULL "
        "ORDER BY number",
        *(goal.machine, goal.created, goal.id, goal.folder, goal.created),
    )
    return [(first, last) for first, last in found]


def could_write(tx: Transaction, goal: Goal) -> bool:
    """Another goal's worker, or whoever could write its ignored files too."""
    last_work = (
        "SELECT ended FROM turns WHERE goal = ? AND kind IN ('work', 'replan') AND ended IS NOT NULL "
        "ORDER BY number DESC LIMIT 1"
    )
    ends = (tx.value(last_work, id) or 0 for id in _in_place(tx, goal) if id != goal.id)
    return any(ended >= goal.created for ended in ends) or could_write_ignored(tx, goal)


def could_write_ignored(tx: Transaction, goal: Goal) -> bool:
    """A chat, another goal's outputs, or an outside worker, whom no end of a lease can keep out."""
    chats = "SELECT folder FROM turns WHERE goal IS NULL AND folder IS NOT NULL AND machine = ?"
    of_chats = tx.column(
        f"{chats} AND ended >= ? UNION {chats} AND ended IS NULL", goal.machine, goal.created, goal.machine
    )
    return any(_overlaps(goal, folder) for folder in of_chats) or any(
        each.roster.outside_workers or (each.files.outputs and each.id != goal.id)
        for each in (get(tx, Goal, id) for id in _in_place(tx, goal))
    )


def _in_place(tx: Transaction, goal: Goal) -> list[str]:
    sql = f"SELECT id, dir FROM goals WHERE {_SINCE} AND NOT worktree AND dir IS NOT NULL"
    return [id for id, dir in tx.rows(sql, goal.machine, goal.created) if _overlaps(goal, dir)]


def _overlaps(goal: Goal, folder: str) -> bool:
    own, other = (f"{each.rstrip('/')}/" for each in (known(goal.dir), folder))
    return own.startswith(other) or other.startswith(own)
