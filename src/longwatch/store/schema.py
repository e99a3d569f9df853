"""Numbered migrations: each is a folder of SQL files that both databases run."""

from pathlib import Path

from longwatch.store.transaction import Connection

VERSION = 2
MIGRATIONS = Path(__file__).with_name("migrations")
# `fence`, when set, is why this store must not be used. `move` is how far its last move has come.
_FORMAT = """CREATE TABLE format (version BIGINT NOT NULL, fence TEXT, move TEXT);
INSERT INTO format (version) VALUES (0)"""


def migrate(connection: Connection, version: int, target: int) -> None:
    """Bring a store from `version` to `target` inside the open write transaction: all of it, or none."""
    if version == 0:
        connection.run_script(_FORMAT)
    for number in range(version + 1, target + 1):
        for script in sorted((MIGRATIONS / f"{number:04}").glob("*.sql")):
            connection.run_script(script.read_text(encoding="utf-8"))
    connection.execute("UPDATE format SET version = ?", (target,))
