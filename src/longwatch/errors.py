"""Refusals that a person is meant to read."""


class LongwatchError(Exception):
    """`message` is one line that names the cause and the next step; `code` is stable, for programs."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class Invalid(LongwatchError):
    """The input is malformed, or past a limit."""


class NotFound(LongwatchError):
    """The input names something that does not exist."""


class Forbidden(LongwatchError):
    """This actor may not do that."""


class Conflict(LongwatchError):
    """The present state does not allow it."""


class Unavailable(LongwatchError):
    """Something that longwatch depends on is missing, full or out of reach."""
