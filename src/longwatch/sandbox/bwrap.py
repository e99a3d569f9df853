"""Makes Codex start each sandbox through `bwrap_main`, with the extras that this machine can give."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from codex_cli_bin import bundled_package_dir

from longwatch.sandbox import bwrap_main, fence_main
from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.environment import child_environment, trusted_path
from longwatch.sandbox.ownership import require_writable
from longwatch.sandbox.paths import granted_files, granted_sockets

_MAIN = Path(bwrap_main.__file__).resolve()
_SPARE_PLACE = Path("/dev/shm")

TEMP_ADVICE = "What a command writes in /tmp is gone when it ends. Files in $TMPDIR are kept."


def sandbox_environment(confinement: Confinement, path: str) -> dict[str, str]:
    """For Codex as it starts a command. `bwrap_main` takes out what is added here."""
    env = child_environment(confinement) | {"PATH": path}
    if sys.platform != "linux":
        return env
    if confinement.write:
        require_writable(confinement.folder)
    # Here Codex counts the commands that share a guard on `.git`, and removes the guard after the last.
    shared = confinement.state / "sandbox/shared"
    shared.mkdir(parents=True, exist_ok=True)
    folders = map(str, _install(_script(confinement), confinement.state))
    return env | {
        "PATH": os.pathsep.join([*folders, path]),
        "TMPDIR": str(shared),
        "LONGWATCH_TMPDIR": env["TMPDIR"],
        "LONGWATCH_FILES": "\n".join(map(str, granted_files(confinement))),
        "LONGWATCH_SOCKETS": "\n".join(map(str, granted_sockets(confinement))),
    }


def has_own_sockets(confinement: Confinement) -> bool:
    """Whether a command may use Unix sockets without the network. A guest sees no others to connect to."""
    return sys.platform == "linux" and (confinement.guest or fence_main.available())


def _script(confinement: Confinement) -> bytes:
    bwrap, overlay = _best_bwrap(shutil.which("bwrap", path=trusted_path(confinement)))
    fence = not confinement.guest and fence_main.available()
    extras = {
        bwrap_main.OVERLAY: overlay,
        bwrap_main.SOCKETS: has_own_sockets(confinement),
        bwrap_main.FENCE: fence,
        bwrap_main.SIGNALS: not fence
        and _works("/usr/bin/env", "--default-signal=PIPE", "/bin/sh", "-c", ":"),
    }
    wanted = ",".join(name for name, given in extras.items() if given)
    main = shlex.join([os.path.realpath(sys.executable), "-I", "-S", str(_MAIN), bwrap, wanted])
    # Codex also calls bubblewrap to ask what it can do. Those calls need not wait for Python.
    return os.fsencode(
        f'#!/bin/sh\ncase "$*" in *" --apply-seccomp-then-exec "*) exec {main} "$@";; esac\n'
        f'exec {shlex.quote(bwrap)} "$@"\n'
    )


def _best_bwrap(installed: str | None) -> tuple[str, bool]:
    """And whether it can overlay /tmp. Codex's own may be newer, but AppArmor may allow only the system's."""
    bundled = str(bundled_package_dir() / "codex-resources/bwrap")
    for mounts in (("--overlay-src", "/tmp", "--tmp-overlay", "/tmp"), ("--perms", "555", "--tmpfs", "/tmp")):
        for bwrap in filter(None, (installed, bundled)):
            if _works(bwrap, "--unshare-user", "--ro-bind", "/", "/", *mounts, "/bin/sh", "-c", ":"):
                return bwrap, "--tmp-overlay" in mounts
    return installed or bundled, False


@cache
def _works(*command: str) -> bool:
    with suppress(OSError):
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env={}).returncode == 0
    return False


def _install(script: bytes, state: Path) -> Iterator[Path]:
    """Codex passes over a program below a command's working folder. No folder but the root is above both."""
    name = f"longwatch-bwrap-{os.getuid()}-{hashlib.sha256(script).hexdigest()[:12]}"
    yield _write(state / "sandbox" / name, script)
    with suppress(OSError):
        yield _write(_SPARE_PLACE / name, script)


def _write(folder: Path, script: bytes) -> Path:
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(f"{folder} is open to other users")
    if not (folder / "bwrap").exists():
        fresh = folder / os.urandom(8).hex()
        fresh.write_bytes(script)
        fresh.chmod(0o700)
        fresh.replace(folder / "bwrap")
    return folder
