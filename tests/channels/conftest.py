from contextlib import aclosing

import pytest

from longwatch.channels.adapters import open_channel


@pytest.fixture
async def channel(scene):
    async with aclosing(open_channel(scene.app, scene.secrets)) as opened:
        yield opened
