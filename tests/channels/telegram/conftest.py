import asyncio

import pytest

from longwatch.channels.shared.protocol import Card, Toast
from longwatch.channels.telegram import polling
from longwatch.testing.scenes import open_scene


@pytest.fixture(autouse=True)
def _brisk(monkeypatch):
    monkeypatch.setattr(
        polling,
        "TIMINGS",
        polling.Timings(poll=1, album=0.02, glance=0.01, retry=0.02, slowest=0.05, calm=0.1),
    )


@pytest.fixture
def scene():
    with open_scene("telegram") as opened:
        yield opened


@pytest.fixture
def telegram(scene):
    return scene.telegram


class Recorder:
    """An inbox that queues its messages, and lists all else. It raises its `failures` first."""

    def __init__(self):
        self.messages, self.news, self.failures = asyncio.Queue(), [], []

    async def receive(self, message):
        if self.failures:
            raise self.failures.pop(0)
        self.messages.put_nowait(message)

    async def press(self, press):
        self.news.append(press)
        return Toast("😀" * 300, card=Card("Settled", ""))

    async def meet(self, chat, name):
        self.news.append((chat, name))

    async def move(self, old, new):
        self.news.append((old, new))

    def contested(self, rival):
        self.news.append(rival)

    def up(self):
        self.news.append("up")

    def down(self, error):
        self.news.append(error)

    async def next(self):
        return await asyncio.wait_for(self.messages.get(), 30)


@pytest.fixture
async def inbox(channel):
    """Its channel is listening."""
    recorder = Recorder()
    listening = asyncio.create_task(channel.listen(recorder))
    yield recorder
    assert listening.cancel(), listening.exception()
    await asyncio.wait([listening])
