"""Reads Codex's errors, for the table in `hosts/failures.py`."""

import re
from contextlib import suppress
from pathlib import Path

import msgspec

from longwatch.hosts.codex import login
from longwatch.hosts.codex.connection import Refused
from longwatch.hosts.codex.messages import Problem
from longwatch.hosts.failures import Failure, HostError, classify, model_error
from longwatch.text import one_line
from longwatch.texts import Action, Phrase

_LOG_IN = Phrase(
    "{}, or correct the provider's key",
    Action(Phrase("log in to Codex on the machine that runs it"), "run `longwatch login --host codex`"),
)
_NO_CREDIT = "Quota exceeded."  # Codex names this as it does a plan's limit, but it never resets
# Codex calls most errors inside a stream a disconnection, and drops their code. These words are a server's.
_REJECTED_IN_STREAM = r"stream disconnected before completion: ((Invalid|Unsupported|Malformed) .*)"
_OFFLINE = (
    r"workspace routing discovery (failed|timed out|cancelled)|cloud config: (request|internal)"
    r"|(timed out waiting for|Failed to load) cloud config bundle"  # a business plan's managed settings
)
_LOGGED_OUT = (
    r"sign in again|discovery unauthorized|selected workspace missing|requires a ChatGPT account id"
    r"|cloud config: authentication failed"
)
_BAD_SETTINGS = r"is no longer supported|invalid configuration|failed to read configuration"


def turn_failure(problem: Problem, resets: float | None, log: str = "") -> HostError:
    """Turn a failed turn's problem into our error. `log` is the end of Codex's standard error."""
    said, (name, status) = problem.message, _cause(problem)
    if said.startswith("Missing environment variable"):
        return model_error("Codex", Failure.LOGIN, said, Phrase("set it where longwatch is started"))
    with suppress(msgspec.DecodeError, KeyError, TypeError):  # of a 400, Codex passes on only the body
        body = msgspec.json.decode(said)
        status = status or 400
        said = str(body["detail"] if "detail" in body else body["error"]["message"])
    if rejected := re.match(_REJECTED_IN_STREAM, said):
        said, status = rejected[1], 400
    failure = Failure.REFUSED if said.startswith(_NO_CREDIT) else _account_failure(said, log)
    return model_error("Codex", failure or classify(said, name, status), said, _LOG_IN, resets)


def start_failure(error: Refused | HostError, log: str, home: Path) -> HostError:
    """Say why Codex did not start. It refuses a request for most causes, and exits for the rest."""
    if isinstance(error, HostError):
        last_words = log.rpartition("\n")[2]
        exited = error.failure is Failure.CRASHED and re.search(_BAD_SETTINGS, last_words)
        return _settings_failure(last_words, home) if exited else error
    words = str(error)
    if failure := _account_failure(words, log):
        return model_error("Codex", failure, words, _LOG_IN)
    if re.search(_BAD_SETTINGS, words):
        return _settings_failure(words, home)
    said = one_line(words.removeprefix("failed to load configuration: "), 300).rstrip(".")
    if "provider" in said.lower():
        message = "Codex: {}; define it in Codex's config.toml, or choose another"
        return HostError(Failure.PROVIDER, message, said)
    return HostError(
        Failure.CRASHED,
        "Codex refused to start: {}; {}",
        said,
        Action(Phrase("correct that on the machine that runs it"), "run `longwatch doctor`"),
    )


def logged_out(home: Path, guest: bool) -> HostError:
    """Say how to log in. Guests have a Codex home of their own, and the keyring files a login by its home."""
    if guest and not (home / "auth.json").exists():
        message = (
            "Codex has no login for other people's turns, which can't use the system keyring; set "
            'cli_auth_credentials_store = "file" in {}, and {}'
        )
        return HostError(
            Failure.LOGIN,
            message,
            home / "config.toml",
            Action(
                Phrase("log in to Codex on the machine that runs it"), "run `longwatch login --host codex`"
            ),
        )
    return HostError(
        Failure.LOGIN,
        "Codex is not logged in; {}",
        Action(Phrase("log in to Codex on the machine that runs it"), "run `longwatch login --host codex`"),
    )


def _settings_failure(words: str, home: Path) -> HostError:
    said = one_line(re.sub(r"^(Error: |failed to [a-z ]+: |invalid configuration: )+", "", words), 400)
    message = "Codex can't use its settings: {}; change {}"
    return HostError(Failure.SETTINGS, message, said.rstrip("."), _place_of(said, home))


def _account_failure(words: str, log: str) -> Failure | None:
    """Recognise a failure of the look-ups that a ChatGPT login makes, at a start and after each refresh."""
    if re.search(_OFFLINE, words):
        return Failure.UNAVAILABLE
    if re.search(_LOGGED_OUT, words):
        unsure = "discovery unauthorized" in words and login.refresh_went_unanswered(log)
        return Failure.UNAVAILABLE if unsure else Failure.LOGIN
    return None


def _place_of(complaint: str, home: Path) -> str:
    """The line with the setting that Codex quotes or names. It gives a place only for bad syntax."""
    if place := re.match(r"(/.*?\.toml):(\d+):\d+:", complaint):
        return Phrase("line {} of {}", place[2], place[1])
    if quoted := re.search(r'(\w+) = "([^"]*)"', complaint):
        pattern = rf"""\b{quoted[1]}\s*=\s*["']{re.escape(quoted[2])}["']"""
    else:
        named = re.search(r"([\w-]+)`$", complaint)
        pattern = rf"\b{named[1]}\s*=" if named else ""
    for path in (home / "config.toml", Path("/etc/codex/config.toml")) if pattern else ():
        with suppress(OSError):
            for number, line in enumerate(path.read_text(errors="replace").split("\n"), 1):
                if re.match(f"[^#]*{pattern}", line):
                    return Phrase("line {} of {}", number, path)
    return str(home / "config.toml")


def _cause(problem: Problem) -> tuple[str | None, int | None]:
    """Codex's name for the error, and the HTTP status behind it."""
    if not isinstance(problem.codex_error_info, dict):
        return problem.codex_error_info, None
    name, details = next(iter(problem.codex_error_info.items()), (None, None))
    return name, details.get("httpStatusCode") if isinstance(details, dict) else None
