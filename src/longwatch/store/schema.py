"""Numbered migrations: each is a folder of SQL files that both databases run."""

from pathlib import Path

from longwatch.store.backend import Backend
from longwatch.store.transaction import Connection

VERSION = 1
_MIGRATIONS = Path(__file__).with_name("migrations")
# `fence`, when set, is why this store must no longer be used.
_FORMAT = """CREATE TABLE format (version BIGINT NOT NULL, fence TEXT);
INSERT INTO format (version) VALUES (0)"""


def migrate(backend: Backend, connection: Connection, version: int, target: int = VERSION) -> None:
    """Bring a store from `version` to `target` inside the open write transaction: all of it, or none."""
    if version == 0:
        backend.run_script(connection, _FORMAT)
    for number in range(version + 1, target + 1):
        for script in sorted((_MIGRATIONS / f"{number:04}").glob("*.sql")):
            backend.run_script(connection, script.read_text(encoding="utf-8"))
    connection.execute("UPDATE format SET version = ?", (target,))
