"""The Lark simulator with one App, and a team whose chats longwatch serves."""

import pytest


@pytest.fixture
def lark():
    from longwatch.testing.lark import Lark

    with Lark() as simulator:
        yield simulator


@pytest.fixture
def lark_app(lark):
    return lark.add_app()


@pytest.fixture
def idle_team(lark, lark_app, home, model, cli, tmp_path):
    """Set up, but not served until `start()` or `serve()`."""
    from tests.support.team import Team

    team = Team(lark, lark_app, home, cli, tmp_path / "shop")
    yield team
    team.close()


@pytest.fixture
def team(idle_team):
    """Served in this process, by a real runner with real Codex."""
    idle_team.start()
    return idle_team


@pytest.fixture
async def client(lark, lark_app):
    from longwatch.channels.lark.api.client import Client

    async with Client(lark_app.id, lark_app.secret, lark.url) as client:
        yield client


@pytest.fixture
def group(lark, lark_app):
    return lark.add_group("Team", lark_app)


@pytest.fixture
def root(lark, lark_app, group):
    return lark.say(group, "ann", "hello", at=[lark_app], push=False)
