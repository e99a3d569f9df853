"""Codex's refresh of a ChatGPT login. The protocol says nothing of it, so we follow it in Codex's log."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from datetime import datetime
from pathlib import Path

from longwatch.hosts.codex.connection import Connection

LOG_VARIABLES = {"RUST_LOG": "error,codex_login::auth::manager=info", "NO_COLOR": "1"}
REFRESH_GRACE = 5.0  # seconds, from the start of a refresh, for which a stop waits for its end

_BEGUN, _SAVED, _FAILED = "Refreshing token", "Reloading auth", "Failed to refresh token"
_TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+Z"
_STEP = rf"(?m)^({_TIME}) .*codex_login::auth::manager: ({_BEGUN}|{_SAVED}|{_FAILED}.*)$"


async def let_refresh_finish(
    connection: Connection, home: Path, end_commands: Callable[[], Awaitable[None]]
) -> None:
    """Wait for a refresh that is under way, if any. Call it before Codex is interrupted or ended.

    A refresh token works once, and either would drop the answer that holds the next: the user would have
    to log in again. Only Codex gets this moment, and none of the agent's commands.
    """
    while time.time() - _refresh_began(connection, home) < REFRESH_GRACE and connection.keeper.processes():
        await end_commands()
        await asyncio.sleep(0.01)


def refresh_went_unanswered(log: str) -> bool:
    """Whether the last refresh met an outage, so that nobody knows whether the login still holds."""
    steps = _steps(log)
    return bool(steps) and steps[-1][1] != _SAVED and not _was_denied(steps)


def _refresh_began(connection: Connection, home: Path) -> float:
    """When the refresh that is under way began, in seconds since the epoch, or 0 if there is none."""
    if not connection.has_spoken:  # an old token is refreshed first of all, before there is a log
        return connection.opened if _has_refresh_token(home) else 0
    steps = _steps(connection.log)
    if not steps or steps[-1][1] != _BEGUN or _was_denied(steps):
        return 0
    return min(datetime.fromisoformat(steps[-1][0]).timestamp(), time.time())


def _steps(log: str) -> list[tuple[str, str]]:
    return re.findall(_STEP, log)


def _was_denied(steps: list[tuple[str, str]]) -> bool:
    """Whether the last refresh was denied. Codex remembers that, and its later tries end in silence."""
    outcome = next((step for _, step in reversed(steps) if step != _BEGUN), "")
    return bool(re.search(r"status=40[01]", outcome))


def _has_refresh_token(home: Path) -> bool:
    try:
        return b'"refresh_token"' in (home / "auth.json").read_bytes()
    except OSError:
        return False
