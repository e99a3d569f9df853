"""What went wrong with a call to GitHub, and what the caller may do about it."""

from enum import StrEnum, auto

from longwatch.errors import Code, LongwatchError


class Kind(StrEnum):
    RETRY = auto()  # nothing was done; try again after `wait`
    UNKNOWN = auto()  # a write may have been done; look for it before making it again
    UNAUTHORISED = auto()  # no token, or a refused one; the next call looks it up again
    FORBIDDEN = auto()
    NOT_FOUND = auto()  # or gone, or hidden from this token
    INVALID = auto()


_CODES = {
    Kind.RETRY: Code.FAILED,
    Kind.UNKNOWN: Code.FAILED,
    Kind.UNAUTHORISED: Code.UNAUTHORIZED,
    Kind.FORBIDDEN: Code.FORBIDDEN,
    Kind.NOT_FOUND: Code.NOT_FOUND,
    Kind.INVALID: Code.BAD_REQUEST,
}


class GitHubError(LongwatchError):
    """`reason` is GitHub's own words, `needs` the permission that it named, and `wait` is in seconds.

    Only a rate limit has a `wait`.
    """

    def __init__(
        self, kind: Kind, message: str, /, *values: object, wait: float = 0, reason: str = "", needs: str = ""
    ) -> None:
        super().__init__(Code.RATE_LIMIT if wait else _CODES[kind], message, *values)
        self.kind, self.wait, self.reason, self.needs = kind, wait, reason, needs

    @property
    def is_particular(self) -> bool:
        """Whether it is about one issue or pull request. Any other would meet them all."""
        return self.kind in (Kind.NOT_FOUND, Kind.INVALID)

    @property
    def is_outage(self) -> bool:
        """Whether it passes by itself, as a rate limit does too."""
        return self.kind in (Kind.RETRY, Kind.UNKNOWN)
