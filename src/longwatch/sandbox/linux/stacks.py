"""Mounting a layer's stack, and finding out beforehand whether an overlay could do it."""

import os
import shutil
import stat
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import mkdtemp

from codex_cli_bin import bundled_package_dir

from longwatch.errors import Code, Conflict
from longwatch.sandbox.confinement import Stack
from longwatch.sandbox.linux import overlays

_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


def arguments(stack: Stack, locks: list[int], opened: ExitStack) -> list[str]:
    """Give bubblewrap's options for a stack. A read-only one must be sealed after the mounts below it."""
    path, sources = (
        str(stack.path),
        [word for each in stack.lower[::-1] for word in ("--overlay-src", str(each))],
    )
    if stack.upper is None:
        if len(stack.lower) > 1:
            return [*sources, "--tmp-overlay", path]
        # Only a copy may get the mount points that the mounts below it need.
        return ["--bind" if stack.copied else "--ro-bind", str(stack.lower[0]), path]
    if stack.work is None:
        return ["--bind", str(stack.upper), path]
    if (lock := overlays.lock_layer(stack.work, opened)) is None:
        raise Conflict(Code.SANDBOX, "another sandbox is still writing in {}; wait for it to end", stack.path)
    locks.append(lock)
    return [*sources, "--overlay", str(stack.upper), str(stack.work), path]


def works(folder: Path, place: Path) -> bool:
    """Whether an overlay works here. An old bubblewrap, or a mount or `place` inside `folder`, bars it."""
    if place.is_relative_to(folder) or not overlays.checker()(folder) or _has_foreign_files(folder):
        return False
    trial = Path(mkdtemp(dir=place))
    try:
        for name in ("upper", "work"):
            (trial / name).mkdir()
        os.setxattr(trial, "user.longwatch", b"")  # an overlay keeps its own notes in such attributes
        os.mknod(trial / "whiteout", stat.S_IFCHR, os.makedev(0, 0))
        mount = ["--overlay-src", folder, "--overlay", trial / "upper", trial / "work", folder]
        programs = shutil.which("bwrap", path=_SYSTEM_PATH), bundled_package_dir() / "codex-resources/bwrap"
        return any(
            _succeeds(program, "--unshare-user", "--ro-bind", "/", "/", *mount, "/bin/sh", "-c", ":")
            for program in filter(None, programs)
        )
    except OSError:
        return False
    finally:
        with suppress(OSError):
            (trial / "work/work").chmod(0o700)
        shutil.rmtree(trial, ignore_errors=True)


def _has_foreign_files(folder: Path) -> bool:
    """Whether a file has another owner or group, which an overlay in a user namespace can't change."""
    foreign = ("(", "!", "-uid", str(os.getuid()), "-o", "!", "-gid", str(os.getgid()), ")")
    command = ["find", str(folder), "-name", ".git", "-prune", "-o", *foreign, "-print", "-quit"]
    with suppress(OSError):
        return bool(subprocess.run(command, capture_output=True, env={"PATH": _SYSTEM_PATH}).stdout)
    return False


def _succeeds(*command: object) -> bool:
    ran = subprocess.run(list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, env={})
    return ran.returncode == 0
