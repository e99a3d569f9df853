"""The standard streams of a command that a keeper runs."""

import asyncio
import os
import socket
from contextlib import ExitStack
from functools import partial

Input = bool | socket.socket  # whether standard input is a pipe from us, or the socket that it is


class Pipes:
    """Our ends of them."""

    stdin: asyncio.StreamWriter  # only if it is a pipe

    def __init__(self, limit: int) -> None:
        self.stdout, self.stderr = asyncio.StreamReader(limit), asyncio.StreamReader(limit)
        self._opened = ExitStack()

    async def open(self, stdin: Input, theirs: ExitStack) -> list[int]:
        """Give the command's ends. `theirs` closes those, once they have been handed on."""
        ends = [await self._open_input(stdin, theirs)]
        for reader in (self.stdout, self.stderr):
            near, far = os.pipe()
            theirs.callback(os.close, far)
            transport, _ = await asyncio.get_running_loop().connect_read_pipe(
                partial(asyncio.StreamReaderProtocol, reader),
                open(near, "rb", buffering=0),  # noqa: SIM115
            )
            self._opened.callback(transport.close)
            ends.append(far)
        return ends

    async def _open_input(self, stdin: Input, theirs: ExitStack) -> int:
        if isinstance(stdin, socket.socket):
            return stdin.fileno()
        if not stdin:
            return theirs.enter_context(open(os.devnull, "rb")).fileno()
        loop, (far, near) = asyncio.get_running_loop(), os.pipe()
        theirs.callback(os.close, far)
        transport, protocol = await loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()),
            open(near, "wb", buffering=0),  # noqa: SIM115
        )
        self.stdin = asyncio.StreamWriter(transport, protocol, None, loop)
        self._opened.callback(
            lambda: transport.abort() if transport.get_write_buffer_size() else transport.close()
        )
        return far

    def close(self) -> None:
        self._opened.close()
