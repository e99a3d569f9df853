"""Runs a shell command under a keeper, with a time limit and bounded output."""

import asyncio
import errno
import time
from collections import deque
from collections.abc import Awaitable, Mapping
from contextlib import nullcontext
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from longwatch.errors import Code, LongwatchError, Unavailable
from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.environment import outside_environment, owner_environment
from longwatch.sandbox.hints import hint
from longwatch.sandbox.keeper import Keeper
from longwatch.sandbox.limits.warden import watching
from longwatch.sandbox.limits.watch import Watch
from longwatch.sandbox.start import Program, start_sandbox
from longwatch.text import storable

KEPT = 64 * 1024  # bytes of output, at each end
_REFUSALS_KEPT = 20
_KILLED = 128 + 9
_SHORTAGES = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE)

_SHELL = ("/bin/sh", "-c", 'exec /bin/sh -c -- "$0" 2>&1')  # one stream, in the order of writing


class CommandResult(Struct, frozen=True, kw_only=True):
    exit_code: int | None  # None if it timed out or never ran
    output: str
    seconds: float
    timed_out: bool = False
    started: bool = True
    hint: str | None = None  # what to change, if the sandbox looks like the cause
    # No sandbox started, it was killed from outside, or the disk was full: no fault of the command's.
    refusal: LongwatchError | None = None

    @property
    def passed(self) -> bool:
        return self.exit_code == 0


async def run_command(
    command: str,
    confinement: Confinement,
    *,
    timeout: float,
    stdin: bytes | None = None,
    keep_caches: bool = False,
) -> CommandResult:
    """Run `command` in a sandbox of its own, with no more access than an agent under the same confinement."""
    refused: deque[str] = deque(maxlen=_REFUSALS_KEPT)
    program = Program(
        command=["/bin/sh", "-c", "--", command],
        stdin=bool(stdin),
        one_stream=True,
        keep_caches=keep_caches,
        limit=KEPT,
        on_refusal=refused.append,
    )
    watch = Watch(confinement)
    result = await _run(start_sandbox(program, confinement), timeout, stdin, watch)
    if result.passed or result.refusal or watch.breach:
        return result
    return replace(result, hint=hint(result.output, confinement, refused))


async def run_approved(command: str, confinement: Confinement, *, timeout: float) -> CommandResult:
    """Run an agent's command outside the sandbox, because the owner saw it and agreed."""
    env = outside_environment(confinement)
    folder, state = confinement.outside or confinement.folder, confinement.state
    start = Keeper.start([*_SHELL, command], folder=folder, env=env, state=state, stdin=False, limit=KEPT)
    return await _run(start, timeout, None, Watch(confinement))


async def run_unconfined(
    command: str,
    folder: Path,
    *,
    timeout: float,
    stdin: bytes | None = None,
    env: Mapping[str, str] | None = None,
) -> CommandResult:
    """Run the owner's own command, in the owner's environment with `env` laid over it."""
    env = {**owner_environment(), **(env or {})}
    start = Keeper.start(
        [*_SHELL, command], folder=folder, env=env, state=None, stdin=bool(stdin), limit=KEPT
    )
    return await _run(start, timeout, stdin)


class _Output:
    """The two ends of a stream."""

    def __init__(self) -> None:
        self.size = 0
        self._kept = bytearray()

    async def read(self, stream: asyncio.StreamReader) -> None:
        while chunk := await stream.read(4 * KEPT):
            self.size += len(chunk)
            self._kept += chunk
            del self._kept[KEPT:-KEPT]

    def text(self) -> str:
        data, missing = self._kept, self.size - len(self._kept)
        if missing:
            data = data[:KEPT] + f"\n[… {missing:,} bytes left out …]\n".encode() + data[KEPT:]
        return storable(data.decode(errors="replace"))


async def _run(
    start: Awaitable[Keeper], timeout: float, stdin: bytes | None, watch: Watch | None = None
) -> CommandResult:
    began = time.monotonic()
    try:
        keeper = await start
    except (LongwatchError, OSError, ValueError) as error:
        return CommandResult(
            exit_code=None, output=storable(str(error)), seconds=0, started=False, refusal=_refusal(error)
        )
    async with keeper, watching(watch, keeper.processes) if watch else nullcontext():
        result = await _hear_out(keeper, timeout, stdin, began)
        if watch and keeper.was_killed:
            killed = Unavailable(Code.INTERRUPTED, "a command's sandbox was killed from outside; try again")
            result = replace(result, refusal=killed)
    if not (watch and (breach := watch.breach)):
        return result
    refusal = breach if breach.code == Code.DISK_FULL else None
    return replace(result, exit_code=_KILLED, hint=breach.message, refusal=refusal)


def _refusal(error: Exception) -> LongwatchError | None:
    """Why a command did not start, unless the command itself is the cause."""
    if isinstance(error, ConnectionError) or getattr(error, "errno", None) in _SHORTAGES:
        message = "this machine can't start another process ({}); run less at once, or raise its limits"
        return Unavailable(Code.SANDBOX, message, error)
    return error if isinstance(error, LongwatchError) else None


async def _hear_out(keeper: Keeper, timeout: float, stdin: bytes | None, began: float) -> CommandResult:
    output = _Output()
    if stdin:
        keeper.stdin.write(stdin)
        keeper.stdin.close()
    try:
        async with asyncio.timeout(timeout):
            await output.read(keeper.stdout)
            code = await keeper.wait()
    except TimeoutError:
        return CommandResult(exit_code=None, output=output.text(), seconds=timeout, timed_out=True)
    seconds = time.monotonic() - began
    return CommandResult(
        exit_code=code, output=output.text(), seconds=seconds, started=code not in (126, 127)
    )
