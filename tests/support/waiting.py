"""Bounded waits, for what gives no event to wait on. A limit only ends a hang; it measures nothing."""

import asyncio
import os
import time
from contextlib import suppress

import psutil
import pytest

from longwatch.sandbox import keeper_main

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
        return psutil.Process(pid).status() not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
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


def _is_forker(process):
    """Whether it is the idle process that forks a runner's keepers, which have the same command."""
    with suppress(psutil.Error):
        forks = any(word.endswith("keeper_main.py") for word in process.cmdline()[3:4])
        return forks and process.name() != keeper_main.NAME and not _is_forker(process.parent())
    return False


def descendants(pid):
    """The ids of every process now below `pid`, less forkers and the servers that earlier tests left."""
    with suppress(psutil.NoSuchProcess):
        found = [child.pid for child in psutil.Process(pid).children(recursive=True) if not _is_forker(child)]
        shared = {each for server in _servers & set(found) for each in (server, *descendants(server))}
        return [each for each in found if each not in shared and not _is_reaped(each)]
    return []


def _is_reaped(pid):
    """Linux may list one for a moment longer, as dead. A zombie has not been reaped."""
    try:
        return psutil.Process(pid).status() == psutil.STATUS_DEAD
    except psutil.NoSuchProcess:
        return True


def named(name, pid=None):
    """The processes of that name below `pid`, or below this process, oldest first."""
    found = []
    for each in descendants(pid or os.getpid()):
        with suppress(psutil.Error):
            if (process := psutil.Process(each)).name() == name:
                found.append((process.create_time(), each, process))
    return [process for *_, process in sorted(found)]


def keepers(pid=None):
    return named(keeper_main.NAME, pid)


@pytest.fixture(autouse=True)
def _note_shared_servers():
    _servers.clear()
    _servers.update(child.pid for child in psutil.Process().children() if not _is_forker(child))
