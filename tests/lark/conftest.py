import pytest

from longwatch.lark.api.client import Client


@pytest.fixture
async def client(lark, lark_app):
    async with Client(lark_app.id, lark_app.secret, lark.url) as client:
        yield client


@pytest.fixture
def group(lark, lark_app):
    return lark.add_group("Team", lark_app)


@pytest.fixture
def root(lark, lark_app, group):
    return lark.say(group, "ann", "hello", at=[lark_app], push=False)
