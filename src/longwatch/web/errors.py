"""Refusals over HTTP: the command line's `error`, with a status."""

from collections.abc import Iterable

from msgspec import Struct

from longwatch.core.base.values import Problem
from longwatch.errors import Code, Conflict, Forbidden, LongwatchError, NotFound, Unavailable
from longwatch.text import one_line, storable
from longwatch.texts import english


class Unauthorized(LongwatchError):
    """The request has no valid token."""


class Failure(Struct, frozen=True, omit_defaults=True):
    error: Problem
    output: str | None = None  # of a check that failed
    html: str | None = None  # the message with its links and buttons, if a page's script asked


_STATUSES = {Unauthorized: 401, Forbidden: 403, NotFound: 404, Conflict: 409, Unavailable: 503}


def is_page(path: str) -> bool:
    """Whether the path is a page's, so that an error is shown as HTML and not JSON."""
    return path.split("/")[1:2] != ["api"]


def for_caller(
    code: Code, message: str, headers: Iterable[tuple[bytes, bytes]], output: str | None = None
) -> Failure:
    """Word a refusal for JSON: as the terminal does, unless a page's script asked."""

    def fit(words: str) -> str:
        return one_line(storable(words), 2000)

    if not (asked := dict(headers).get(b"longwatch-language")):
        return Failure(Problem(code, fit(english(message))), output)
    from longwatch.web.wording import PageVoice, coded

    voice = PageVoice("zh" if asked == b"zh-Hans" else "en")
    html = voice.html(message, True, lambda words: coded(fit(words)))
    return Failure(Problem(code, fit(voice.plain(message))), output, str(html))


def status_of(error: LongwatchError) -> int:
    if error.code == Code.TOO_LARGE:
        return 413
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)
