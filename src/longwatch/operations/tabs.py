"""What each running turn has used, noted beside the store.

A charge waits while the store is full or out of reach, and would die with its runner. A note is the target of
a symbolic link, which is written whole and takes no block of a full disk.
"""

import os
from collections.abc import Collection
from contextlib import suppress
from operator import add

from longwatch.core.base.model import Turn
from longwatch.core.turns import spending
from longwatch.home import Home
from longwatch.store.database import Store


class Tab:
    def __init__(self, home: Home, turn: str) -> None:
        self._link = home.tabs / turn
        self._total = [0, 0, 0, 0]
        with suppress(OSError):
            home.tabs.mkdir(exist_ok=True)

    def note(self, tokens: int, cached: int, output: int, written: int) -> None:
        self._total = [*map(add, self._total, (tokens, cached, output, written))]
        draft = self._link.with_suffix(".new")
        with suppress(OSError):
            draft.unlink(missing_ok=True)
            draft.symlink_to(" ".join(map(str, self._total)))
            draft.replace(self._link)

    def close(self) -> None:
        """Once the store has all of it."""
        with suppress(OSError):
            self._link.unlink()


def settle_tabs(home: Home, store: Store, cut_short: Collection[str], until: float) -> None:
    """Charge a dead runner's turns what it had not stored, and drop the notes of turns that have ended."""
    for link in home.tabs.glob("*"):
        turn = store.read(lambda tx, id: tx.first(Turn, "id = ? AND ended IS NULL", id), link.stem)
        with suppress(FileNotFoundError):  # another process is clearing up too
            if turn and link.name in cut_short:
                tokens, cached, output, written = map(int, os.readlink(link).split())
                store.write(spending.charge_unstored, turn.id, tokens, cached, output, written, until)
            if turn is None or turn.id in cut_short:
                link.unlink()
