"""Starts Claude Code, on a new conversation or a saved one."""

import shutil
import uuid
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any

from longwatch.hosts.claude import program
from longwatch.hosts.claude.access import Access
from longwatch.hosts.claude.shell import start_shell
from longwatch.hosts.failures import Failure, HostError, effort_not_taken
from longwatch.hosts.piped import PipedHost
from longwatch.hosts.protocol import Launch, Session
from longwatch.hosts.sandboxed import TurnSandbox
from longwatch.sandbox.keeper import private_folder
from longwatch.settings import Settings

if TYPE_CHECKING:
    from longwatch.hosts.claude.client import ClaudeClient


class ClaudeHost(PipedHost):
    _client: "ClaudeClient | None"

    def __init__(self, launch: Launch, settings: Settings) -> None:
        super().__init__("Claude Code", launch, "claude")
        self._settings = settings
        self._private: Path | None = None
        self._own_processes: set[int] = set()
        self._sandbox: TurnSandbox | None = None

    async def steer(self, key: str, text: str) -> bool:
        return self._client is not None and not self._closing and await self._client.steer(key, text)

    def sandboxed(self) -> set[int]:
        return sandbox.keeper.processes() if (sandbox := self._sandbox) else set()

    async def end_commands(self) -> None:
        if self._sandbox:
            await self._sandbox.end_commands()
        if self._pipe:  # for what an approved command left outside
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

        await self._open_sandbox()  # while Claude Code starts
        self._client = ClaudeClient(pipe, launch.tools, access, resumed=resume)
        applied = await self._client.connect()
        model = applied.get("model")
        self._own_processes = pipe.keeper.processes()
        provider = program.confirm_provider(launch.provider, applied.get("apiProvider"))
        if launch.effort and applied.get("effort") != launch.effort:
            raise effort_not_taken("Claude Code", model, launch.effort)
        lost, subscribed = bool(launch.resume) and not resume, await self._client.is_subscribed()
        problem = await self._client.login_problem()
        return Session(
            session, model, provider, history_lost=lost, subscribed=subscribed, login_problem=problem
        )

    async def _around(self, turn: Coroutine[Any, Any, str]) -> str:
        try:
            return await (await self._open_sandbox()).watch(turn)
        finally:
            turn.close()  # if it never began
            await self._close_sandbox()

    async def _open_sandbox(self) -> TurnSandbox:
        assert self._private
        self._sandbox = self._sandbox or await start_shell(self._launch.confinement, self._private)
        return self._sandbox

    async def _close_sandbox(self) -> None:
        if self._sandbox:
            await self._sandbox.close()
            self._sandbox = None

    async def _release(self) -> None:
        await self._close_sandbox()
        if self._private:
            shutil.rmtree(self._private, ignore_errors=True)


def _is_session_id(text: str) -> bool:
    """Whether it is a UUID. Claude Code would take anything else for the title of an owner's conversation."""
    try:
        return str(uuid.UUID(text)) == text
    except ValueError:
        return False
