"""The life of a host that is driven through its maker's SDK: deadlines, crashes and the end."""

import asyncio
import importlib
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Coroutine, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from longwatch import deferred
from longwatch.errors import LongwatchError, Unavailable
from longwatch.hosts.failures import Failure, HostError
from longwatch.hosts.pipe import Pipe
from longwatch.hosts.protocol import Host, Launch, Listener, Prompt, Session, ToolResult
from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.keeper import Keeper
from longwatch.text import format_duration, one_line, storable

T = TypeVar("T")
START_LIMIT = 120.0
SILENCE_LIMIT = 900.0

log = logging.getLogger(__name__)


class Turn:
    """One turn's listener, with what the agent has said and what it is waiting for."""

    def __init__(self, listener: Listener) -> None:
        self.listener = listener
        self.waits: set[object] = set()  # steps under way, during which silence is no sign of a hang
        self.ending = False  # a tool's result has asked for the turn's end
        self._message: list[str] = []
        self._parted = False

    @property
    def last_message(self) -> str:
        return "".join(self._message)

    def say(self, delta: str) -> None:
        if not delta:
            return
        if self._parted and self._message:
            self.listener.text("\n\n")
            self._message.clear()
        self._parted = False
        self._message.append(storable(delta))
        self.listener.text(self._message[-1])

    def end_message(self) -> None:
        self._parted = True

    async def call(self, tool: str, arguments: dict[str, Any]) -> ToolResult:
        result = await self.wait_for(self.listener.call(tool, arguments))
        self.ending |= result.ends_turn
        return result

    async def wait_for(self, answer: Awaitable[T]) -> T:
        """Wait for the listener, which may take as long as a person or a check does."""
        self.waits.add(answer)
        try:
            return await answer
        finally:
            self.waits.discard(answer)


class Client(Protocol):
    """Speaks one program's protocol over a pipe."""

    def run(self, prompt: Prompt, turn: Turn) -> Coroutine[Any, Any, str]: ...

    async def close(self) -> None: ...


class PipedHost(ABC):
    """A host behind a pipe. It closes itself after `Failure.CRASHED`, a failed start or a cancelled call."""

    def __init__(self, name: str, launch: Launch, part: deferred.Part) -> None:
        self._name = name
        self._part = part  # which holds its SDK
        self._launch = launch
        self._pipe: Pipe | None = None
        self._client: Client | None = None
        self._work: asyncio.Task[Any] | None = None
        self._closing: asyncio.Task[None] | None = None

    @abstractmethod
    async def _open(self) -> Session:
        """Start the program with `_spawn` or `_attach`, and set `_client`."""

    def _around(self, turn: Coroutine[Any, Any, str]) -> Coroutine[Any, Any, str]:
        """A turn, with whatever the host must do before and after it."""
        return turn

    async def _release(self) -> None:  # noqa: B027 (only some hosts have anything to clear)
        """Clear up after the processes, now that they are gone."""

    @property
    def alive(self) -> bool:
        return bool(self._pipe and not self._pipe.failure and not self._closing)

    @property
    def confinement(self) -> Confinement:
        return self._launch.confinement

    def take_over(self, rested: Host) -> bool:
        return False  # these programs are given their conversation or their sandbox as they start

    async def rest(self) -> None:
        await self.close()

    async def has_rested(self) -> bool:
        return False

    async def start(self) -> Session:
        try:
            if deferred.is_deferred(self._part):  # a download may take longer than a start is allowed to
                await self._watch(self._add_sdk(), START_LIMIT, {self._part})
            return await self._watch(self._open(), START_LIMIT, set())
        except HostError:
            await self.close()
            raise

    async def run(self, prompt: Prompt, listener: Listener) -> str:
        if self._client is None or self._closing:
            raise self._closed()
        turn = Turn(listener)
        return await self._watch(self._around(self._client.run(prompt, turn)), SILENCE_LIMIT, turn.waits)

    async def close(self) -> None:
        # No interrupt is sent first. These programs save their history as they go, and have no usage
        # left to report, so waiting for one would only delay the stop.
        self._closing = self._closing or asyncio.create_task(self._end())
        await asyncio.shield(self._closing)

    async def _add_sdk(self) -> None:
        try:
            await deferred.aadd(self._part)
        except Unavailable as error:  # as in any outage of the network, a goal waits and tries again
            raise HostError(Failure.UNAVAILABLE, "{}: {}", self._name, error.message) from None

    async def _spawn(self, command: Sequence[str], env: Mapping[str, str], client_module: str) -> Pipe:
        confinement = self._launch.confinement
        if not confinement.folder.is_dir():
            message = "the folder {} is gone; restore it and try again"
            raise HostError(Failure.SANDBOX, message, confinement.folder)
        keeper = await Keeper.start(command, folder=confinement.folder, env=env, state=confinement.state)
        return await self._attach(keeper, client_module)

    async def _attach(self, keeper: Keeper, client_module: str) -> Pipe:
        self._pipe = Pipe(self._name, keeper)
        # An SDK takes a second to import. Other turns go on meanwhile, and so does the program's start.
        await asyncio.to_thread(importlib.import_module, client_module)
        return self._pipe

    async def _watch(self, work: Coroutine[Any, Any, T], patience: float, waits: set[object]) -> T:
        if self._closing:
            work.close()
            raise self._closed()
        task = asyncio.create_task(work)
        self._work = task
        try:
            await self._wait_while_heard(task, patience, waits)
            if not self._closing:
                return task.result()
        except asyncio.CancelledError:
            await self.close()
            raise
        except Exception as error:
            if not self._closing:
                failure = self._explain(error)
                if failure.failure is Failure.CRASHED or not task.done():
                    await self.close()
                raise failure from None
        await self.close()
        raise self._closed()

    async def _wait_while_heard(self, task: asyncio.Task[Any], patience: float, waits: set[object]) -> None:
        clock = asyncio.get_running_loop().time
        active = clock()
        while not (await asyncio.wait([task], timeout=patience / 10))[0]:
            active = clock() if waits else max(active, self._pipe.heard if self._pipe else 0)
            if clock() - active > patience:
                message = "{} hung: it sent nothing for {}; try again"
                raise HostError(Failure.CRASHED, message, self._name, format_duration(patience))

    def _explain(self, error: Exception) -> HostError:
        if isinstance(error, HostError):
            return error
        if self._pipe and self._pipe.failure:
            return self._pipe.failure
        if isinstance(error, LongwatchError):
            return HostError(Failure.SANDBOX, error.message)
        if not isinstance(error, OSError):  # such as a program that can't run
            log.warning("%s failed", self._name, exc_info=error)
        cause = one_line(str(error) or type(error).__name__, 300)
        return HostError(Failure.CRASHED, "{} failed ({}); try again", self._name, cause)

    def _closed(self) -> HostError:
        return HostError(Failure.CLOSED, "{} was closed", self._name)

    async def _end(self) -> None:
        if self._work:
            self._work.cancel()
        await self._disconnect()
        if self._work:
            await asyncio.gather(self._work, return_exceptions=True)
        await self._release()

    async def _disconnect(self) -> None:
        if self._pipe:
            await self._pipe.close()
        if self._client:
            await self._client.close()
