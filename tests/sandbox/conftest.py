"""A sandbox's two users, and services outside it."""

import socket
from pathlib import Path

import pytest

from longwatch.sandbox.commands import run_command
from longwatch.testing.model import Shell
from tests.support.codex import codex, say


@pytest.fixture(params=["check", "agent"])
def shell(request, model):
    """Runs the commands as checks or in one turn, and returns all that they printed."""

    async def check(confinement, *commands):
        return "".join([(await run_command(c, confinement, timeout=60)).output for c in commands])

    async def agent(confinement, *commands):
        model.script = [Shell(command) for command in commands]
        async with codex(confinement) as host:
            await say(host)
        return "".join(result.split("Output:\n", 1)[-1] for result in model.requests[-1].results)

    return check if request.param == "check" else agent


@pytest.fixture
def server():
    """A service on this machine, outside the sandbox."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture
def service():
    """The same on a Unix socket."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(Path.home() / "service"))
        listener.listen()
        yield listener.getsockname()
