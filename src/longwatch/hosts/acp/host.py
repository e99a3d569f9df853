"""Starts an ACP agent. It has no sandbox of its own, so its whole process runs in longwatch's."""

import os
import re
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from longwatch.hosts.failures import Failure, HostError
from longwatch.hosts.piped import PipedHost
from longwatch.hosts.protocol import Launch, Session
from longwatch.sandbox.environment import login_environment
from longwatch.sandbox.start import Program, start_sandbox
from longwatch.settings import AcpAgent, Settings
from longwatch.text import one_line
from longwatch.texts import Action, Phrase

if TYPE_CHECKING:
    from longwatch.hosts.acp.client import AcpClient


def problem(name: str, settings: Settings) -> str | None:
    """What to install or configure before the agent `acp:NAME` can run."""
    name = name.removeprefix("acp:")
    if name not in settings.acp:
        return Phrase(
            "no ACP agent is named {!r}; add [acp.{}] with its `command` to config.toml", name, name
        )
    if _program(settings.acp[name]) is None:
        program = settings.acp[name].command[0]
        return Phrase(
            "{} is not installed; install it, or correct `acp.{}.command` in config.toml", program, name
        )
    return None


class AcpHost(PipedHost):
    _client: "AcpClient | None"

    def __init__(self, launch: Launch, settings: Settings) -> None:
        super().__init__(launch.host, launch, "acp")
        self._settings = settings

    async def steer(self, key: str, text: str) -> bool:
        """Decline, since the protocol can't steer a running turn."""
        return False

    def sandboxed(self) -> set[int]:
        return pipe.keeper.processes() if (pipe := self._pipe) else set()

    async def end_commands(self) -> None:
        if self._pipe and self._client:
            await self._pipe.keeper.end_processes(self._client.own_processes)

    async def _open(self) -> Session:
        launch = self._launch
        if missing := problem(launch.host, self._settings):
            raise HostError(Failure.MISSING, missing)
        _refuse_what_cannot_hold(launch)
        agent = self._settings.acp[launch.host.removeprefix("acp:")]
        own_paths = [Path(path).expanduser().resolve() for path in agent.allow_write]
        for path in own_paths:
            if not path.exists():
                path.mkdir(mode=0o700, parents=True)  # the sandbox can only open a path that is there
        confinement = replace(launch.confinement, allow_write=(*launch.confinement.allow_write, *own_paths))
        program = Program(
            command=[_program(agent) or agent.command[0], *agent.command[1:]],
            env=_variables(agent),
            keep_caches=True,
        )
        pipe = await self._attach(await start_sandbox(program, confinement), f"{__package__}.client")
        from longwatch.hosts.acp.client import AcpClient

        self._client = AcpClient(pipe, launch)
        try:
            return await self._client.connect()
        except ConnectionError:
            _blame_sandbox(launch.host, pipe.last_words)
            raise


def _variables(agent: AcpAgent) -> dict[str, str]:
    """Give the variables with the agent's keys and settings. PATH and TMPDIR stay the turn's."""
    login = login_environment(agent.pass_env)
    login.pop("TMPDIR", None)
    return {name: value for name, value in (login | agent.env).items() if name != "PATH"}


def _blame_sandbox(name: str, last_words: str) -> None:
    """Raises if the sandbox is why the agent did not start."""
    if re.search("EROFS|Read-only file system", last_words):
        advice = Phrase("run it once by itself, and list its own folders under `allow_write` in config.toml")
        cause = one_line(last_words, 200)
        raise HostError(Failure.SANDBOX, "{} could not start in the sandbox ({}); {}", name, cause, advice)


def _refuse_what_cannot_hold(launch: Launch) -> None:
    name = launch.host
    if launch.confinement.guest:
        message = "{} can't be cut off from the network, so it serves only the owner; use codex or claude"
        raise HostError(Failure.SANDBOX, message, name)
    if launch.confinement.repository_only:
        message = (
            "{} keeps its login in the sandbox, so it can't work from GitHub's text; use codex or claude"
        )
        raise HostError(Failure.SANDBOX, message, name)
    if not launch.confinement.network:
        message = "{} must reach its model, so its commands get the network too; {}"
        raise HostError(
            Failure.SANDBOX, message, name, Action(Phrase("allow the network"), "allow it with --network")
        )
    if launch.provider:
        message = "{} can't confirm the provider {!r}; {}"
        raise HostError(
            Failure.PROVIDER,
            message,
            name,
            launch.provider,
            Action(Phrase("leave it out, and name a model"), "leave it out, and use --model"),
        )


def _program(agent: AcpAgent) -> str | None:
    """Find the agent's program on longwatch's own PATH, because the turn's begins in the workspace."""
    found = shutil.which(os.path.expanduser(agent.command[0]))
    return found and os.path.abspath(found)
