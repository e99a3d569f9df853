"""The scripted model, with Codex pointed at it."""

import pytest

from longwatch.testing.model import ScriptedModel, write_codex_home


@pytest.fixture
def model(tmp_path_factory, monkeypatch):
    """A running server. Set `model.script` at any time; until then it says "ok"."""
    with ScriptedModel() as server:
        home = write_codex_home(tmp_path_factory.mktemp("codex-home"), server.url)
        monkeypatch.setenv("CODEX_HOME", str(home))
        yield server
    if server.errors:
        raise server.errors[0]
