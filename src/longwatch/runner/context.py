"""What every part of one runner shares."""

from dataclasses import dataclass, field
from typing import ParamSpec, Protocol, TypeVar

from msgspec import Struct

from longwatch.core.base.model import Conversation, Turn
from longwatch.core.base.values import Problem
from longwatch.errors import Code, Unavailable
from longwatch.home import Home
from longwatch.runner.transcript import Transcript
from longwatch.settings import Settings
from longwatch.store.database import Operation, Store
from longwatch.store.feed import Feed
from longwatch.tasks import retrying

P = ParamSpec("P")
T = TypeVar("T")
_PASSING = (Code.STORE_UNREACHABLE, Code.STORE_BUSY, Code.DISK_FULL)


class Message(Struct, frozen=True):
    """A turn's input, with whatever its channel had to fetch."""

    text: str
    attachments: tuple[str, ...] = ()
    remarks: tuple[Problem, ...] = ()  # for the sender, such as a file that could not be fetched

    @property
    def words(self) -> str:
        """What the agent reads."""
        listed = "".join(f"\n- {path}" for path in self.attachments)
        return "\n\n".join(filter(None, [self.text, listed and f"Attached files:{listed}"]))


class Channel(Protocol):
    """A chat service that turns come from."""

    async def admit(self, turn: Turn, conversation: Conversation) -> Message:
        """Verify the turn's source and grant afresh, while its host starts. A `LongwatchError` fails it."""


@dataclass
class Context:
    home: Home
    settings: Settings
    store: Store
    feed: Feed
    transcript: Transcript
    id: str = ""  # the runner's; it gets a new one if it was given up for dead
    channels: dict[str, Channel] = field(default_factory=dict)
    closing: bool = False

    async def persist(self, operation: Operation[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Write, and wait out an outage or a full disk. The operation must be safe to repeat."""

        def passes(error: Exception) -> bool:
            # A runner that is shutting down leaves the rest to whoever recovers after it.
            return isinstance(error, Unavailable) and error.code in _PASSING and not self.closing

        return await retrying("writing", lambda: self.store.awrite(operation, *args, **kwargs), passes)
