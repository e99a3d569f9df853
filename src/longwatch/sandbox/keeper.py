"""The runner's side of a keeper: start a process, and be sure later that all it started is gone."""

import asyncio
import errno
import os
import shutil
import signal
import tempfile
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

from longwatch.sandbox.forker import Lifeline, fork_keeper
from longwatch.sandbox.keeper_main import close_record, kill, marked
from longwatch.sandbox.pipes import Input, Pipes
from longwatch.sandbox.process_tree import descendants, is_in
from longwatch.tasks import to_the_end

LINE_LIMIT = 256 * 2**20
_ENTER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY
_PATIENCE = 1.0  # seconds that a keeper gets to end its processes, before we do it ourselves
_SAME_START = 2  # seconds by which two readings of a process's start may differ


class Keeper:
    """One command and its descendants. They end when it exits, on `close`, and when this process dies."""

    def __init__(self, lifeline: Lifeline, pipes: Pipes, mark: int, record: Path | None) -> None:
        self.pid = lifeline.pid  # the keeper's, not the command's
        self.stdout, self.stderr = pipes.stdout, pipes.stderr
        self._lifeline, self._pipes, self._mark = lifeline, pipes, mark
        self.was_killed = False  # itself, if only by `close`; its status then says nothing of the command
        self._spared_trees: set[int] = set()
        self._companions: list[tuple[asyncio.Task[None], ExitStack]] = []
        self._ended = asyncio.create_task(self._outlive(record))

    @property
    def stdin(self) -> asyncio.StreamWriter:
        return self._pipes.stdin

    @classmethod
    async def start(
        cls,
        command: Sequence[str],
        *,
        folder: Path,
        env: Mapping[str, str],
        state: Path | None,
        guards: Sequence[str] = (),
        files: Sequence[int] = (),
        locks: Sequence[int] = (),
        stdin: Input = True,
        limit: int = LINE_LIMIT,
    ) -> Self:
        """Start a command. `OSError` if it can't run, or `folder` is gone.

        `env` is the whole environment. A record under `state` lets `end_leftovers` find the processes.
        Each of `guards` that they leave as an empty folder is removed.
        The command inherits the open `files`. The keeper holds `locks` open until the processes are gone.
        `limit` is the longest line that can be read; output is buffered up to twice that.
        """
        mark = int.from_bytes(os.urandom(7)) | 1 << 56
        record = _records(state) / f"{_own_name()}-{mark}" if state else None
        if record:
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_bytes(os.fsencode("\0".join(guards)))

        async def spawn() -> Self:
            pipes, encode = Pipes(limit), os.fsencode
            variables = {encode(name): encode(value) for name, value in env.items()}
            words, numbers = [*map(encode, command)], [0, 1, 2, *files]
            orders = words, variables, mark, encode(record or ""), numbers
            try:
                with ExitStack() as theirs:
                    theirs.callback(os.close, place := os.open(folder, _ENTER))
                    streams = await pipes.open(stdin, theirs)
                    lifeline = await fork_keeper(orders, [place, *streams, *files, *locks])
            except BaseException:
                pipes.close()
                if record:
                    close_record(str(record))
                raise
            return cls(lifeline, pipes, mark, record)

        # Cancelled halfway, it would leave a keeper that nobody waits for.
        spawning: asyncio.Task[Self] = asyncio.create_task(spawn())

        async def take_back() -> None:
            with suppress(OSError):
                await (await spawning).close()

        try:
            return await asyncio.shield(spawning)
        except asyncio.CancelledError:
            await to_the_end(take_back())
            raise

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def wait(self) -> int:
        """The command's exit status, or 128 plus the signal that ended it, once every process is gone."""
        return await asyncio.shield(self._ended)

    def processes(self) -> set[int]:
        """The live processes under this keeper."""
        return set(self._find())

    def _find(self) -> Iterator[int]:
        yield from (pid for pid in marked(self._mark) if pid != self.pid)
        if not self._ended.done():
            yield from descendants(self.pid)  # a command can shed the mark, but can't leave the tree

    async def end_processes(self, spare: Set[int]) -> None:
        """End all but `spare`, which is usually what `processes` gave before the agent ran anything."""
        trees = self._spared_trees
        await _end_all(lambda: (pid for pid in self._find() if not (pid in spare or is_in(pid, trees))))

    def spare_tree(self, pid: int) -> None:
        """`end_processes` leaves alone whatever is below this process, now or later."""
        self._spared_trees.add(pid)

    def accompany(self, work: Coroutine[Any, Any, None], opened: ExitStack) -> None:
        """Run `work` until `close`, which then closes what it has `opened`."""
        self._companions.append((asyncio.create_task(work), opened))

    async def close(self) -> None:
        """Return once every process is gone. Output that has not arrived yet is dropped."""
        self._lifeline.cut()
        await asyncio.wait([self._ended], timeout=_PATIENCE)
        if not self._ended.done():
            kill({self.pid})
        await self.wait()
        while self._companions:
            task, opened = self._companions.pop()
            with opened:
                task.cancel()
                await asyncio.wait([task])
        self._pipes.close()

    async def _outlive(self, record: Path | None) -> int:
        status = await self._lifeline.status()
        self.was_killed = status is None
        await _clear(self._mark, record)  # finds something only if the keeper itself was killed
        return 128 + signal.SIGKILL if status is None else status


def private_folder(state: Path) -> Path:
    """A new folder that no agent can reach. If this process dies, `end_leftovers` removes it."""
    _records(state).mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=f"{_own_name()}-", dir=_records(state)))


async def end_leftovers(state: Path, pid: int, born: float | None = None) -> None:
    """Return once nothing is left of what longwatch process `pid` started.

    `born`, its start in seconds since boot, spares another longwatch process that has the same pid now.
    """
    # Folders come last, so that no process is left to write in them.
    for path in sorted(_records(state).glob(f"{pid}-*-*-*"), key=Path.is_dir):
        _, started, _, mark = path.name.split("-")
        if path.name.startswith(_own_name()):  # in a container, a restarted service gets its old pid again
            continue
        if born is not None and abs(int(started) - born) > _SAME_START:
            continue
        if path.is_file():
            await _clear(int(mark), path)
        else:
            shutil.rmtree(path, ignore_errors=True)


def _own_name() -> str:
    return _name(os.getpid())


@cache
def _name(pid: int) -> str:
    """Name this process, with a random part that tells it from an earlier one with its id."""
    import psutil

    return f"{pid}-{round(psutil.Process(pid).create_time() - psutil.boot_time())}-{os.urandom(4).hex()}"


def _records(state: Path) -> Path:
    return state / "keepers"


async def _end_all(find: Callable[[], Iterable[int]]) -> None:
    """Each is killed as it is found, so that none stays ahead by forking."""
    while True:
        try:
            if not kill(find()):
                return
        except OSError as error:
            if error.errno not in (errno.EMFILE, errno.ENFILE):  # we can look again once a file is closed
                raise
        await asyncio.sleep(0.001)  # they are not our children, so there is no exit to wait on


async def _clear(mark: int, record: Path | None) -> None:
    await _end_all(lambda: marked(mark))
    if record:
        close_record(str(record))
