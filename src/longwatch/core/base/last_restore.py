"""When the store was last restored. Of what came shortly before that, it may know nothing."""

from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction


def last_restore(tx: Transaction) -> float:
    """When the store was last restored, or 0. What was owed by then may have been sent already."""
    return float(tx.value("SELECT MAX(at) FROM restores") or 0)


def record_restore(tx: Transaction) -> None:
    tx.run("INSERT INTO restores (at) VALUES (?)", tx.now)
    tx.emit(EventKind.STORE_RESTORED)
