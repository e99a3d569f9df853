"""The record of each HTTP call, and the faults that a test can script for it."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from longwatch.testing.lark.world import Json


class Refusal(Exception):
    def __init__(self, code: int, text: str, status: int = 400) -> None:
        self.code = code
        self.text = text
        self.status = status


@dataclass(eq=False)
class Call:
    """One call to the API. Times are by `time.monotonic`."""

    name: str  # as in `server.ROUTES`
    path: dict[str, str]
    query: dict[str, list[str]]
    body: Json
    size: int
    token: str
    port: int  # the client's, which tells one connection from another
    app: str | None = None
    started: float = field(default_factory=time.monotonic)
    finished: float | None = None
    code: int | None = None  # Lark's, if it answered with one

    @property
    def messages(self) -> list[str]:
        """The ids of the messages that the call names."""
        return [self.path["message"]] if "message" in self.path else self.query.get("message_ids", [])

    def param(self, name: str, default: str = "") -> str:
        return self.query.get(name, [default])[0]


@dataclass(eq=False)
class Fault:
    name: str
    times: int | None  # None: until it is released
    when: Callable[[Call], bool] | None
    loop: asyncio.AbstractEventLoop
    done: bool = False  # whether the call takes effect before the fault strikes
    refusal: Refusal | None = None
    holds: bool = False
    drops: bool = False
    garbles: bool = False
    tamper: Callable[[Json], object] | None = None
    calls: list[Call] = field(default_factory=list)  # those that it has struck
    released: asyncio.Event = field(default_factory=asyncio.Event)

    def release(self) -> None:
        """End the fault, and let the calls that it holds go on."""
        self.times = 0
        self.loop.call_soon_threadsafe(self.released.set)

    def strikes(self, call: Call) -> bool:
        spent = self.times is not None and len(self.calls) >= self.times
        if spent or self.name not in ("*", call.name) or (self.when and not self.when(call)):
            return False
        self.calls.append(call)
        return True
