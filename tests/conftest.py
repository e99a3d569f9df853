"""Loads the fixtures and hooks in `tests/support`, and makes property tests quick and repeatable."""

import gc
import re
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

# A shell's background job ignores these, and so would every program that a test ends with one.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)

pytest_plugins = [
    f"tests.support.{module.stem}"
    for module in sorted(Path(__file__).with_name("support").glob("[!_]*.py"))
    if re.search(r"\.fixture|def pytest_", module.read_text(encoding="utf-8"))
]

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=50,
    deadline=None,
    # Every test has a function-scoped scratch home, and a busy machine is no reason to fail.
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
# For a longer hunt: scripts/test --hypothesis-profile thorough
settings.register_profile("thorough", settings.get_profile("quick"), derandomize=False, max_examples=2000)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Modules and tests are never garbage, so the collector is spared looking through them all run long."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()
