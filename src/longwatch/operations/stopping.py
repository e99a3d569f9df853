"""The blocking ways to wait for a stop. They import little unless there is something to wait for."""

from longwatch.core.turns import stops
from longwatch.home import Home
from longwatch.store.database import Store


def wait_for_stop(home: Home, store: Store, target: str, *, saved: bool) -> None:
    """Wait until the target's processes are gone and, with `saved`, until their changes have landed."""
    if store.read(stops.unsaved if saved else stops.pending, target):
        import asyncio

        from longwatch.operations.await_stop import until_stopped

        asyncio.run(until_stopped(home, store, target, saved=saved))
