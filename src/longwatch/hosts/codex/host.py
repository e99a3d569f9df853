"""Codex as a host: one thread, its turns and their sandboxes, in a process that may have served another."""

import asyncio
from contextlib import suppress

from msgspec import ValidationError, convert

from longwatch.hosts.codex import config, history, login, messages
from longwatch.hosts.codex.connection import Connection, Refused
from longwatch.hosts.codex.failures import start_failure, turn_failure
from longwatch.hosts.codex.messages import Envelope, Problem
from longwatch.hosts.codex.meter import Meter
from longwatch.hosts.codex.process import Process
from longwatch.hosts.codex.sandboxes import Sandboxes
from longwatch.hosts.codex.threads import inject, open_thread
from longwatch.hosts.codex.turn import Turn
from longwatch.hosts.failures import Failure, HostError
from longwatch.hosts.protocol import Host, Launch, Listener, Prompt, Session
from longwatch.sandbox.confinement import Confinement
from longwatch.settings import Settings
from longwatch.tasks import OwnedTasks, background, together

INTERRUPT_GRACE = 0.06  # seconds for Codex to report its usage and save the history; it needs about 0.01
NOTE_LIMIT = 1.0  # seconds for it to add to the history why a turn ended; it needs about 0.003


class CodexHost:
    def __init__(self, launch: Launch, settings: Settings) -> None:
        self._launch = launch
        self._settings = settings
        self._process: Process | None = None
        self._sandboxes = Sandboxes(launch.confinement)
        self._spawning = asyncio.Lock()
        self._closing: asyncio.Task[None] | None = None
        self._thread = ""
        self._rollout: str | None = None
        self._turn: Turn | None = None
        self._noting = OwnedTasks()
        self._meter = Meter()
        self._resets: float | None = None

    @property
    def _connection(self) -> Connection | None:
        return self._process.connection if self._process else None

    @property
    def alive(self) -> bool:
        return bool(self._connection and not self._connection.ended.done() and not self._closing)

    def take_over(self, rested: Host) -> bool:
        if not (isinstance(rested, CodexHost) and rested.alive and (process := rested._process)):
            return False
        with suppress(OSError):  # `start` will meet it too, and say so
            if process.pass_on(config.start(self._launch, self._settings), self._receive):
                self._process, rested._process = process, None
        return self._process is process

    async def start(self) -> Session:
        try:
            proven, process = self._process is not None, self._process or await self._spawn()
            session, _ = await together(self._open(process), self._sandboxes.open(process.connection))
            if not proven:  # that it can reach a sandbox. Else `run` joins them, once the server in it is up.
                await self._sandboxes.join(process.connection)
            return session
        except BaseException as error:
            await self.close()
            if isinstance(error, Refused | HostError):
                raise start_failure(error, self._log(), config.user_home()) from None
            if isinstance(error, OSError):
                raise HostError(Failure.CRASHED, "Codex could not start: {}; put that right", error) from None
            raise

    async def run(self, prompt: Prompt, listener: Listener) -> str:
        connection = self._connection
        if self._closing or not connection:
            raise connection.end(_closed()) if connection else _closed()
        turn = self._turn = Turn(connection, listener, self._launch, self._meter)
        self._meter.begin(self._rollout, listener.usage, turn.tool_returned)
        images = [{"type": "localImage", "path": str(image)} for image in prompt.images]
        params = {"threadId": self._thread, "input": [{"type": "text", "text": prompt.text}, *images]}
        try:
            await connection.request("turn/start", params | await self._sandboxes.join(connection), dict)
            async with background(self._close_sandbox_early(turn)):
                state = await turn.wait()
                if turn.concluded:
                    self._noting.start(self._note_ending(connection, turn))
        except Refused as refusal:
            raise turn_failure(Problem(str(refusal)), None) from None
        except BaseException:  # nobody would hear the rest of the turn
            await self.close()
            raise
        finally:
            self._turn = None
            self._meter.settle()
            await self._sandboxes.close()
            await turn.abandon()
        if state.status == "completed" or turn.concluded:
            return turn.answer
        if self._closing:
            await self.close()
            raise _closed()
        problem = state.error or Problem(f"the turn was {state.status}")
        raise turn_failure(problem, self._resets, self._log())

    async def _note_ending(self, connection: Connection, turn: Turn) -> None:
        """Only `close` waits for this, since Codex takes the requests about one thread in order."""
        with suppress(Refused, HostError):
            await inject(connection, self._thread, history.ending_note(turn.results))

    async def _close_sandbox_early(self, turn: Turn) -> None:
        """The model will not be asked again, so the sandbox can go while Codex saves the turn."""
        await turn.concluding.wait()
        await self._sandboxes.close()

    async def steer(self, key: str, text: str) -> bool:
        turn, connection = self._turn, self._connection
        if not turn or not connection or self._closing:
            return False
        await connection.wait(turn.started, turn.ended)
        if turn.concluded:
            return False
        turn.corrections.add(key)
        params = {"threadId": self._thread, "expectedTurnId": turn.id, "clientUserMessageId": key}
        try:
            await connection.request(
                "turn/steer", {**params, "input": [{"type": "text", "text": text}]}, dict
            )
        except (Refused, HostError):
            turn.corrections.discard(key)
            return False
        return True

    @property
    def confinement(self) -> Confinement:
        return self._launch.confinement

    def sandboxed(self) -> set[int]:
        return self._sandboxes.processes()

    async def end_commands(self) -> None:
        await self._sandboxes.end_commands()

    async def rest(self) -> None:
        # The owner's MCP servers and hooks would go on in a process that has extensions.
        reusable = self.alive and not config.has_extensions(self._launch, self._settings)
        if reusable and self._process and not self._process.is_worn:
            await self._process.unload(self._thread)
        else:
            await self.close()

    async def has_rested(self) -> bool:
        return self.alive and self._process is not None and await self._process.has_unloaded()

    async def close(self) -> None:
        # A task of its own, so that a caller who is cancelled leaves nothing half ended.
        self._closing = self._closing or asyncio.create_task(self._shut_down())
        await asyncio.shield(self._closing)

    async def _shut_down(self) -> None:
        async with self._spawning:
            connection = self._connection
        if not connection:
            return
        await login.let_refresh_finish(
            connection, config.user_home(), lambda: self._end_all_commands(self._turn)
        )
        if turn := self._turn:
            with suppress(TimeoutError, Refused, HostError):
                async with asyncio.timeout(INTERRUPT_GRACE):
                    await connection.wait(turn.started, turn.ended)
                    await connection.request(
                        "turn/interrupt", {"threadId": self._thread, "turnId": turn.id}, dict
                    )
                    await connection.wait(turn.ended)
        if self._noting:
            await asyncio.wait(self._noting, timeout=NOTE_LIMIT)
        connection.end(_closed())
        await asyncio.gather(connection.close(), self._end_all_commands(turn), self._noting.cancel())

    async def _end_all_commands(self, turn: Turn | None) -> None:
        await asyncio.gather(self._sandboxes.close(), *([turn.end_approved_commands()] if turn else []))

    def _log(self) -> str:
        return self._connection.log if self._connection else ""

    async def _spawn(self) -> Process:
        async with self._spawning:
            if self._closing:
                raise _closed()
            start = config.start(self._launch, self._settings)
            self._process = await Process.spawn(start, self._launch.confinement.state, self._receive)
            return self._process

    async def _open(self, process: Process) -> Session:
        await process.greet()
        thread = await open_thread(process.connection, self._launch, self._settings)
        self._thread, self._rollout = thread.session.id, thread.rollout
        return thread.session

    def _receive(self, message: Envelope) -> None:
        try:
            self._route(message)
        except Exception as error:
            if isinstance(error, ValidationError) or not self._turn:
                raise
            self._turn.fail(error)

    def _route(self, message: Envelope) -> None:
        if message.method == "thread/tokenUsage/updated":
            self._meter.notified(convert(message.params, messages.UsageNews))
        elif message.method == "account/rateLimits/updated":
            limits = convert(message.params, messages.LimitNews).rate_limits
            spent = [w for w in (limits.primary, limits.secondary) if w and w.used_percent >= 100]
            self._resets = max((window.resets_at for window in spent if window.resets_at), default=None)
        if self._turn:
            self._turn.receive(message)
        elif message.id is not None and self._connection:
            self._connection.send(id=message.id, error={"code": -32600, "message": "no turn is running"})


def _closed() -> HostError:
    return HostError(Failure.CLOSED, "Codex was stopped")
