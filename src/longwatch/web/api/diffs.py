"""A change as the API gives it."""

import asyncio
from collections.abc import Callable

from msgspec import Struct

from longwatch.home import Home
from longwatch.store.database import Store
from longwatch.text import storable
from longwatch.web.caller import Caller
from longwatch.workspace.snapshots import FileChange

_LIMIT = 8 * 2**20


class Diff(Struct, frozen=True):
    diff: str
    files: list[FileChange]


async def diff_of(
    caller: Caller,
    patch: Callable[[Home, Store, str, int], str],
    files: Callable[[Home, Store, str], list[FileChange]],
    id: str,
) -> Diff:
    text = await asyncio.to_thread(
        patch, caller.home, caller.store, id, _LIMIT
    )  # which waits for a stop's end
    return Diff(storable(text), await asyncio.to_thread(files, caller.home, caller.store, id))
