"""The peers' figures, measured on this machine once per run, each with 100 open todos."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import msgspec

from benchmarks.peers.figures import Figures
from benchmarks.peers.install import RELEASED_PROGRAM, install
from tests.support.scratch import CHECKOUT

# Installers need the caller's settings, which a benchmark may have cleared by the time that it asks.
_CALLERS_ENVIRONMENT = dict(os.environ)


@cache
def measure(peer: str) -> Figures:
    """Install `loopx` or `hermes` if need be, and time it where it can reach only loopback."""
    install(peer, _CALLERS_ENVIRONMENT)
    command = [CHECKOUT / "scripts/lib/loopback", sys.executable, "-m", "benchmarks.peers", peer]
    printed = subprocess.check_output(command, cwd=CHECKOUT, env={"PATH": os.defpath})
    return msgspec.json.decode(printed, type=Figures)


def release() -> Path:
    """The `longwatch` command of version 0.1, installed from this repository's history if need be."""
    install("release", _CALLERS_ENVIRONMENT)
    return RELEASED_PROGRAM


def loopx_claim_and_done_ms() -> float:
    ms = measure("loopx").ms
    return ms["claim"] + ms["done"]
