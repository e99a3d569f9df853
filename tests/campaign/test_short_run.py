"""The whole campaign in small: both databases, kills, an outage, a cheat and a fault that is aimed."""

import subprocess
import sys

import pytest

from tests.support.scratch import CHECKOUT


@pytest.mark.timeout(300)
def test_every_promise_survives_a_short_campaign(tmp_path):
    sizes = ["--requests=40", "--goals=4", "--kills=6", "--patience=60"]
    kinds = ["--only", "tamperer", "clean runs"]
    command = [sys.executable, "-m", "campaign", *sizes, *kinds, f"--logs={tmp_path}"]
    ran = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    rows = "requests: answer |", "kills: ", "full disks |", "goals: called verified | 1 | 1 |", "faults aimed"
    assert all(f"| {row}" in ran.stdout for row in rows), ran.stdout
