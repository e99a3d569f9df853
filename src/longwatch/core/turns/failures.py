"""The kinds of failure that a host reports, and what longwatch does about each."""

from enum import Enum, StrEnum, auto

from longwatch.errors import Code

LIMITS = (Code.DISK_LIMIT, Code.MEMORY_LIMIT)  # the agent took too much, and its next turn is told


class Failure(StrEnum):
    """The value is the code of the turn's error."""

    MISSING = "host_missing"  # not installed, or not configured
    SETTINGS = "host_settings"  # the host can't use its own settings
    LOGIN = Code.LOGIN.value
    PROVIDER = "provider"  # unknown, or not the one that was asked for
    MODEL = "model"
    SANDBOX = Code.SANDBOX.value  # the confinement can't be enforced
    REFUSED = "provider_refused"  # by a policy, a spend limit or a closed account
    USAGE_LIMIT = Code.USAGE_LIMIT.value
    RATE_LIMIT = Code.RATE_LIMIT.value
    UNAVAILABLE = Code.MODEL_UNAVAILABLE.value
    CONTEXT = "context_full"
    REJECTED = "request_rejected"  # for no cause that we know, so perhaps for something in its history
    CRASHED = "host_crashed"  # died, hung or sent nonsense
    CLOSED = "host_closed"  # `close` ended the turn


class Remedy(Enum):
    OWNER = auto()  # it lasts until the owner logs in or changes something, so a goal pauses at once
    WAIT = auto()  # it passes, so a goal waits and then goes on unaided
    AFRESH = auto()  # a conversation without this one's history may cure it
    RETRY = auto()  # the next turn goes on with the same conversation


REMEDIES: dict[str, Remedy] = {
    Failure.MISSING: Remedy.OWNER,
    Failure.SETTINGS: Remedy.OWNER,
    Failure.LOGIN: Remedy.OWNER,
    Failure.PROVIDER: Remedy.OWNER,
    Failure.MODEL: Remedy.OWNER,
    Failure.SANDBOX: Remedy.OWNER,
    Failure.REFUSED: Remedy.OWNER,
    Failure.USAGE_LIMIT: Remedy.WAIT,
    Failure.RATE_LIMIT: Remedy.WAIT,
    Failure.UNAVAILABLE: Remedy.WAIT,
    Failure.CONTEXT: Remedy.AFRESH,
    Failure.REJECTED: Remedy.AFRESH,
    Failure.CRASHED: Remedy.RETRY,
    Failure.CLOSED: Remedy.RETRY,
}


def after_rejection(count: int, had_history: bool) -> Remedy:
    """What follows the `count`th failure in a row that a fresh history may cure.

    The history gets one more try before it is given up: the first may have been a fluke, and Codex shortens
    a full history only as its next turn starts. It is given up once, and only if there was any.
    """
    if not had_history or count > 2:
        return Remedy.OWNER
    return Remedy.RETRY if count == 1 else Remedy.AFRESH
