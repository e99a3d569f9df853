"""Keeps the updates of many open pages from crowding out the turns that share their process."""

import asyncio
import time

_REST = 0.01  # seconds, earned by each update


class Waves:
    """Updates go together, so that equal ones share a rendering. The larger a wave, the later the next."""

    def __init__(self) -> None:
        self._wave = self._rested = 0.0

    async def join(self) -> None:
        now = time.monotonic()
        if now >= self._wave:
            self._wave = max(now, self._rested)
        self._rested = max(self._rested, self._wave) + _REST
        await asyncio.sleep(self._wave - now)
