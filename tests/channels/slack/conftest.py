import asyncio

import pytest

from longwatch.channels.shared.protocol import Parcel, Toast
from longwatch.channels.slack import channel as adapter
from longwatch.channels.slack import socket_mode
from longwatch.testing.scenes import open_scene


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(socket_mode, "FIRST_RETRY", 0.02)
    monkeypatch.setattr(adapter, "SETTLE_SECONDS", 0.2)


@pytest.fixture
def scene():
    with open_scene("slack") as opened:
        yield opened


@pytest.fixture
def slack(scene):
    return scene.slack


@pytest.fixture
def topic(scene):
    return scene.ask("ann", "hello", push=False)


@pytest.fixture
async def parcel(channel, topic):
    [original] = await channel.read(topic.id)
    return Parcel(original.source, original.source.chat, channel.render("the answer"), "key", None, "answer")


class Inbox:
    """Queues what it is given. `store` is awaited first, as a transaction would be."""

    def __init__(self):
        self.events, self.states, self.rivals = asyncio.Queue(), asyncio.Queue(), asyncio.Queue()

    async def store(self):
        pass

    async def receive(self, event):
        await self.store()
        self.events.put_nowait(event)

    recall = receive

    async def press(self, press):
        await self.receive(press)
        return Toast("Done.")

    def contested(self, rival):
        self.rivals.put_nowait(rival)

    def up(self):
        self.states.put_nowait("up")

    def down(self, error):
        self.states.put_nowait(error)


@pytest.fixture
async def inbox(channel):
    """An inbox that the channel is connected to."""
    inbox = Inbox()
    listening = asyncio.create_task(channel.listen(inbox))
    assert await inbox.states.get() == "up"
    yield inbox
    listening.cancel()
    with pytest.raises(asyncio.CancelledError):
        await listening
