"""What the chat services' simulators share: a log of calls, the faults of any network, and waiting."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from longwatch.testing.serving import ScriptedFault, ThreadedServer


@dataclass(eq=False)
class LoggedCall:
    """One call to the API. Times are by `time.monotonic`."""

    name: str
    started: float = field(default_factory=time.monotonic, init=False)
    finished: float | None = field(default=None, init=False)

    @property
    def outcome(self) -> object:
        raise NotImplementedError


class Shown(Protocol):
    @property
    def text(self) -> str: ...


C = TypeVar("C", bound=LoggedCall)
M = TypeVar("M", bound=Shown)
T = TypeVar("T")
When = Callable[[C], bool] | None


@dataclass(eq=False)
class Fault(ScriptedFault[C]):
    effect: object = "hold"  # or "drop" or "garble", or one of the service's own, such as a refusal


class ChatServer(ThreadedServer, Generic[C]):
    """`changed` is the lock of its world, and `names` are those of its calls."""

    def __init__(
        self, service: str, changed: threading.Condition, names: Collection[str], **options: Any
    ) -> None:
        super().__init__(service, **options)
        self.changed, self.names = changed, names
        self.calls: list[C] = []
        self.faults: list[Fault[C]] = []

    @contextmanager
    def answering(self, call: C) -> Iterator[Fault[C] | None]:
        """Log a call from its beginning to its end. Gives the fault that strikes it."""
        with self.changed:
            self.calls.append(call)
            fault = next((each for each in self.faults if each.strikes(call)), None)
            self.changed.notify_all()
        try:
            yield fault
        except Exception as error:  # a client would take the 500 for an outage, and hide the cause
            self.crashes.append(error)
            raise
        finally:
            with self.changed:
                call.finished = time.monotonic()
                self.changed.notify_all()


class ChatSimulator(ABC, Generic[C, M]):
    """A fault names a call, or "*". It strikes `times` calls that pass `when`, or with `times=None` every one
    until `release()`. With `done`, the call takes effect first.

    The `wait_for` methods block, so from a coroutine call them through `asyncio.to_thread`.
    """

    def __init__(self, server: ChatServer[C]) -> None:
        self._served, self._lock = server, server.changed

    def __exit__(self, *_: object) -> None:
        self._served.stop()

    def hold(
        self, name: str, *, times: int | None = None, done: bool = False, when: When[C] = None
    ) -> Fault[C]:
        """Make calls hang until `release()`. All but polls then go on, even if their client has given up."""
        return self._fault(name, times, when, done, "hold")

    def drop(self, name: str, *, times: int | None = 1, done: bool = False, when: When[C] = None) -> Fault[C]:
        """Reset these calls' connections. A client may repeat a GET once by itself."""
        return self._fault(name, times, when, done, "drop")

    def garble(
        self, name: str, *, times: int | None = 1, done: bool = False, when: When[C] = None
    ) -> Fault[C]:
        """Answer these calls with a gateway's error page."""
        return self._fault(name, times, when, done, "garble")

    def _fault(self, name: str, times: int | None, when: When[C], done: bool, effect: object) -> Fault[C]:
        names = self._served.names
        assert name == "*" or name in names, f"no call is named {name}; choose from {', '.join(names)}"
        fault = Fault(name, times, when, done, effect)
        with self._lock:
            self._served.faults.append(fault)
        return fault

    def calls(self, *names: str) -> list[C]:
        """List the calls with these names, or all, in the order that they began."""
        with self._lock:
            return [call for call in self._served.calls if not names or call.name in names]

    @abstractmethod
    def bot_messages(self, where: Any = None) -> list[M]: ...

    def wait_for(self, condition: Callable[[], T | None], timeout: float = 30) -> T:
        """Give the first true value of `condition`, which is tried whenever something happens here."""
        with self._lock:
            if found := self._lock.wait_for(condition, timeout):
                return found
            calls = [f"{call.name}:{call.outcome}" for call in self.calls()[-20:]]
            said = [message.text[:200] for message in self.bot_messages()[-5:]]
        raise TimeoutError(f"nothing came in {timeout} s; the last calls were {calls}, and bots said {said}")

    def wait_for_message(self, where: object, text: str = "", timeout: float = 30) -> M:
        """Give the first of `bot_messages(where)` that shows `text`."""
        return self.wait_for(
            lambda: [each for each in self.bot_messages(where) if text in each.text], timeout
        )[0]
