"""Other agents that had a goal's folder since it was added. Their edits must not pass for the owner's."""

from pathlib import PurePath

from longwatch.core.base.lookup import known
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
    """Another goal's worker, a chat, or an outside worker, whom no end of a lease can keep out."""
    of_turns = tx.column(
        "SELECT DISTINCT folder FROM turns WHERE machine = ? AND ended >= ? AND folder IS NOT NULL "
        "AND kind IN ('chat', 'work', 'replan') AND COALESCE(goal, '') <> ?",
        *(goal.machine, goal.created, goal.id),
    )
    in_place = tx.all(Goal, f"{_SINCE} AND NOT worktree AND dir IS NOT NULL", goal.machine, goal.created)
    of_workers = (known(each.dir) for each in in_place if each.roster.outside_workers)
    own = PurePath(known(goal.dir))
    return any(own.is_relative_to(at) or PurePath(at).is_relative_to(own) for at in (*of_turns, *of_workers))
