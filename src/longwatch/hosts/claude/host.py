"""Starts Claude Code, on a new conversation or a saved one."""

import shutil
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

from longwatch.hosts.claude import program
from longwatch.hosts.claude.access import Access
from longwatch.hosts.failures import Failure, HostError
from longwatch.hosts.piped import START_LIMIT, PipedHost
from longwatch.hosts.protocol import Launch, Session
from longwatch.sandbox.commands import run_command
from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.keeper import private_folder
from longwatch.settings import Settings
from longwatch.text import one_line

if TYPE_CHECKING:
    from longwatch.hosts.claude.client import ClaudeClient


class ClaudeHost(PipedHost):
    _client: "ClaudeClient | None"

    def __init__(self, launch: Launch, settings: Settings) -> None:
        super().__init__("Claude Code", launch)
        self._settings = settings
        self._private: Path | None = None
        self._own_processes: set[int] = set()

    async def steer(self, key: str, text: str) -> bool:
        return self._client is not None and not self._closing and await self._client.steer(key, text)

    async def end_commands(self) -> None:
        if self._pipe:
            await self._pipe.keeper.end_processes(self._own_processes)

    async def _open(self) -> Session:
        if missing := program.problem(self._launch.host, self._settings):
            raise HostError(Failure.MISSING, missing)
        # In the state folder, so that the agent can't change the files that confine it.
        self._private = private_folder(self._launch.confinement.state)
        access = Access(self._launch, self._settings.extensions, self._private)
        resume = self._launch.resume
        if resume and _is_session_id(resume):
            try:
                return await self._connect(access, self._private, resume, resume=True)
            except Exception:
                if not (self._pipe and "No conversation found" in self._pipe.last_words):
                    raise
            await self._disconnect()
        return await self._connect(access, self._private, str(uuid.uuid4()), resume=False)

    async def _connect(self, access: Access, private: Path, session: str, *, resume: bool) -> Session:
        launch = self._launch
        command = program.command(launch, self._settings, access, private)
        command.append(f"--resume={session}" if resume else f"--session-id={session}")
        env = program.environment(launch, access, private)
        pipe = await self._spawn(command, env, f"{__package__}.client")
        from longwatch.hosts.claude.client import ClaudeClient

        await _try_sandbox(launch.confinement)
        self._client = ClaudeClient(pipe, launch.tools, access, resumed=resume)
        model, reported = await self._client.connect()
        self._own_processes = pipe.keeper.processes()
        provider = program.confirm_provider(launch.provider, reported)
        return Session(session, model, provider, history_lost=bool(launch.resume) and not resume)

    def _release(self) -> None:
        if self._private:
            shutil.rmtree(self._private, ignore_errors=True)


async def _try_sandbox(confinement: Confinement) -> None:
    """While Claude Code starts. Without a sandbox, a turn would be paid for and do nothing."""
    trial = await run_command("true", confinement, timeout=START_LIMIT)
    if not trial.passed:
        raise HostError(
            Failure.SANDBOX, trial.hint or f"the sandbox could not start: {one_line(trial.output, 300)}"
        )


def _is_session_id(text: str) -> bool:
    """Claude Code would take anything else for the title of one of the owner's own conversations."""
    try:
        return str(uuid.UUID(text)) == text
    except ValueError:
        return False
