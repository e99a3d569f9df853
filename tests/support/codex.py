"""Drives the real Codex through its host."""

import os
from contextlib import asynccontextmanager
from pathlib import Path

from longwatch.hosts.protocol import Launch, Prompt
from longwatch.hosts.registry import create_host
from longwatch.settings import Settings
from tests.support.heard import Heard


def host_for(confinement, settings=None, **launch):
    return create_host(Launch(host="codex", confinement=confinement, **launch), settings or Settings())


@asynccontextmanager
async def codex(confinement, settings=None, **launch):
    """A started host, with its `session` as an attribute."""
    host = host_for(confinement, settings, **launch)
    try:
        host.session = await host.start()
        yield host
    finally:
        await host.close()


async def say(host, text="hello", listener=None):
    return await host.run(Prompt(text), listener or Heard())


def configure(top="", bottom=""):
    """Add to the user's Codex settings: plain keys on top, tables at the bottom."""
    path = Path(os.environ["CODEX_HOME"], "config.toml")
    path.write_text(f"{top}\n{path.read_text()}\n{bottom}\n")
    return path
