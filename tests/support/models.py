"""The scripted model, with Codex pointed at it."""

import msgspec
import pytest

from longwatch.home import Home
from longwatch.operations.pricing.list_main import list_prices
from longwatch.operations.pricing.prices import remembered_at
from longwatch.testing.hosts import CODEX_MODEL
from longwatch.testing.model import ScriptedModel, write_codex_home


@pytest.fixture
def model(tmp_path_factory, monkeypatch):
    """A running server. Set `model.script` at any time; until then it says "ok"."""
    with ScriptedModel() as server:
        home = write_codex_home(tmp_path_factory.mktemp("codex-home"), server.url)
        monkeypatch.setenv("CODEX_HOME", str(home))
        _remember_prices(Home.open())
        yield server
    if server.errors:
        raise server.errors[0]


def _remember_prices(home):
    """As any earlier turn of the day would have, since the price library takes long to load."""
    for name, provider in ((CODEX_MODEL, "scripted"), ("scripted-model", "anthropic")):
        file = remembered_at(home, name, provider)
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(msgspec.json.encode(list_prices(name, provider)))
