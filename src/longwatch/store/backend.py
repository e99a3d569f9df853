"""The little that differs between SQLite and PostgreSQL."""

from collections.abc import AsyncGenerator
from typing import Protocol

from longwatch.errors import LongwatchError
from longwatch.store.transaction import Connection


class Backend(Protocol):
    name: str  # where the store is, with no password
    shared: bool  # whether other machines can reach it

    def connect(self) -> Connection: ...

    def servers(self) -> list[tuple[str, int]]:
        """Each host and port that `connect` may use. The host is "" for a Unix socket."""

    def explain(self, error: Exception) -> LongwatchError | None:
        """What a driver's error means to a person, or None if it is a bug."""

    def wake_ups(self) -> AsyncGenerator[None, None]:
        """Yield once listening has begun, and again after any commit that added an event."""
