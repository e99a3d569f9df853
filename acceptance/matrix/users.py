"""Running a command as root or as an ordinary user, on the near one of a `World`'s machines."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.networks import World
from tests.support.scratch import CHECKOUT

ORDINARY = 1234
# Read while HOME is still the caller's.
_RUSTUP = Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup")
TOOLCHAINS = {"RUSTUP_HOME": str(_RUSTUP)} if _RUSTUP.exists() else {}


def prefix_for(user: str, world: World, folder: Path) -> list[str]:
    """Root can be either for real. Anyone else is root only within a user namespace."""
    if os.geteuid():
        themselves = ["unshare", f"--map-user={os.geteuid()}", f"--map-group={os.getegid()}"]
        return [*world.near, *([] if user == "root" else themselves)]
    near = f"/proc/{world.near_pid}"
    names = [path for path in ("/etc/hosts", "/etc/resolv.conf") if os.path.exists(path)]
    lines = [f"mount --bind {_copy(f'{near}/root{path}', folder)} {path}" for path in names]
    become = ""
    if user != "root":
        accounts = _copy("/etc/passwd", folder)
        with accounts.open("a") as file:
            file.write(f"owner:x:{ORDINARY}:{ORDINARY}::/nonexistent:/bin/sh\n")
        lines += [f"mount --bind {accounts} /etc/passwd", *_lend_programs(folder)]
        become = f"setpriv --reuid={ORDINARY} --regid={ORDINARY} --clear-groups"
    folder.chmod(0o755)
    number = 0 if user == "root" else ORDINARY
    subprocess.run(["chown", "-R", f"{number}:{number}", folder / "work", folder / "originals"], check=True)
    script = "\n".join([*lines, f'exec {become} "$@"'])
    return ["nsenter", f"--net={near}/ns/net", "unshare", "--mount", "sh", "-ec", script, "sh"]


def _copy(path: str, folder: Path) -> Path:
    return Path(shutil.copyfile(path, folder / os.path.basename(path)))


def _lend_programs(folder: Path) -> list[str]:
    """Where root keeps programs in a private folder, the user's mount namespace has them alone there."""
    programs = [shutil.which(name) for name in ("cargo", "node", "cmake")]
    needed = [CHECKOUT, sys.base_prefix, *TOOLCHAINS.values(), *(Path(p).parents[1] for p in programs if p)]
    private: dict[Path, list[Path]] = {}
    for path in sorted({Path(each) for each in needed}):
        if closed := [above for above in path.parents if not above.stat().st_mode & 0o001]:
            private.setdefault(closed[-1], []).append(path)
    (stage := folder / "stage").mkdir(exist_ok=True)
    commands = []
    for closed, paths in private.items():
        commands.append(("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", stage))
        for path in paths:
            shown = stage / path.relative_to(closed)
            commands += [("mkdir", "-p", shown), ("mount", "--bind", path, shown)]
        commands.append(("mount", "--move", stage, closed))
    return [shlex.join(map(str, command)) for command in commands]
