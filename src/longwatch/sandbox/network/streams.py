"""Opening a connection, and carrying bytes between two."""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple, TypeVar

from longwatch.tasks import together

T = TypeVar("T")
CHUNK = 2**16
_CONNECT_SECONDS = 10  # for each address
_LOOK_UPS = ThreadPoolExecutor(8, "look-up")


class Stream(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def send(self, data: bytes) -> None:
        self.writer.write(data)
        await self.writer.drain()

    def close_with(self, opened: ExitStack) -> "Stream":
        # With no buffer, all that `send` has taken is with the kernel, and so outlives the close.
        self.writer.transport.set_write_buffer_limits(0)
        opened.callback(self.writer.transport.abort)
        return self


async def look_up(call: Callable[..., T], *arguments: object) -> T:
    """Resolve a name on threads of its own, so that a slow name server holds up nothing else."""
    return await asyncio.get_running_loop().run_in_executor(_LOOK_UPS, call, *arguments)


async def connect(hosts: Iterable[object], port: int, opened: ExitStack, tls: bool = False) -> Stream:
    """Connect to the first address that answers. Raises `OSError` if none does."""
    failure = OSError("the name is not known")
    for host in hosts:
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                return Stream(*await asyncio.open_connection(str(host), port, ssl=tls)).close_with(opened)
        except OSError as error:
            failure = error
    raise failure


async def splice(one: Stream, other: Stream) -> None:
    """Carry bytes both ways, until both sides have finished sending."""
    await together(_pour(one, other), _pour(other, one))


async def _pour(source: Stream, sink: Stream) -> None:
    while data := await source.reader.read(CHUNK):
        await sink.send(data)
    if sink.writer.can_write_eof():
        sink.writer.write_eof()
    else:
        sink.writer.close()
