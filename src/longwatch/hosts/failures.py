"""One table for all hosts: which kind of failure an error is, and what its reader can do about it.

A host gives what it knows: its own name for the error, the HTTP status, and the provider's words.
`core/turns/failures.py` says what longwatch does about each kind.
"""

import re

from longwatch.core.turns.failures import Failure
from longwatch.errors import Code, LongwatchError
from longwatch.text import one_line
from longwatch.texts import Action, Phrase

__all__ = ["Failure", "HostError", "classify", "model_error"]

_BY_NAME: dict[str | int | None, Failure] = {
    # Codex's `CodexErrorInfo`
    "unauthorized": Failure.LOGIN,
    "modelNotFound": Failure.MODEL,
    "sandboxError": Failure.SANDBOX,
    "cyberPolicy": Failure.REFUSED,
    "bioPolicy": Failure.REFUSED,
    "misalignmentPolicyViolation": Failure.REFUSED,
    "inferenceHookDenied": Failure.REFUSED,
    "tooManyDenials": Failure.REFUSED,
    "sessionBudgetExceeded": Failure.REFUSED,
    "apiKeySpendLimitExceeded": Failure.REFUSED,
    "projectSpendLimitExceeded": Failure.REFUSED,
    "organizationSpendLimitExceeded": Failure.REFUSED,
    "usageLimitExceeded": Failure.USAGE_LIMIT,
    "rateLimitExceeded": Failure.RATE_LIMIT,
    "serverOverloaded": Failure.UNAVAILABLE,
    "internalServerError": Failure.UNAVAILABLE,
    "flexUnavailable": Failure.UNAVAILABLE,
    "policyCapacityUnavailable": Failure.UNAVAILABLE,
    "httpConnectionFailed": Failure.UNAVAILABLE,
    "responseStreamConnectionFailed": Failure.UNAVAILABLE,
    "responseStreamDisconnected": Failure.UNAVAILABLE,
    "responseTooManyFailedAttempts": Failure.UNAVAILABLE,
    "contextWindowExceeded": Failure.CONTEXT,
    "badRequest": Failure.REJECTED,
    "threadRollbackFailed": Failure.CRASHED,
    "activeTurnNotSteerable": Failure.CRASHED,
    # Claude Code's `AssistantMessage.error` and `terminal_reason`
    "authentication_failed": Failure.LOGIN,
    "model_not_found": Failure.MODEL,
    "billing_error": Failure.REFUSED,
    "server_error": Failure.UNAVAILABLE,
    "prompt_too_long": Failure.CONTEXT,
    # ACP's error codes and stop reasons. Claude Code has `refusal` too.
    -32000: Failure.LOGIN,
    -32003: Failure.USAGE_LIMIT,
    -32004: Failure.UNAVAILABLE,
    "refusal": Failure.REFUSED,
    "cancelled": Failure.CRASHED,
}
_BY_STATUS = {
    401: Failure.LOGIN,
    402: Failure.REFUSED,
    408: Failure.UNAVAILABLE,  # the server gave up waiting for the request
    429: Failure.RATE_LIMIT,
    451: Failure.REFUSED,
}
_STATUS = r"(^|(status|code|HTTP|error)\W{1,3})"  # any other number may be a size, or a place in the history
_LASTING_WORDS = (
    r"(disabled|deactivated|suspended) (organi[sz]ation|account|workspace)"
    r"|(organi[sz]ation|account|workspace) (has been|is|was) (disabled|deactivated|suspended)"
    r"|spend(ing)? limit|specified (workspace )?API usage limit|credit balance"
    r"|(account|billing).(is )?not.active|billing.hard.limit"
    r"|usage polic|content.(filter|management|polic)"
)
_BY_WORDS = {  # the first that matches
    r"context.?(length|limit|window|overflow)|prompt is too long": Failure.CONTEXT,
    r"encrypted.content": Failure.REJECTED,
    _LASTING_WORDS: Failure.REFUSED,
    rf"api.?key|unauthori[sz]ed|authenticat|sign in again|{_STATUS}401\b": Failure.LOGIN,
    r"model\b.{0,80}(not.?found|not exist)|model is not supported|(unknown|unsupported|invalid) model": (
        Failure.MODEL
    ),
    r"\bquota\b|insufficient_quota|usage.?limit": Failure.USAGE_LIMIT,
}
_PASSING_WORDS = {  # these count only where there is no status
    rf"rate.?limit|too many requests|{_STATUS}429\b": Failure.RATE_LIMIT,
    r"connect(ion|ed|ing)?\b|ECONN|network|socket|stream (dis|closed|ended|error)|time.?out|timed out"
    r"|fetch failed|overload|unavailable|high demand|server.error|gateway|os error|failed to refresh token"
    rf"|{_STATUS}5\d\d\b": Failure.UNAVAILABLE,
}
_FIELD = r"(?<!\w)['`][\w.\[\]]+['`]"  # of the request, as a rejection quotes it
_NEXT_STEP = {
    Failure.MODEL: Action(Phrase("choose another model"), "choose another model with --model"),
    Failure.SANDBOX: Action(Phrase("correct that on the machine that runs it"), "run `longwatch doctor`"),
    Failure.REFUSED: Phrase("take that up with the provider, or choose another"),
    Failure.USAGE_LIMIT: Phrase("wait for the limit to reset, or raise it with the provider"),
    Failure.RATE_LIMIT: Phrase("try again in a minute"),
    Failure.UNAVAILABLE: Phrase("this is an outage of the provider or the network, so try again later"),
    Failure.CONTEXT: Phrase("ask for less at once, or choose a model with a larger context"),
    Failure.REJECTED: Phrase("the request was rejected, so check the model, the provider and what was sent"),
    Failure.CRASHED: Phrase("try again"),
}


class HostError(LongwatchError):
    def __init__(self, failure: Failure, message: str, *values: object, resets: float | None = None) -> None:
        super().__init__(Code(failure), message, *values)
        self.failure = failure
        self.resets = resets  # when a usage limit ends, in seconds since the epoch


def classify(words: str, name: str | int | None = None, status: int | None = None) -> Failure:
    """Give an error's kind. One that nothing explains is a rejected request; an outage needs evidence."""
    words, named = re.sub(_FIELD, "", words[:2000]), _BY_NAME.get(name)
    if named is Failure.LOGIN:  # which Claude Code calls every 403
        return _by_words(words, {_LASTING_WORDS: Failure.REFUSED}) or named
    if named and not (status and named is Failure.UNAVAILABLE):
        return named
    if status is None or status < 400:
        return _by_words(words, _BY_WORDS | _PASSING_WORDS) or Failure.REJECTED
    if status >= 500:
        return Failure.UNAVAILABLE
    if status in _BY_STATUS:
        return _by_words(words, {_LASTING_WORDS: Failure.REFUSED}) or _BY_STATUS[status]
    return _by_words(words, _BY_WORDS) or Failure.REJECTED


def model_error(
    host: str, failure: Failure, words: str, log_in: str, resets: float | None = None
) -> HostError:
    """The provider's words, and the next step. `log_in` is that step where this host needs a login."""
    step = log_in if failure is Failure.LOGIN else _NEXT_STEP[failure]
    said = words if isinstance(words, Phrase) else one_line(words, 300).rstrip(".")
    until = resets if failure is Failure.USAGE_LIMIT else None
    return HostError(failure, "{}: {}; {}", host, said, step, resets=until)


def _by_words(words: str, table: dict[str, Failure]) -> Failure | None:
    return next((kind for pattern, kind in table.items() if re.search(pattern, words, re.IGNORECASE)), None)


def effort_not_taken(host: str, model: str | None, effort: str | None) -> HostError:
    message = "{} does not give {} the effort '{}'; choose another level or model, or leave it out"
    return HostError(Failure.MODEL, message, host, model, effort)
