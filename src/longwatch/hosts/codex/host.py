"""One `codex app-server` process, holding one thread at a time."""

import asyncio
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import ValidationError, convert

from longwatch.hosts.codex import config, history, login, messages
from longwatch.hosts.codex.connection import Connection, Refused
from longwatch.hosts.codex.failures import logged_out, start_failure, turn_failure
from longwatch.hosts.codex.messages import Envelope, Problem, ThreadReply
from longwatch.hosts.codex.meter import Meter
from longwatch.hosts.codex.sandboxes import Sandboxes
from longwatch.hosts.codex.turn import Turn
from longwatch.hosts.failures import Failure, HostError, effort_not_taken
from longwatch.hosts.protocol import Host, Launch, Listener, Prompt, Session
from longwatch.hosts.sandboxed import sandbox_advice
from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.keeper import Keeper
from longwatch.settings import Settings
from longwatch.tasks import background, together, wait_at_most
from longwatch.texts import Phrase

INTERRUPT_GRACE = 0.06  # seconds for Codex to report its usage and save the history; it needs about 0.01
UNLOAD_LIMIT = 1.0  # seconds for Codex to let go of a thread
MOST_THREADS = 50  # in one process, since Codex can't be made to forget a sandbox

_HELLO = {
    "clientInfo": {"name": "longwatch", "version": "1"},
    "capabilities": {"experimentalApi": True, "optOutNotificationMethods": ["turn/diff/updated"]},
}
_HISTORY_GONE = (
    r"no rollout found|invalid (session|thread) id|thread not found|is archived|rollout.* is empty"
    r"|session metadata .*did not contain valid UTF-8"  # a full disk tore it in mid-character
)


class CodexHost:
    def __init__(self, launch: Launch, settings: Settings) -> None:
        self._launch = launch
        self._settings = settings
        self._connection: Connection | None = None
        self._sandboxes = Sandboxes(launch.confinement)
        self._start: config.Start | None = None
        self._threads = 1  # that its process has had
        self._own: set[int] = set()  # Codex's processes, as they were before any thread
        self._unloaded = asyncio.Event()
        self._spawning = asyncio.Lock()
        self._closing: asyncio.Task[None] | None = None
        self._thread = ""
        self._rollout: str | None = None
        self._turn: Turn | None = None
        self._meter = Meter()
        self._resets: float | None = None

    @property
    def alive(self) -> bool:
        return bool(self._connection and not self._connection.ended.done() and not self._closing)

    def take_over(self, rested: Host) -> bool:
        if not (isinstance(rested, CodexHost) and rested.alive and rested._unloaded.is_set()):
            return False
        if not (connection := rested._connection) or rested._start != config.start(
            self._launch, self._settings
        ):
            return False
        self._connection, rested._connection, connection.receive = connection, None, self._receive
        self._start, self._threads, self._own = rested._start, rested._threads + 1, rested._own
        return True

    async def start(self) -> Session:
        try:
            connection = self._connection or await self._spawn()
            greeted = asyncio.Event()
            return (await together(self._open(connection, greeted), self._connect(connection, greeted)))[0]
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
                    await self._inject(connection, history.ending_note(turn.results))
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

    async def _close_sandbox_early(self, turn: Turn) -> None:
        """The model will not be asked again, so the sandbox can go while Codex saves the turn."""
        await turn.concluding.wait()
        await self._sandboxes.close()

    async def _inject(self, connection: Connection, item: dict[str, Any]) -> None:
        await connection.request("thread/inject_items", {"threadId": self._thread, "items": [item]}, dict)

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
        reusable = self._threads < MOST_THREADS and not config.has_extensions(self._launch, self._settings)
        if reusable and self.alive and (connection := self._connection):
            connection.tell("thread/unsubscribe", {"threadId": self._thread})
            await connection.keeper.end_processes(spare=self._own)  # such as the one that runs scripts
            await wait_at_most(UNLOAD_LIMIT, self._unloaded)
        if not self._unloaded.is_set():
            await self.close()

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
        connection.end(_closed())
        await asyncio.gather(connection.close(), self._end_all_commands(turn))

    async def _end_all_commands(self, turn: Turn | None) -> None:
        await asyncio.gather(self._sandboxes.close(), *([turn.end_approved_commands()] if turn else []))

    def _log(self) -> str:
        return self._connection.log if self._connection else ""

    async def _spawn(self) -> Connection:
        confinement = self._launch.confinement
        async with self._spawning:
            if self._closing:
                raise _closed()
            self._start = config.start(self._launch, self._settings)
            keeper = await Keeper.start(
                self._start.command,
                folder=Path("/"),  # where it finds no project's settings
                env=self._start.env | login.LOG_VARIABLES,
                state=confinement.state,
            )
            self._connection = Connection(keeper, self._receive)
            return self._connection

    async def _connect(self, connection: Connection, greeted: asyncio.Event) -> None:
        await self._sandboxes.open(connection)
        await greeted.wait()
        await self._sandboxes.join(connection)

    async def _open(self, connection: Connection, greeted: asyncio.Event) -> Session:
        if self._threads == 1:
            await connection.request("initialize", _HELLO, dict)
            connection.send(method="initialized")
            self._own = connection.keeper.processes()
        greeted.set()
        user = (await connection.request("config/read", {}, messages.ConfigReply)).config
        subscribed = False
        if self._launch.provider in (None, user.model_provider or "openai"):
            read = await connection.request("account/read", {}, messages.AccountReply)
            if read.requires_openai_auth and not read.account:
                raise logged_out(config.user_home(), self._launch.confinement.for_others)
            subscribed = read.requires_openai_auth and (read.account or {}).get("type") == "chatgpt"

        params = config.thread_params(self._launch, self._settings, user)
        resumed = await self._resume(connection, params) if self._launch.resume else None
        reply = resumed or await self._begin(connection, params, self._launch.model or user.model)
        self._verify(reply, params)
        if self._launch.effort:
            await self._verify_effort(connection, reply)
        self._thread, self._rollout = reply.thread.id, reply.thread.path
        if resumed:
            advice = sandbox_advice(self._launch.confinement)
            if item := await asyncio.to_thread(history.sandbox_correction, self._rollout, advice):
                await self._inject(connection, item)
        lost = bool(self._launch.resume) and not resumed
        return Session(
            self._thread, reply.model, reply.model_provider, history_lost=lost, subscribed=subscribed
        )

    async def _begin(self, connection: Connection, params: dict[str, Any], model: str | None) -> ThreadReply:
        codex_model = model is None
        if model:
            listed = await connection.request("model/list", {"includeHidden": True}, messages.ModelsReply)
            codex_model = model.startswith(tuple(each.id for each in listed.data))  # a date may follow
        tools = config.dynamic_tools(self._launch, codex_model=codex_model)
        return await connection.request("thread/start", params | {"dynamicTools": tools}, ThreadReply)

    async def _resume(self, connection: Connection, params: dict[str, Any]) -> ThreadReply | None:
        params = {**params, "threadId": self._launch.resume, "excludeTurns": True}
        try:
            return await connection.request("thread/resume", params, ThreadReply)
        except Refused as refusal:
            if "Cannot change this thread's model provider" in str(refusal):
                return await self._fork(connection, params)
            if re.search(_HISTORY_GONE, str(refusal)):
                return None
            raise

    async def _fork(self, connection: Connection, params: dict[str, Any]) -> ThreadReply:
        """Fork a thread. A fork takes the default model, and replays its totals only with its turns."""
        source = await connection.request("thread/read", {"threadId": params["threadId"]}, ThreadReply)
        params = {"model": source.thread.model, **params, "excludeTurns": False}
        return await connection.request("thread/fork", params, ThreadReply)

    def _verify(self, reply: ThreadReply, params: dict[str, Any]) -> None:
        provider = self._launch.provider
        if provider and reply.model_provider != provider:
            found = Phrase(
                "Codex reports the provider {}, not {}", reply.model_provider or "(none)", provider
            )
            raise HostError(Failure.PROVIDER, "{}; check its config.toml", found)
        if reply.approval_policy != params["approvalPolicy"]:
            advice = Phrase("check its managed requirements and its version")
            raise HostError(Failure.SANDBOX, "Codex did not accept longwatch's sandbox; {}", advice)

    async def _verify_effort(self, connection: Connection, reply: ThreadReply) -> None:
        """Codex sends any word on. It knows its own models' levels, and leaves others' to their server."""
        effort, model = self._launch.effort, reply.model or ""
        listed = await connection.request("model/list", {"includeHidden": True}, messages.ModelsReply)
        fitting = [each for each in listed.data if model.startswith(each.id)]
        own = max(fitting, key=lambda each: len(each.id), default=None)
        levels = [each.reasoning_effort for each in own.supported_reasoning_efforts] if own else []
        if levels and effort not in levels:
            message = "{} has no effort '{}'; choose one of {}"
            raise HostError(Failure.MODEL, message, model, effort, ", ".join(levels))
        if reply.reasoning_effort != effort:
            raise effort_not_taken("Codex", model, effort)

    def _receive(self, message: Envelope) -> None:
        try:
            self._route(message)
        except Exception as error:
            if isinstance(error, ValidationError) or not self._turn:
                raise
            self._turn.fail(error)

    def _route(self, message: Envelope) -> None:
        if message.method == "thread/closed":
            self._unloaded.set()
        elif message.method == "thread/tokenUsage/updated":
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
