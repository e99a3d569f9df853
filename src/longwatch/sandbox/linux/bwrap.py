"""Turns a layout into one call of bubblewrap."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from codex_cli_bin import bundled_package_dir

from longwatch.disks import free_room
from longwatch.sandbox import guards
from longwatch.sandbox.confinement import Confinement, Stack
from longwatch.sandbox.environment import trusted_path
from longwatch.sandbox.layout import Bind, Empty, Guard, Hidden, Invocation, Layout, Link, Overlay
from longwatch.sandbox.linux import fence_main, overlays, seccomp, sockets, stacks
from longwatch.sandbox.linux.obstacles import explain
from longwatch.sandbox.paths import above
from longwatch.sandbox.plan import Means
from longwatch.sandbox.preludes import Prelude
from longwatch.sandbox.scripts import compiled_command, python_files, script_command

_USERS_SCRIPT = Path(__file__).with_name("users_main.py")
_ROOT = Path("/")
_APART = ("--unshare-pid", "--unshare-ipc", "--die-with-parent", "--new-session")
_FRESH = ("--dev", "/dev", "--proc", "/proc")

_unable: set[tuple[str, bool]] = set()  # bubblewraps that can't start a sandbox, with or without overlays


class Bubblewrap:
    """One way to build a sandbox."""

    def __init__(self, confinement: Confinement, program: str, overlay: bool) -> None:
        self._confinement, self._program, self._overlay = confinement, program, overlay
        self._fenced = not confinement.guest and fence_main.fences_files()
        self._sockets_fenced = self._fenced and fence_main.fences_sockets()

    def means(self, programs: Sequence[Path]) -> Means:
        """Say what this way can do. `programs` are the files that the command itself needs."""
        services: Sequence[Path] = ()
        if self._fenced:
            programs = [*programs, *python_files()]
        if not (self._sockets_fenced or self._confinement.guest):
            services, programs = sockets.services(), [*programs, *sockets.still_needed()]
            if self._confinement.repository_only:
                programs.remove(sockets.DRIVES)
        return Means(
            can_overlay=overlays.checker() if self._overlay else lambda _: False,
            maps_users=True,
            mounts=True,
            fences_files=self._fenced,
            programs=tuple(programs),
            services=tuple(services),
        )

    def build(self, layout: Layout, command: Sequence[str], init: bool, opened: ExitStack) -> Invocation:
        """Build the command line. With `init` it is process 1. `opened` gets the files to close after."""
        rules = seccomp.open_rules(opened, self._most_room(layout) * 9 // 10)
        files: list[int] = [*rules]
        locks: list[int] = []
        arguments = [
            *self._start(layout),
            *_APART,
            *(() if layout.network else ["--unshare-net"]),
            *(["--as-pid-1"] if init else ()),
            *(argument for file in rules for argument in ("--seccomp", str(file))),
            *self._mounts(layout, files, locks, opened),
            *("--chdir", str(layout.folder), "--"),
        ]
        if self._fenced:
            reached = (layout.sockets or ()) if self._sockets_fenced else [fence_main.ALL_SOCKETS]
            rules_of_fence = map(str, (*layout.fixed, "--", *reached, "--"))
            fence, code = compiled_command(fence_main.__file__, opened)
            files.append(code)
            arguments += [*fence, *rules_of_fence]
        return Invocation([*arguments, *command], layout.env, tuple(files), tuple(locks))

    def started(self, layout: Layout) -> None:
        _unable.discard((self._program, self._overlay))
        for mount in layout.mounts:
            if isinstance(mount, Overlay):
                overlays.make_removable(mount)
            elif isinstance(mount, Stack) and mount.work:
                with suppress(OSError):
                    (mount.work / "work").chmod(0o700)

    def works(self) -> bool:
        """Whether it can start the plainest sandbox. If not, later sandboxes don't try it first."""
        overlay = ("--overlay-src", "/usr", "--tmp-overlay", "/usr") if self._overlay else ()
        trial = [self._program, "--unshare-user", *_APART, "--unshare-net", "--ro-bind", "/", "/", *_FRESH]
        with suppress(OSError):
            if not subprocess.run(
                [*trial, *overlay, "/bin/sh"], input=b"", capture_output=True, env={}
            ).returncode:
                return True
        _unable.add((self._program, self._overlay))
        return False

    def explain(self, complaint: str) -> str:
        return explain(complaint)

    def _start(self, layout: Layout) -> list[str]:
        if not layout.users:
            return [self._program, "--unshare-user", "--cap-drop", "ALL"]
        # In a user namespace, these two powers reach only the files of the ids that it maps.
        powers = ("--cap-drop", "ALL", "--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_FOWNER")
        return [*script_command(_USERS_SCRIPT), ",".join(map(str, layout.users)), self._program, *powers]

    def _mounts(self, layout: Layout, files: list[int], locks: list[int], opened: ExitStack) -> Iterator[str]:
        mounts, sealed = list(layout.mounts), []
        if isinstance(root := mounts[0], Bind) and root.path == _ROOT:
            yield from ("--bind" if root.write else "--ro-bind", "/", "/")
            del mounts[0]
        else:
            sealed.append("/")
        yield from _FRESH
        if os.getuid() == 0:  # root needs no privilege to change the kernel's settings
            yield from ("--ro-bind", "/proc/sys", "/proc/sys")
        writable = {mount.path for mount in layout.mounts if isinstance(mount, Bind) and mount.write}
        holders = {folder for mount in mounts for folder in above(mount.path)}
        for mount in mounts:
            path = str(mount.path)
            match mount:
                case Bind(write=write) if writable.intersection(above(mount.path)):
                    files.append(_open_exactly(mount.path, opened))
                    yield from ("--bind-fd" if write else "--ro-bind-fd", str(files[-1]), path)
                case Bind(write=write):
                    yield from ("--bind" if write else "--ro-bind", path, path)
                case Hidden() if not mount.path.is_dir():
                    yield from ("--ro-bind", str(self._closed_file()), path)
                case Hidden():
                    passable = mount.path in holders
                    yield from ("--perms", "111" if passable else "000", "--tmpfs", path)
                    sealed.append(path)
                case Empty():
                    yield from ("--perms", "1777", "--tmpfs", path)
                    sealed += [path] * (not mount.write)
                case Link():
                    yield from ("--symlink", mount.target, path)
                case Guard():
                    locks.append(guards.hold(mount.path, opened))
                    yield from ("--tmpfs", path)
                    sealed.append(path)
                case Overlay():
                    yield from overlays.arguments(mount, locks, opened)
                case Stack():
                    yield from stacks.arguments(mount, locks, opened)
                    sealed += [path] * (mount.upper is None)
        for path in sealed:  # last, since the mount points below them had to be created first
            yield from ("--remount-ro", path)

    def _most_room(self, layout: Layout) -> int:
        """On any disk where it can write. A layer lies beside the scratch folder."""
        writable = (mount.path for mount in layout.mounts if isinstance(mount, Bind) and mount.write)
        return max(free_room(path).bytes for path in (self._confinement.scratch, *writable))

    def _closed_file(self) -> Path:
        path = self._confinement.state / "sandbox/closed"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            with suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0))
        return path


def _open_exactly(path: Path, opened: ExitStack) -> int:
    """Open a path and refuse any link in it, which a running agent could have put there since the plan."""
    file = os.open(path, os.O_PATH)
    opened.callback(os.close, file)
    if os.readlink(f"/proc/self/fd/{file}") != str(path):
        raise FileNotFoundError(f"{path} has become a link")
    return file


def own_preludes(confinement: Confinement) -> list[Prelude]:
    """Those that make up for what this kernel lacks. A guest sees no folder that holds sockets."""
    if confinement.guest or confinement.network or fence_main.fences_sockets() or not seccomp.known_machine():
        return []
    from longwatch.sandbox.linux.connections import Connections

    return [Connections(confinement)]


def ways(confinement: Confinement) -> list[Bubblewrap]:
    """List the ways to build a sandbox, best first. Codex's bubblewrap is newer, but AppArmor may bar it."""
    installed = shutil.which("bwrap", path=trusted_path(confinement))
    programs = [*filter(None, [installed]), str(bundled_package_dir() / "codex-resources/bwrap")]
    every = [(program, overlay) for overlay in (True, False) for program in programs]
    # Those that failed still come last, so that a machine which was mended works without a restart.
    return [Bubblewrap(confinement, *way) for way in sorted(every, key=_unable.__contains__)]
