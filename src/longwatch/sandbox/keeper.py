"""The runner's side of a keeper: start a process, and be sure later that all it started is gone."""

import asyncio
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE, STDOUT, SubprocessStreamProtocol
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from pathlib import Path
from typing import Self

from longwatch.sandbox import keeper_main
from longwatch.sandbox.keeper_main import kill, marked

LINE_LIMIT = 256 * 2**20
_PATIENCE = 1.0  # seconds that a keeper gets to end its processes, before we do it ourselves
_own_marks: set[int] = set()


class _Pipes(SubprocessStreamProtocol):
    """Tells of the exit at once. `Process.wait` also waits for the pipes, which an orphan may hold open."""

    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader

    def __init__(self, limit: int) -> None:
        super().__init__(limit, asyncio.get_running_loop())
        self.exited = asyncio.Event()

    def process_exited(self) -> None:
        super().process_exited()
        self.exited.set()


class Keeper:
    """One command and its descendants. They end when it exits, on `close`, and when this process dies."""

    def __init__(
        self,
        transport: asyncio.SubprocessTransport,
        pipes: _Pipes,
        lifeline: int,
        mark: int,
        record: Path | None,
    ) -> None:
        self.pid = transport.get_pid()  # the keeper's, not the command's
        self.stdin, self.stdout, self.stderr = pipes.stdin, pipes.stdout, pipes.stderr
        self._transport = transport
        self._lifeline: int | None = lifeline
        self._mark = mark
        self._ended = asyncio.create_task(self._outlive(pipes.exited, record))

    @classmethod
    async def start(
        cls,
        command: Sequence[str],
        *,
        folder: Path,
        env: Mapping[str, str],
        state: Path | None,
        stdin: bool = True,
        merge_stderr: bool = False,
        limit: int = LINE_LIMIT,
    ) -> Self:
        """Raises `OSError` if `folder` is gone. A command that can't be run exits with 126 or 127.

        `env` is the whole environment. A record under `state` lets `end_leftovers` find the processes.
        `limit` is the longest line that can be read; output is buffered up to twice that.
        """
        mark = int.from_bytes(os.urandom(7)) | 1 << 56
        record = _records(state) / f"{os.getpid()}-{mark}" if state else None
        if record:
            record.parent.mkdir(parents=True, exist_ok=True)
            record.touch()
        theirs, ours = os.pipe()
        _own_marks.add(mark)
        try:
            transport, pipes = await asyncio.get_running_loop().subprocess_exec(
                lambda: _Pipes(limit),
                *(
                    sys.executable,
                    "-I",
                    "-S",
                    keeper_main.__file__,
                    str(theirs),
                    str(mark),
                    str(record or ""),
                ),
                *command,
                stdin=PIPE if stdin else DEVNULL,
                stderr=STDOUT if merge_stderr else PIPE,
                cwd=folder,
                env=env,
                pass_fds=[theirs],
                start_new_session=True,  # Ctrl-C is for the runner, which then ends things in order
            )
        except BaseException:
            os.close(ours)
            await _clear(mark, record)
            raise
        finally:
            os.close(theirs)
        return cls(transport, pipes, ours, mark, record)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def wait(self) -> int:
        """The command's exit status, or 128 plus the signal that ended it, once every process is gone."""
        return await asyncio.shield(self._ended)

    def processes(self) -> set[int]:
        """The live processes under this keeper."""
        return marked(self._mark) - {self.pid}

    async def end_processes(self, spare: Set[int]) -> None:
        """End all but `spare`, which is usually what `processes` gave before the agent ran anything."""
        await _end_marked(self._mark, {self.pid, *spare})

    async def close(self) -> None:
        """Return once every process is gone. Output that has not arrived yet is dropped."""
        self._cut_lifeline()
        await asyncio.wait([self._ended], timeout=_PATIENCE)
        if not self._ended.done():
            kill({self.pid})
        await self.wait()
        if self.stdin and self.stdin.transport.get_write_buffer_size():
            self.stdin.transport.abort()
        self._transport.close()

    def _cut_lifeline(self) -> None:
        if self._lifeline is not None:
            os.close(self._lifeline)
            self._lifeline = None

    async def _outlive(self, exited: asyncio.Event, record: Path | None) -> int:
        try:
            await exited.wait()
        finally:
            self._cut_lifeline()
        await _clear(self._mark, record)  # finds something only if the keeper itself was killed
        code = self._transport.get_returncode() or 0
        return code if code >= 0 else 128 - code


async def end_leftovers(state: Path, pid: int) -> None:
    """Return once nothing is alive that was started under the keepers of longwatch process `pid`."""
    for record in list(_records(state).glob(f"{pid}-*")):
        mark = int(record.name.partition("-")[2])
        if mark not in _own_marks:  # in a container, a restarted service gets its old pid again
            await _clear(mark, record)


def _records(state: Path) -> Path:
    return state / "keepers"


async def _end_marked(mark: int, spare: Set[int] = frozenset()) -> None:
    # They are not our children, so there is no exit to wait on.
    while kill(marked(mark) - spare):
        await asyncio.sleep(0.001)


async def _clear(mark: int, record: Path | None) -> None:
    await _end_marked(mark)
    _own_marks.discard(mark)
    if record:
        with suppress(FileNotFoundError):
            record.unlink()
