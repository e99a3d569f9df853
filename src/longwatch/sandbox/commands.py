"""Runs a shell command under a keeper, with a time limit and bounded output."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from longwatch.errors import LongwatchError
from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.environment import child_environment, owner_environment
from longwatch.sandbox.hints import NO_SANDBOX, hint
from longwatch.sandbox.keeper import Keeper
from longwatch.sandbox.profile import confine, guards
from longwatch.text import storable

KEPT = 64 * 1024  # bytes of output, at each end

# The dot proves that the sandbox came up, and leaves standard error to the sandbox's own messages.
_SHELL = ("/bin/sh", "-c", 'printf . && exec /bin/sh -c -- "$0" 2>&1')


class CommandResult(Struct, frozen=True, kw_only=True):
    exit_code: int | None  # None if it timed out or never ran
    output: str
    seconds: float
    timed_out: bool = False
    started: bool = True
    hint: str | None = None  # what to change, if the sandbox looks like the cause

    @property
    def passed(self) -> bool:
        return self.exit_code == 0


async def run_command(
    command: str, confinement: Confinement, *, timeout: float, stdin: bytes | None = None
) -> CommandResult:
    """Run `command` with no more access than an agent under the same confinement."""
    try:
        shell, env = confine([*_SHELL, command], confinement)
    except (LongwatchError, OSError) as error:
        return _never_ran(error)
    folder, state = confinement.folder, confinement.state
    result = await _run(shell, folder, env, state, timeout, stdin, guards(confinement))
    if result.exit_code is None and not result.started and "bwrap" in result.output:
        return replace(result, hint=NO_SANDBOX)
    return result if result.passed else replace(result, hint=hint(result.output, confinement))


async def run_approved(command: str, confinement: Confinement, *, timeout: float) -> CommandResult:
    """Run an agent's command outside the sandbox, because the owner saw it and agreed."""
    env = child_environment(replace(confinement, network=True, env=(*confinement.env, "SSH_AUTH_SOCK")))
    return await _run([*_SHELL, command], confinement.folder, env, confinement.state, timeout, None)


async def run_unconfined(
    command: str,
    folder: Path,
    *,
    timeout: float,
    stdin: bytes | None = None,
    env: Mapping[str, str] | None = None,
) -> CommandResult:
    """Run the owner's own command, in the owner's environment with `env` laid over it."""
    return await _run(
        [*_SHELL, command], folder, {**owner_environment(), **(env or {})}, None, timeout, stdin
    )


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
    shell: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    state: Path | None,
    timeout: float,
    stdin: bytes | None,
    guards: Sequence[str] = (),
) -> CommandResult:
    began, output, complaints = time.monotonic(), _Output(), _Output()
    try:
        keeper = await Keeper.start(
            shell, folder=folder, env=env, state=state, guards=guards, stdin=bool(stdin), limit=KEPT
        )
    except (OSError, ValueError) as error:
        return _never_ran(error)
    code, ran = None, False
    async with keeper:
        if stdin:
            keeper.stdin.write(stdin)
            keeper.stdin.close()
        try:
            async with asyncio.timeout(timeout), asyncio.TaskGroup() as readers:
                readers.create_task(complaints.read(keeper.stderr))
                ran = bool(await keeper.stdout.read(1))
                await output.read(keeper.stdout)
                code = await keeper.wait()
        except TimeoutError:
            return CommandResult(exit_code=None, output=output.text(), seconds=timeout, timed_out=True)
    seconds = time.monotonic() - began
    if not ran:
        return CommandResult(exit_code=None, output=complaints.text(), seconds=seconds, started=False)
    return CommandResult(
        exit_code=code, output=output.text(), seconds=seconds, started=code not in (126, 127)
    )


def _never_ran(error: Exception) -> CommandResult:
    return CommandResult(exit_code=None, output=storable(str(error)), seconds=0, started=False)
