"""What a chat service's adapter does, and the values that it exchanges with the shared flow.

An adapter translates calls, events and markup. It sees no transaction, grant or turn.
"""

from collections.abc import Awaitable, Callable
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, NoReturn, Protocol

from msgspec import Struct

from longwatch.core.channels.presses import Press as Press
from longwatch.core.channels.requests import Arrival
from longwatch.core.channels.requests import Source as Source
from longwatch.errors import LongwatchError

Body = dict[str, Any]  # one message in the service's own terms; it is stored until it has been sent
About = Literal["setup", "gone", "content", "size", "edit"]  # "setup" is for the owner to mend
Commit = Callable[[], Awaitable[None]]


class Outcome(StrEnum):
    RETRY = "retry"  # nothing was done, or doing it twice is harmless
    AMBIGUOUS = "ambiguous"  # it may have been done
    FINAL = "final"  # nothing was done, and the same call would be refused again


class ChannelError(LongwatchError):
    """A failed call. `about` says what a final refusal objects to, if that changes what happens next."""

    outcome: Outcome
    about: About | None = None
    wait: float = 0  # the pause that the service asked for
    number: int = 0  # the service's own code


class Attachment(Struct, frozen=True):
    key: str
    name: str  # safe as a file's name, and unique in its message
    image: bool


class Content(Struct, frozen=True):
    text: str = ""
    attachments: tuple[Attachment, ...] = ()
    unavailable: tuple[str, ...] = ()  # names of files that the service lets no bot fetch
    supported: bool = True
    forwarded: bool = False  # the text is a transcript of other messages, and may come only with `read`


class Incoming(Arrival, frozen=True):
    content: Content


class Button(Struct, frozen=True):
    label: str
    value: dict[str, str]  # comes back in the `Press`
    danger: bool = False


class Card(Struct, frozen=True):
    """A message that may have buttons and can be edited. Only `text` can be Markdown."""

    text: str
    summary: str  # for a notification
    title: str | None = None
    notes: tuple[str, ...] = ()
    buttons: tuple[Button, ...] = ()
    markdown: bool = False
    settled: bool = False


class File(Struct, frozen=True):
    """A file to send: the one at `path`, or else one that holds `text`."""

    name: str
    path: str | None = None
    text: str | None = None


class Parcel(Struct, frozen=True):
    """One message to send: as the answer to a `Source`, or in the DM of the person with that id."""

    to: Source | str
    chat: str | None  # None for a DM whose id has not been seen yet
    content: Body | File
    key: str  # attempts that share it make one message, for `dedupe_seconds`
    note: str | None  # goes before the content, where there is room
    urgency: Literal["receipt", "answer", "progress"]


class Toast(Struct, frozen=True):
    """The answer to a press: words for who pressed, and perhaps a card to replace the one that was."""

    text: str
    refused: bool = False
    card: Card | None = None


class Inbox(Protocol):
    """Takes a channel's events. Acknowledge one to the service only once its call here has returned."""

    async def receive(self, message: Incoming) -> None: ...

    async def recall(self, message: str) -> None: ...

    async def press(self, press: Press) -> Toast: ...

    def up(self) -> None: ...

    def down(self, error: ChannelError) -> None: ...


class Channel(Protocol):
    """One App on one service. Each call is tried once, and raises `ChannelError`."""

    name: str  # the service's, for people
    dedupe_seconds: float

    async def aclose(self) -> None: ...

    async def identify(self) -> str:
        """Check the App's credentials afresh, and give its bot's id."""

    async def listen(self, inbox: Inbox) -> NoReturn:
        """Pass events on, in order for each chat, and reconnect after every loss."""

    async def history(self, chat: str, thread: str | None, since: float) -> list[Incoming]:
        """List a chat's or a thread's messages. Their sources need not say whether they are `direct`."""

    async def is_direct(self, chat: str) -> bool: ...

    async def read(self, *messages: str) -> list[Incoming]:
        """Read these messages as they are now. A deleted one raises an error about "gone"."""

    async def download(self, message: str, attachment: Attachment, path: Path) -> Path:
        """Save an attachment at `path`, perhaps with a suffix added, and say where."""

    async def acknowledge(self, message: str) -> None:
        """Show the sender that their message was accepted, without sending one."""

    def fit(self, text: str) -> str:
        """Give text as a card shows it: cut to size, and with anything that would mention someone altered."""

    def render(self, message: str | Card) -> Body:
        """Make one message of a card, or of short literal text."""

    def split(self, text: str, markdown: bool) -> list[list[Body]]:
        """Cut text of any length into messages, each in the forms to try, the best first."""

    async def upload(self, file: File) -> Body:
        """Hand a file over, and give the message that shows it."""

    async def send(self, parcel: Parcel, commit: Commit) -> str:
        """Send it and give its id. Await `commit` after any pacing, just before the call with the effect."""

    async def edit(self, message: str, card: Card) -> None: ...

    async def find(self, parcel: Parcel, since: float) -> tuple[list[str], bool]:
        """List the bot's messages that may be this parcel, and say whether their content was compared."""

    async def confirm(self, parcel: Parcel, message: str) -> Source | None:
        """Read a sent message back. None if it is not this parcel, in its place."""
