"""Writes what agents say and do to the event log, where every door follows it."""

import asyncio
from typing import Any

from longwatch.core.base.model import Turn
from longwatch.core.turns import turns
from longwatch.core.turns.turns import Said
from longwatch.store.database import Store
from longwatch.store.kinds import EventKind
from longwatch.tasks import log
from longwatch.text import TEXT_LIMIT, storable

_GAP_SECONDS = 0.02


class Transcript:
    """Batches progress: the first piece is written at once, and what arrives meanwhile shares a commit."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._pieces: list[Said] = []
        self._open_text: dict[str, dict[str, Any]] = {}
        self._waiting = asyncio.Event()

    def text(self, turn: Turn, delta: str) -> None:
        data = self._open_text.get(turn.id)
        if data is None:
            self.add(turn, EventKind.TURN_TEXT, data := {"text": ""})
            self._open_text[turn.id] = data
        data["text"] += storable(delta[: TEXT_LIMIT - len(data["text"])])

    def add(self, turn: Turn, kind: EventKind, data: dict[str, Any]) -> None:
        self._open_text.pop(turn.id, None)
        self._pieces.append(Said(turn, kind, data))
        self._waiting.set()

    async def flush(self) -> None:
        pieces, self._pieces, self._open_text = self._pieces, [], {}
        try:
            if pieces:
                await self._store.awrite(turns.record_said, pieces)
        except Exception as error:  # this is only progress: the answer is stored with the turn's end
            log.warning("some progress was not stored: %s", error)

    async def run(self) -> None:
        while True:
            await self._waiting.wait()
            self._waiting.clear()
            await self.flush()
            await asyncio.sleep(_GAP_SECONDS)
