"""Forgetting the parts of phrases whose rows have been reworded or removed."""

import msgspec

from longwatch.store import schema
from longwatch.store.tables import rows_of, tables_of
from longwatch.store.transaction import Transaction
from longwatch.texts import Phrase


def unused_phrases(tx: Transaction) -> list[str]:
    """Give the digests of the phrases whose English no row holds. Nothing points to one, so it reads all."""
    stored = tx.rows("SELECT digest, parts FROM phrases")
    unused: dict[str, tuple[str, object]] = {Phrase.from_parts(row[1]): row for row in stored if row[1]}

    def spare(value: object) -> None:
        if isinstance(value, list | dict):
            for each in value.values() if isinstance(value, dict) else value:
                spare(each)
        elif isinstance(value, str) and value in unused:
            spare(unused.pop(value)[1])  # its parts may quote another stored text

    for table in tables_of(schema.VERSION):
        if unused and table.name != "phrases":
            with rows_of(tx.connection, table) as rows:
                for row in rows:
                    for kind, value in zip(table.types, row, strict=True):
                        spare(msgspec.json.decode(value) if kind == "JSON" and value else value)
    return [digest for digest, _ in unused.values()]


def forget_phrases(tx: Transaction, digests: list[str]) -> None:
    """Delete these. One that has been used again since it was found merely reads in English."""
    tx.run_many("DELETE FROM phrases WHERE digest = ?", ([digest] for digest in digests))
