"""Codex under a ChatGPT login, with the stand-in for the service."""

import pytest


@pytest.fixture
def chatgpt(model, tmp_path_factory, monkeypatch):
    """Codex is logged in, and picks its own model. `model.script` gives the answers."""
    from longwatch.testing.chatgpt import ChatGPT

    with ChatGPT(model, tmp_path_factory.mktemp("chatgpt-home")) as service:
        for name, value in service.env.items():
            monkeypatch.setenv(name, value)
        yield service
