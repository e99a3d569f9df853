"""When the store was last restored. Of what came shortly before that, it may know nothing."""

from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction


def last_restore(tx: Transaction) -> float:
    """A reply owed by then may have been sent, and a message written by then answered. 0 for never."""
    return float(tx.value("SELECT MAX(at) FROM restores") or 0)


def record_restore(tx: Transaction) -> None:
    tx.run("INSERT INTO restores (at) VALUES (?)", tx.now)
    tx.emit(EventKind.STORE_RESTORED)
