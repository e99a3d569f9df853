"""Puts each peer, and our own last release, in a venv of its own under `.tools/peers`."""

import importlib.resources
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from benchmarks.harness import scratch_home
from tests.support.scratch import CHECKOUT, TOOLS

PEERS = TOOLS / "peers"
RELEASE = "7947d0505c31055c23c66c9c450842936dc7cc68"  # version 0.1
RELEASED_PROGRAM = PEERS / "release/bin/longwatch"
PINS = {
    "loopx": "loopx==2.1.1",
    "hermes": "hermes-agent==0.19.0",
    "release": f"longwatch[postgres] @ git+file://localhost{quote(str(CHECKOUT))}@{RELEASE}",
}


def install(peer: str, env: Mapping[str, str]) -> None:
    venv = PEERS / peer
    stamp = venv / "installed"
    if stamp.exists() and stamp.read_text() == PINS[peer]:
        return
    print(f"Installing {PINS[peer]} into {venv}.", file=sys.stderr)
    ours = ["--constraint", CHECKOUT / "constraints.txt"] if peer == "release" else []
    for command in (
        [sys.executable, "-m", "venv", "--clear", venv],
        [venv / "bin/python", "-m", "pip", "install", "-qq", *ours, PINS[peer]],
    ):
        subprocess.run(command, env=env, stdout=sys.stderr, check=True)
    if peer == "loopx":
        (venv / "bin/node").symlink_to(recent_node(env))
    stamp.write_text(PINS[peer])


def recent_node(env: Mapping[str, str]) -> Path:
    """LoopX needs Node 22.22.3, which is newer than Debian's: conda-forge's, or the one inside Playwright."""
    if micromamba := shutil.which("micromamba", path=env.get("PATH")):
        create = [micromamba, "create", "-qy", "--prefix", PEERS / "node", "-c", "conda-forge", "nodejs=24"]
        subprocess.run(create, env=env, stdout=sys.stderr, check=True)
        return PEERS / "node/bin/node"
    return Path(str(importlib.resources.files("playwright") / "driver/node"))


@contextmanager
def scratch_project(peer: str) -> Iterator[Path]:
    """An empty repository, with the peer on PATH and its telemetry off."""
    with scratch_home() as project:
        os.environ["PATH"] = f"{PEERS / peer / 'bin'}{os.pathsep}{os.defpath}"
        os.environ.update(DO_NOT_TRACK="1", LOOPX_USAGE_PING="0")
        subprocess.run(["git", "init", "--quiet", project], check=True)
        yield project
