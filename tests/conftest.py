"""Loads the fixtures in `tests/support`, and makes property tests quick and repeatable."""

import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

# A shell's background job ignores SIGINT, and so would every command that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest_plugins = [
    f"tests.support.{module.stem}"
    for module in sorted(Path(__file__).with_name("support").glob("[!_]*.py"))
    if ".fixture" in module.read_text(encoding="utf-8")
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
