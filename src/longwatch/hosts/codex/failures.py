"""Codex's errors, as a kind of failure and a next step."""

from longwatch.hosts.codex.messages import Problem
from longwatch.hosts.failures import Failure, HostError
from longwatch.text import one_line

_BY_CAUSE: dict[str | int | None, Failure] = {
    401: Failure.LOGIN,
    "unauthorized": Failure.LOGIN,
    429: Failure.RATE_LIMIT,
    "rateLimitExceeded": Failure.RATE_LIMIT,
    "usageLimitExceeded": Failure.USAGE_LIMIT,
    "apiKeySpendLimitExceeded": Failure.USAGE_LIMIT,
    "projectSpendLimitExceeded": Failure.USAGE_LIMIT,
    "organizationSpendLimitExceeded": Failure.USAGE_LIMIT,
    "contextWindowExceeded": Failure.CONTEXT,
    "modelNotFound": Failure.MODEL,
    "badRequest": Failure.MODEL,
    "sandboxError": Failure.SANDBOX,
}
_NEXT_STEP = {
    Failure.RATE_LIMIT: "try again in a minute",
    Failure.USAGE_LIMIT: "wait for the limit to reset, or raise it with the provider",
    Failure.CONTEXT: "try again, and Codex will shorten the history first",
    Failure.MODEL: "choose another model with --model",
    Failure.SANDBOX: "run `longwatch doctor`",
    Failure.UNAVAILABLE: "check the provider and the network, then try again",
}


def turn_failure(problem: Problem, resets: float | None) -> HostError:
    said = one_line(problem.message, 300).rstrip(".")
    if said.startswith("Missing environment variable"):
        return HostError(Failure.LOGIN, f"Codex: {said}; set it where longwatch is started")
    failure = _BY_CAUSE.get(_cause(problem), Failure.UNAVAILABLE)
    if failure is Failure.LOGIN:
        return HostError(
            failure, f"Codex: {said}; correct the provider's key, or run `longwatch login --host codex`"
        )
    return HostError(
        failure, f"Codex: {said}; {_NEXT_STEP[failure]}", resets if failure is Failure.USAGE_LIMIT else None
    )


def start_failure(refusal: str) -> HostError:
    said = one_line(refusal.removeprefix("failed to load configuration: "), 300).rstrip(".")
    if "provider" in said.lower():
        return HostError(
            Failure.PROVIDER, f"Codex: {said}; define it in Codex's config.toml, or choose another"
        )
    return HostError(Failure.CRASHED, f"Codex refused to start: {said}; run `longwatch doctor`")


def _cause(problem: Problem) -> str | int | None:
    """Codex's name for the error, or the HTTP status behind it."""
    if not isinstance(problem.codex_error_info, dict):
        return problem.codex_error_info
    details = next(iter(problem.codex_error_info.values()), None)
    return details.get("httpStatusCode") if isinstance(details, dict) else None
