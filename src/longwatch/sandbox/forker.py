"""The runner's side of the process that forks its keepers. `keeper_main` has what they say to each other."""

import asyncio
import atexit
import marshal
import os
import signal
import socket
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from msgspec import Struct

from longwatch.sandbox import keeper_main
from longwatch.sandbox.keeper_main import FILES_AT_ONCE, LAST_FILES, MORE_FILES, Orders
from longwatch.sandbox.scripts import script_command


class Lifeline(Struct, frozen=True):
    """The connection to one keeper."""

    pid: int
    _reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter

    def cut(self) -> None:
        """Tell the keeper to end its processes."""
        with suppress(OSError):
            self._writer.write_eof()

    async def hear(self) -> int | None:
        """The keeper's next number, or None if it has gone."""
        with suppress(ValueError, ConnectionError):
            return int(await self._reader.readline())
        return None

    async def status(self) -> int | None:
        """Wait for the keeper to go, and give its command's exit status. None if the keeper was killed."""
        try:
            status = await self.hear()
            await self.hear()
            return status
        finally:
            self._writer.close()


class _Forker:
    """Starts with the first keeper, and again if it was killed. It ends with this process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def hand_over(self, lifeline: socket.socket) -> None:
        with self._lock:
            if self._running:
                with suppress(ConnectionError):
                    _send(*self._running, lifeline)
                    return
                self.end()
            self._running = _start()
            _send(*self._running, lifeline)

    def end(self) -> None:
        """Return once it is gone. Its keepers don't need it."""
        if self._running:
            (process, connection), self._running = self._running, None
            connection.close()
            process.kill()
            process.wait()


def _send(forker: subprocess.Popen[bytes], to: socket.socket, lifeline: socket.socket) -> None:
    forker.send_signal(signal.SIGCONT)  # frozen, it would hold up every start, and the stop of each
    socket.send_fds(to, [LAST_FILES], [lifeline.fileno()])


def _start() -> tuple[subprocess.Popen[bytes], socket.socket]:
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            script_command(keeper_main.__file__),
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={},
            start_new_session=True,  # Ctrl-C is for the runner, which then ends things in order
        )
    return process, ours


@cache
def _forker(pid: int) -> _Forker:
    forker = _Forker()
    atexit.register(lambda: forker.end() if os.getpid() == pid else None)
    return forker


async def fork_keeper(orders: Orders, files: Sequence[int]) -> Lifeline:
    """Return once a new keeper has started the command. `OSError` if it can't."""
    try:
        lifeline = await _fork(orders, files)
    except ConnectionError:  # the forker was killed, so nothing has run
        lifeline = await _fork(orders, files)
    if number := await lifeline.hear():
        await lifeline.status()
        raise OSError(number, os.strerror(number), os.fsdecode(orders[0][0]))
    return lifeline


async def _fork(orders: Orders, files: Sequence[int]) -> Lifeline:
    ours, theirs = socket.socketpair()
    with theirs:
        reader, writer = await asyncio.open_unix_connection(sock=ours)
        try:
            _forker(os.getpid()).hand_over(theirs)
            theirs.close()
            for at in range(0, len(files), FILES_AT_ONCE):
                word = MORE_FILES if at + FILES_AT_ONCE < len(files) else LAST_FILES
                socket.send_fds(ours, [word], files[at : at + FILES_AT_ONCE])
            writer.write(marshal.dumps(orders))
            if not (pid := await reader.readline()):
                raise ConnectionResetError("no keeper could be started")
        except BaseException:
            writer.close()
            raise
    return Lifeline(int(pid), reader, writer)
