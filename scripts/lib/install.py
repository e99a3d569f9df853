"""Installs one part of what the scripts need: `product`, `development`, `programs` or `compilers`.

`product` leaves out the parts that pyproject.toml defers. longwatch names those here at their first use.
It runs before anything is installed, so it uses the standard library alone.
"""

import fcntl
import hashlib
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parent))  # which -I leaves out
from installers import PIP_INSTALL, Failed, forget_half_written, has_pip, lends_pip, open_installer

CHECKOUT = Path(__file__).resolve().parents[2]
PYPROJECT = CHECKOUT / "pyproject.toml"
CONSTRAINTS = CHECKOUT / "constraints.txt"
VENV = CHECKOUT / ".venv"
PRODUCT_STAMP = VENV / "installed-product"
DEFERRED = (
    VENV / "deferred"
)  # a file for each part that is not whole yet, which `longwatch.deferred` looks for
TOOLS = CHECKOUT / ".tools"
PYTHON = (VENV / "bin/python", "-I")
PIP = (*PYTHON, "-m", "pip", *PIP_INSTALL)
COMPILE = (*PYTHON, "-m", "compileall", "-qq")
VENV_WORKS = (
    "import os, sys, sysconfig as c; assert sys.prefix != sys.base_prefix; os.stat(c.get_path('purelib'))"
)

NODE_PACKAGES = (
    "opencode-ai@1.19.5",
    "@octokit/openapi@24.0.0",
    "@slack/socket-mode@3.2.0",
    "@slack/web-api@8.8.0",
)
AIOGRAM = "aiogram==3.31.0"  # kept apart from the venv, since it needs an older pydantic than the product's
DEBIAN_PACKAGES = {  # by a program that each brings
    "bwrap": "bubblewrap",
    "chromium": "chromium",
    "chromium-headless-shell": "chromium-headless-shell",
    "curl": "curl",
    "gh": "gh",
    "git": "git",
    "git-lfs": "git-lfs",
    "initdb": "postgresql",
    "ip": "iproute2",
    "make": "make",
    "node": "nodejs",
    "npm": "npm",
    "openssl": "openssl",
    "pgrep": "procps",
    "ssh-keygen": "openssh-client",
    "systemd-analyze": "systemd",
    "tmux": "tmux",
}
COMPILERS = {"cargo": "cargo", "cc": "build-essential", "cmake": "cmake"}  # only acceptance cases need these


def succeeds(*words: str | Path) -> bool:
    found = shutil.which(words[0])
    return bool(found) and subprocess.run(words, capture_output=True).returncode == 0


def run(*words: str | Path, quiet: bool = False) -> None:
    # The child inherits the lock, so that it still keeps others out if this process is killed.
    if subprocess.run(words, close_fds=False, stdout=subprocess.DEVNULL if quiet else None).returncode:
        sys.exit(f"`{shlex.join(map(str, words))}` failed; fix the cause shown above and try again")


def prepare_venv(deferrable: Iterable[str]) -> None:
    """Keep a venv that works. One that was moved or copied still points at the old checkout."""
    origin = VENV / "checkout"
    moved = origin.is_symlink() and origin.readlink() != CHECKOUT
    if moved or not succeeds(*PYTHON, "-c", VENV_WORKS):
        run(sys.executable, "-Im", "venv", "--clear", "--without-pip", VENV)
        DEFERRED.mkdir()
        for part in deferrable:
            (DEFERRED / part).touch()
    if not origin.is_symlink():
        origin.symlink_to(CHECKOUT)


def add_pip() -> None:
    if not importlib.util.find_spec("ensurepip"):
        install_debian_packages([f"python3.{sys.version_info.minor}-venv"])
    run(*PYTHON, "-m", "ensurepip", "--default-pip", quiet=True)


def requirements(project: dict[str, Any], without: set[str]) -> list[str]:
    """The product's dependencies with all its extras, but for the distributions named."""
    lines = chain(project["dependencies"], *project["optional-dependencies"].values())
    return [line for line in lines if re.split(r"[^\w.-]", line)[0] not in without]


def install_python_packages(*parts: str) -> None:
    """Bring the venv up to the pins, with the parts that it has already and these."""
    pyproject = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))
    project, groups = pyproject["project"], pyproject["dependency-groups"]
    deferrable = pyproject["tool"]["longwatch"]["deferred"]
    prepare_venv(deferrable)

    development = "development" in parts
    deferred = {part for part in deferrable if (DEFERRED / part).exists()}
    added = deferred if development else deferred & set(parts)
    wanted = requirements(project, {name for part in deferred - added for name in deferrable[part]})
    wanted += groups["build"] + (groups["dev"] if development else [])

    pins = hashlib.sha256(CONSTRAINTS.read_bytes() + repr((project, groups)).encode()).hexdigest()
    stamps = [PRODUCT_STAMP, *([VENV / "installed-development"] if development else [])]
    # One that still holds stays, so that other commands don't wait while packages are only added.
    for stamp in VENV.glob("installed-*"):
        if stamp.read_text() != pins:
            stamp.unlink()
    if added or not all(stamp.exists() for stamp in stamps):
        print(f"Installing longwatch's dependencies into {VENV}; this happens once.", flush=True)
        fill_venv(wanted, with_pip=development or not lends_pip())  # tests drive pip
    for part in added:
        (DEFERRED / part).unlink()
    for stamp in stamps:
        stamp.write_text(pins)


def fill_venv(wanted: list[str], *, with_pip: bool) -> None:
    forget_half_written(VENV)
    if with_pip and not has_pip(VENV):
        add_pip()
    compiling = subprocess.Popen([*COMPILE, CHECKOUT / "src"])
    with compiling, open_installer(VENV) as installer:
        installer.install("--constraint", CONSTRAINTS.name, *wanted)  # uv splits a path at its spaces
        if not PRODUCT_STAMP.exists():
            installer.install("--no-deps", "--no-build-isolation", "--editable", ".")
    # Python compiles the few of Pygments' hundreds of languages that are ever shown.
    subprocess.run([*COMPILE, "-j0", "-x", "/pygments/lexers/[a-z]", VENV / "lib"], close_fds=False)


def install_debian_packages(packages: list[str]) -> None:
    sudo = [] if os.geteuid() == 0 else ["sudo", "--non-interactive"]
    if not succeeds(*sudo, "apt-get", "--version"):
        sys.exit(f"System packages are missing; run: sudo apt-get install {' '.join(packages)}")
    print(f"Installing {', '.join(packages)} with apt.", flush=True)
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    run(*apt, "update")
    run(*apt, "install", "--no-install-recommends", *packages)


def install_missing(packages: dict[str, str]) -> None:
    folders = [*os.get_exec_path(), "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    path = os.pathsep.join(folders)
    if missing := [name for program, name in packages.items() if not shutil.which(program, path=path)]:
        install_debian_packages(missing)


def install_tools(name: str, packages: tuple[str, ...], *installer: str | Path) -> None:
    stamp = TOOLS / f"installed-{name}"
    wanted = ", ".join(packages)
    if not (stamp.exists() and stamp.read_text() == wanted):
        print(f"Installing {wanted} into {TOOLS}.", flush=True)
        TOOLS.mkdir(exist_ok=True)
        run(*installer, *packages)
        stamp.write_text(wanted)


def install_programs() -> None:
    """The real parts that tests drive, and the outside clients that judge the simulators."""
    install_missing(DEBIAN_PACKAGES)
    npm = ("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier")
    install_tools("node-packages", NODE_PACKAGES, *npm, "--prefix", TOOLS)
    install_tools("aiogram", (AIOGRAM,), *PIP, "--upgrade", "--target", TOOLS / "aiogram")


def main(part: str, *more: str) -> None:
    if not os.access(CHECKOUT, os.W_OK):
        sys.exit(f"longwatch installs itself into {CHECKOUT}, which you can't write to; use your own clone")
    os.chdir(CHECKOUT)  # uv reads settings in the folder that it runs in, and the caller's may be an agent's
    lock = os.open(CHECKOUT, os.O_RDONLY)
    os.set_inheritable(lock, True)
    fcntl.flock(lock, fcntl.LOCK_EX)
    if part == "programs":
        install_programs()
    elif part == "compilers":
        install_missing(COMPILERS)
    else:
        install_python_packages(part, *more)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Failed:
        sys.exit("The installation failed; check the network and pip's settings, and try again")
    except KeyboardInterrupt:
        print("Interrupted; the next run finishes the installation.")
        sys.exit(130)
