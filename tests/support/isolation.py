"""Keeps the suite apart from whoever runs it: their variables, their longwatch home, their network."""

import ipaddress
import os
import sys
from pathlib import Path

import pytest

import longwatch
from longwatch.home import Home
from tests.support.scratch import CHECKOUT, SCRATCH, scratch_user

REAL_FILES = pytest.StashKey()
refused_hosts = []


def files_in(homes):
    return {
        path
        for home in homes
        for path in (home.state, *home.state.rglob("*"), home.work, *home.work.glob("*/*"))
        if os.path.lexists(path)
    }


def leaves_machine(host):
    name = os.fsdecode(host or "localhost").lower()
    try:
        address = ipaddress.ip_address(name.removeprefix("::ffff:"))
    except ValueError:
        return name != "localhost"
    return not (address.is_loopback or address.is_unspecified)


def refuse_other_hosts(event, arguments):
    """An audit hook. Child processes are out of its sight: `scripts/test` takes their network away."""
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if leaves_machine(host):
        refused_hosts.append(host)
        raise ConnectionRefusedError(f"tests may reach only loopback, not {host}")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    if not Path(longwatch.__file__).resolve().is_relative_to(CHECKOUT / "src"):
        raise pytest.UsageError(f"{longwatch.__file__} is not in this checkout; run scripts/test")
    states = {"~/.longwatch", os.environ.get("LONGWATCH_HOME") or "~/.longwatch"}
    homes = [Home(Path(state).expanduser().resolve()) for state in states]
    config.stash[REAL_FILES] = homes, files_in(homes)

    # Imports and fixtures that outlive a test run outside `_own_user`, so the whole run has one too.
    user = scratch_user()
    user.__enter__()
    config.add_cleanup(lambda: user.__exit__(None, None, None))
    os.environ["PYTEST_DEBUG_TEMPROOT"] = str(SCRATCH)  # where `tmp_path` goes
    sys.addaudithook(refuse_other_hosts)


def pytest_sessionfinish(session):
    homes, before = session.config.stash[REAL_FILES]
    if created := files_in(homes) - before:
        print(f"\nThe suite created {min(created)} in the real longwatch home.")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True)
def _own_user():
    with scratch_user():
        os.environ["LONGWATCH_REVIEW"] = "0"  # a review starts one more agent, and few tests are about it
        yield


@pytest.fixture
def default_review(_own_user):
    """Every goal is reviewed, as it is for a user. List it before a fixture that starts a service."""
    del os.environ["LONGWATCH_REVIEW"]


@pytest.fixture(autouse=True)
def _only_loopback():
    """Fails the test even if the code under test swallowed the refusal."""
    yield
    hosts = refused_hosts.copy()
    refused_hosts.clear()
    assert not hosts, f"the test tried to reach {hosts}"


@pytest.fixture
def home(_own_user):
    """This test's longwatch home, which the commands that it starts use too."""
    return Home.open()
