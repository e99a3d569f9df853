"""Refusals over HTTP: the command line's `error`, with a status."""

from collections.abc import Iterable

from msgspec import Struct

from longwatch.core.base.model import Problem
from longwatch.errors import Code, Conflict, Forbidden, LongwatchError, NotFound, Unavailable
from longwatch.text import one_line, storable
from longwatch.texts import Voice


class Unauthorized(LongwatchError):
    """The request has no valid token."""


class Failure(Struct, frozen=True, omit_defaults=True):
    error: Problem
    output: str | None = None  # of a check that failed


_STATUSES = {Unauthorized: 401, Forbidden: 403, NotFound: 404, Conflict: 409, Unavailable: 503}


def is_page(path: str) -> bool:
    """Whether the path is a page's, so that an error is shown as HTML and not JSON."""
    return path.split("/")[1:2] != ["api"]


def for_caller(message: str, headers: Iterable[tuple[bytes, bytes]]) -> str:
    """Word a refusal for JSON. That is English, unless a Chinese page's script asked."""
    language = "zh" if (b"longwatch-language", b"zh-Hans") in headers else "en"
    return one_line(storable(Voice(language).translate(message)), 2000)


def status_of(error: LongwatchError) -> int:
    if error.code == Code.TOO_LARGE:
        return 413
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)
