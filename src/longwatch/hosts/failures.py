"""How a host fails."""

from enum import StrEnum

from longwatch.errors import LongwatchError


class Failure(StrEnum):
    MISSING = "host_missing"  # not installed, or not configured
    LOGIN = "login"
    PROVIDER = "provider"  # unknown, or not the one that was asked for
    MODEL = "model"
    SANDBOX = "sandbox"  # the confinement can't be enforced
    USAGE_LIMIT = "usage_limit"
    RATE_LIMIT = "rate_limit"
    CONTEXT = "context_full"
    UNAVAILABLE = "model_unavailable"
    CRASHED = "host_crashed"  # died, hung or sent nonsense
    CLOSED = "host_closed"  # `close` ended the turn


class HostError(LongwatchError):
    def __init__(self, failure: Failure, message: str, resets: float | None = None) -> None:
        super().__init__(failure.value, message)
        self.failure = failure
        self.resets = resets  # when a usage limit ends, in seconds since the epoch
