"""Steps that run in a new sandbox before its program does. A sandbox that needs none pays for none."""

import asyncio
import socket
from abc import ABC, abstractmethod

from longwatch.sandbox.keeper import Keeper
from longwatch.sandbox.scripts import script_command, script_files


class Prelude(ABC):
    """A script that talks to us over a channel, closes it, and then runs the rest of its command line."""

    def __init__(self, script: str, argument: str) -> None:
        self.files = script_files(script)
        self._script, self._argument = script, argument

    def open_channel(self) -> tuple[socket.socket, socket.socket]:
        """Open a channel, and give our end and the script's."""
        return socket.socketpair(type=socket.SOCK_SEQPACKET)

    def command(self, channel: socket.socket) -> list[str]:
        return [*script_command(self._script), str(channel.fileno()), self._argument]

    @abstractmethod
    async def attend(self, keeper: Keeper, channel: socket.socket) -> None:
        """Talk to the script. Raises `LongwatchError` or `OSError` if the program must not run."""

    @staticmethod
    async def readable(source: socket.socket) -> None:
        """Wait until a socket can be read, since the event loop can't receive files or credentials itself."""
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(source, ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(source)
