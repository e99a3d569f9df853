"""Bounded waits, for what gives no event to wait on. A limit only ends a hang; it measures nothing."""

import asyncio
import time
from contextlib import suppress

import psutil
import pytest

PATIENCE = 30
PAUSE = 0.02
_servers = set()


def wait_until(condition, what="the condition", timeout=PATIENCE):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(PAUSE)
    return value


async def eventually(condition, what="the condition", timeout=PATIENCE):
    """`wait_until` that lets the event loop run."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        await asyncio.sleep(PAUSE)
    return value


def is_running(pid):
    """A zombie has ended, though in a container nobody may ever reap it."""
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_gone(*pids, timeout=PATIENCE):
    wait_until(lambda: not any(map(is_running, pids)), f"processes {pids} to end", timeout)


def wait_for_text(path, text="", timeout=PATIENCE):
    """Return the file's content once it has some, and that holds `text`."""

    def content():
        found = path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""
        return text in found and found

    return wait_until(content, f"{text or 'content'!r} in {path}", timeout)


def descendants(pid):
    """The ids of every process now below `pid`, less the servers that earlier tests left for later ones."""
    with suppress(psutil.NoSuchProcess):
        found = [child.pid for child in psutil.Process(pid).children(recursive=True)]
        shared = {each for server in _servers & set(found) for each in (server, *descendants(server))}
        return [each for each in found if each not in shared and psutil.pid_exists(each)]
    return []


@pytest.fixture(autouse=True)
def _note_shared_servers():
    _servers.clear()
    _servers.update(child.pid for child in psutil.Process().children())
