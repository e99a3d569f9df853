"""Letting long blocking work notice that nobody waits for its result any more."""

from contextvars import ContextVar
from threading import Event

unwanted: ContextVar[Event | None] = ContextVar("unwanted", default=None)


class Abandoned(Exception):
    """The work stopped at a point where that does no harm."""


def stop_if_unwanted() -> None:
    if (event := unwanted.get()) and event.is_set():
        raise Abandoned
