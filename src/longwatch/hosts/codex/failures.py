"""Reads Codex's errors, for the table in `hosts/failures.py`."""

import re
from contextlib import suppress

import msgspec

from longwatch.hosts.codex.messages import Problem
from longwatch.hosts.failures import Failure, HostError, classify, model_error
from longwatch.text import one_line
from longwatch.texts import Phrase

_LOG_IN = Phrase("run `longwatch login --host codex`, or correct the provider's key")
_NO_CREDIT = "Quota exceeded."  # Codex names this as it does a plan's limit, but it never resets
_OFFLINE = (
    r"workspace routing discovery (failed|timed out|cancelled)|cloud config: (request|internal)"
    r"|(timed out waiting for|Failed to load) cloud config bundle"  # a business plan's managed settings
)
_LOGGED_OUT = (
    r"sign in again|discovery unauthorized|selected workspace missing|requires a ChatGPT account id"
    r"|cloud config: authentication failed"
)


def turn_failure(problem: Problem, resets: float | None) -> HostError:
    said, (name, status) = problem.message, _cause(problem)
    if said.startswith("Missing environment variable"):
        return model_error("Codex", Failure.LOGIN, said, Phrase("set it where longwatch is started"))
    with suppress(msgspec.DecodeError, KeyError, TypeError):  # of a 400, Codex passes on only the body
        body = msgspec.json.decode(said)
        status = status or 400
        said = str(body["detail"] if "detail" in body else body["error"]["message"])
    failure = Failure.REFUSED if said.startswith(_NO_CREDIT) else _account_failure(said)
    return model_error("Codex", failure or classify(said, name, status), said, _LOG_IN, resets)


def start_failure(words: str) -> HostError:
    if failure := _account_failure(words):
        return model_error("Codex", failure, words, _LOG_IN)
    said = one_line(words.removeprefix("failed to load configuration: "), 300).rstrip(".")
    if "provider" in said.lower():
        message = "Codex: {}; define it in Codex's config.toml, or choose another"
        return HostError(Failure.PROVIDER, message, said)
    return HostError(Failure.CRASHED, "Codex refused to start: {}; run `longwatch doctor`", said)


def _account_failure(words: str) -> Failure | None:
    """With a ChatGPT login, Codex goes online before it starts a thread and after each token refresh."""
    if re.search(_OFFLINE, words):
        return Failure.UNAVAILABLE
    if re.search(_LOGGED_OUT, words):
        return Failure.LOGIN
    return None


def _cause(problem: Problem) -> tuple[str | None, int | None]:
    """Codex's name for the error, and the HTTP status behind it."""
    if not isinstance(problem.codex_error_info, dict):
        return problem.codex_error_info, None
    name, details = next(iter(problem.codex_error_info.items()), (None, None))
    return name, details.get("httpStatusCode") if isinstance(details, dict) else None
