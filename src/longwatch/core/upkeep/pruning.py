"""What is old enough, and finished enough, to be dropped when the owner asks."""

from collections.abc import Iterable

from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Conversation, Goal, Todo
from longwatch.core.goals import spans
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction, last_event

BATCH = 20_000  # event ids to a transaction, so that other writers get their turns
_REPLAY_SECONDS = 7 * 86400  # the least time for which a request id is remembered
_OLD_TRANSCRIPT = """id > ? AND id <= ?
AND kind IN ('turn.text', 'turn.activity', 'turn.activity.ended', 'turn.usage') AND EXISTS (
    SELECT 1 FROM turns WHERE turns.id = events.turn AND turns.ended < ?
    AND NOT EXISTS (SELECT 1 FROM goals WHERE goals.id = turns.goal AND goals.ended IS NULL)
    AND NOT EXISTS (SELECT 1 FROM outbox WHERE key = 'answer:' || turns.id AND state IN ('owed', 'refused'))
)"""


def begin(tx: Transaction, actor: Actor, age: float, dry_run: bool) -> tuple[float, int]:
    """Start a prune. Gives the moment before which things are old, and the last event that may go.

    An event's id follows the highest that is left, so the one that is added here keeps any from being reused.
    """
    actor.require("prune the store")
    last = last_event(tx)
    if not dry_run:
        tx.emit(EventKind.STORE_PRUNED, before=tx.now - age)
    return tx.now - age, last


def drop_transcripts(tx: Transaction, before: float, after: int, last: int, dry_run: bool) -> int:
    return _drop(tx, "events", _OLD_TRANSCRIPT, dry_run, after, min(after + BATCH, last), before)


def drop_replays(tx: Transaction, before: float, dry_run: bool) -> int:
    return _drop(tx, "replays", "created < ?", dry_run, min(before, tx.now - _REPLAY_SECONDS))


def finished_owner(tx: Transaction, name: str, before: float) -> Goal | Conversation | None:
    """The goal or chat whose scratch folder or checkout has this name, if it has no more need of it."""
    todo = tx.first(Todo, "id = ?", name)
    if goal := tx.first(Goal, "id = ? AND ended < ?", todo.goal if todo else name, before):
        return None if _in_use(tx, "goal", goal.id) else goal
    chat = tx.first(Conversation, "id = ? AND runner IS NULL AND updated < ?", name, before)
    return None if chat is None or _in_use(tx, "conversation", chat.id) else chat


def is_idle(tx: Transaction, name: str) -> bool:
    """Whether no turn is using the scratch folder of this name."""
    return not (_in_use(tx, "goal", name) or _in_use(tx, "conversation", name))


def with_only_copies(tx: Transaction, machine: str, before: float) -> list[str]:
    """The old goals whose snapshots have the only copy of a file of the owner's."""
    old = tx.rows(
        "SELECT id, files FROM goals WHERE machine = ? AND ended < ? ORDER BY number", machine, before
    )
    return [id for id, files in old if files.get("only_copies") and spans.only_copies(tx, get(tx, Goal, id))]


def needed_snapshots(tx: Transaction, before: float, spared: Iterable[str]) -> set[str]:
    """The snapshots that a diff or undo needs, of any goal that is unfinished, active lately or `spared`."""
    kept = "(ended IS NULL OR ended >= ? OR EXISTS (SELECT 1 FROM events WHERE goal = goals.id AND at >= ?))"
    found = _snapshots_of(tx, kept, before, before)
    for goal in spared:
        found |= _snapshots_of(tx, "id = ?", goal)
    unapplied = "worktree AND NOT EXISTS (SELECT 1 FROM spans WHERE goal = goals.id AND folder = goals.dir)"
    found.update(each.get("outputs") for each in tx.column(f"SELECT closing FROM goals WHERE {unapplied}"))
    return set(filter(None, found))


def _snapshots_of(tx: Transaction, where: str, *values: float | str) -> set[str | None]:
    found = set[str | None]()
    for start, closing in tx.rows(f"SELECT start, closing FROM goals WHERE {where}", *values):
        found |= {start and start["snapshot"], closing["snapshot"], closing.get("outputs")}
    tries = ((column, "tries") for column in ("first", "last", "outputs"))
    for column, table in (("first", "spans"), ("last", "spans"), ("snapshot", "evidence"), *tries):
        sql = f"SELECT {column} FROM {table} WHERE goal IN (SELECT id FROM goals WHERE {where})"
        found.update(tx.column(sql, *values))
    return found


def _in_use(tx: Transaction, column: str, id: str) -> bool:
    """Whether a turn is unfinished, or its answer undelivered, since its files lie in the scratch folder."""
    owed = "'answer:' || turns.id IN (SELECT key FROM outbox WHERE state IN ('owed', 'refused'))"
    return bool(tx.value(f"SELECT 1 FROM turns WHERE {column} = ? AND (ended IS NULL OR {owed}) LIMIT 1", id))


def _drop(tx: Transaction, table: str, where: str, dry_run: bool, *values: float) -> int:
    if dry_run:
        return int(tx.value(f"SELECT COUNT(*) FROM {table} WHERE {where}", *values))
    return tx.run(f"DELETE FROM {table} WHERE {where}", *values)
