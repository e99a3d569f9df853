"""Keeps the updates of many open pages from crowding out the turns that share their process."""

import asyncio
import time


class Waves:
    """Groups updates so that they can share their work. The larger a wave, the later the next."""

    def __init__(self, rest: float) -> None:
        self._rest = rest  # seconds, earned by each update
        self._wave = self._rested = 0.0

    async def join(self) -> None:
        now = time.monotonic()
        if now >= self._wave:
            self._wave = max(now, self._rested)
        self._rested = max(self._rested, self._wave) + self._rest
        await asyncio.sleep(self._wave - now)
