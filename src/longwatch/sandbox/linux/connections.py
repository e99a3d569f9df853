"""Where Landlock can't keep a sandbox from this machine's Unix sockets, longwatch makes its connections.

Seccomp can't read an address, and a command could change one after we had approved it. So each `connect`
waits while we make it ourselves, on the command's own socket and from a copy of its address. A socket keeps
its network, so only a path can lead out. See seccomp_unotify(2).
"""

import ctypes
import errno
import fcntl
import os
import re
import select
import socket
import stat
import struct
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.keeper import Keeper
from longwatch.sandbox.linux import connections_main, seccomp
from longwatch.sandbox.paths import granted_sockets
from longwatch.sandbox.preludes import Prelude

# From linux/seccomp.h.
_RECEIVE, _SEND, _IS_VALID = 0xC0502100, 0xC0182101, 0x80082102
_CALL = struct.Struct("=QI4xi12x3Q24x")  # its id, thread, number and first three arguments
_ANSWER = struct.Struct("=QqiI")  # its id, result, error and flags
_GO_ON = 1

_PIDFD_OPEN, _OPENAT2, _PIDFD_GETFD = 434, 437, 438  # the same on x86-64 and Arm
_RESOLVE_IN_ROOT = 0x10
_SIOCUNIXFILE = 0x89E0  # opens the file that a socket is bound to
_LONGEST_ADDRESS = 128
_AT_ONCE = 32  # a connection blocks while its server's queue is full
_FIRST_KERNEL = (5, 8)  # whose listener tells when its processes are gone

_libc = ctypes.CDLL(None, use_errno=True)


def available() -> bool:
    """Yama's strictest setting keeps even us from a command's sockets."""
    with suppress(OSError):
        if Path("/proc/sys/kernel/yama/ptrace_scope").read_text().strip() == "3":
            return False
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= _FIRST_KERNEL


class Connections(Prelude):
    """For a sandbox with a network of its own. If the machine can't do this, commands get no Unix sockets."""

    def __init__(self, confinement: Confinement) -> None:
        self._granted = granted_sockets(confinement)
        asking = seccomp.handing_over() if available() else b""
        otherwise = b"" if self._granted else seccomp.without_unix_sockets()
        super().__init__(connections_main.__file__, f"{asking.hex()},{otherwise.hex()}")

    async def attend(self, keeper: Keeper, channel: socket.socket) -> None:
        await self.readable(channel)
        said, files, _, _ = socket.recv_fds(channel, 1, 1)
        if not said:
            raise ConnectionError("the kernel refused the filter for Unix sockets")
        for listener in files:
            os.set_inheritable(listener, False)
            threading.Thread(target=_Connector(listener, self._granted).serve, daemon=True).start()


class _Connector:
    def __init__(self, listener: int, granted: Sequence[Path]) -> None:
        self._listener, self._granted = listener, granted
        self._own: set[tuple[int, int]] = set()  # the files on which the sandbox has listened

    def serve(self) -> None:
        """Until the sandbox's last process has ended."""
        waiting = select.poll()
        waiting.register(self._listener, select.POLLIN)
        with ExitStack() as opened:
            opened.callback(os.close, self._listener)
            pool = opened.enter_context(ThreadPoolExecutor(_AT_ONCE, "connect"))
            while waiting.poll()[0][1] & select.POLLIN:
                with suppress(FileNotFoundError, InterruptedError):  # a signal has taken the call back
                    call = fcntl.ioctl(self._listener, _RECEIVE, bytes(_CALL.size))
                    pool.submit(self._answer, *_CALL.unpack(call))

    def _answer(self, id: int, thread: int, number: int, file: int, pointer: int, size: int) -> None:
        connects, error = number == seccomp.calls().connect, 0
        try:
            with ExitStack() as opened:
                theirs = _their_file(thread, ctypes.c_int(file).value, opened)
                address = _their_bytes(thread, pointer, ctypes.c_uint(size).value) if connects else b""
                fcntl.ioctl(self._listener, _IS_VALID, struct.pack("=Q", id))  # so `thread` was the caller
                if connects:
                    self._connect(thread, theirs, address, opened)
                else:
                    bound = _kept(_checked(_libc.ioctl(theirs, _SIOCUNIXFILE)), opened)
                    self._own.add(_identity(bound))
        except OSError as failure:
            error = failure.errno or errno.EACCES
        answer = _ANSWER.pack(id, 0, -error, 0) if connects else _ANSWER.pack(id, 0, 0, _GO_ON)
        with suppress(FileNotFoundError):  # the caller has gone
            fcntl.ioctl(self._listener, _SEND, answer)

    def _connect(self, thread: int, theirs: int, address: bytes, opened: ExitStack) -> None:
        family = struct.pack("=H", socket.AF_UNIX)
        if address.startswith(family) and (path := address[2:].partition(b"\0")[0]):
            file = _kept(_open_as(thread, path), opened)
            self._require_allowed(theirs, file)
            address = family + b"/proc/self/fd/%d\0" % file
        _checked(_libc.connect(theirs, address, len(address)))

    def _require_allowed(self, theirs: int, file: int) -> None:
        for path in self._granted:
            with suppress(FileNotFoundError):
                if path.resolve() == path and _identity(path) == _identity(file):
                    return
        # A number that an own socket once had may since have gone to one in a folder that it only reads.
        if os.fstatvfs(file).f_flag & os.ST_RDONLY:
            raise PermissionError
        is_socket = stat.S_ISSOCK(os.fstat(file).st_mode)
        if is_socket and _identity(file) not in self._own and not _is_datagram(theirs):
            # Programs take this to mean a stale socket, as one from an earlier turn is, and replace it.
            raise OSError(errno.ECONNREFUSED, "")


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), "")
    return result


def _call(*arguments: int | bytes) -> int:
    return _checked(_libc.syscall(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments)))


def _kept(file: int, opened: ExitStack) -> int:
    opened.callback(os.close, file)
    return file


def _identity(file: int | Path) -> tuple[int, int]:
    found = os.stat(file)
    return found.st_dev, found.st_ino


def _is_datagram(file: int) -> bool:
    kind, size = ctypes.c_int(), ctypes.c_uint(4)
    _checked(_libc.getsockopt(file, socket.SOL_SOCKET, socket.SO_TYPE, *map(ctypes.byref, (kind, size))))
    return kind.value == socket.SOCK_DGRAM


def _their_file(thread: int, number: int, opened: ExitStack) -> int:
    process = Path(f"/proc/{thread}/status").read_bytes().partition(b"\nTgid:")[2].split(maxsplit=1)
    handle = _kept(_call(_PIDFD_OPEN, int(process[0]), 0), opened)
    return _kept(_call(_PIDFD_GETFD, handle, number, 0), opened)


def _their_bytes(thread: int, pointer: int, size: int) -> bytes:
    """Not through /proc, which is closed for a process that guards its memory, as ssh-agent does."""
    if size > _LONGEST_ADDRESS:
        raise OSError(errno.EINVAL, "")
    copy, one, none = ctypes.create_string_buffer(size), ctypes.c_ulong(1), ctypes.c_ulong(0)
    here, there = struct.pack("PN", ctypes.addressof(copy), size), struct.pack("PN", pointer, size)
    if _checked(_libc.process_vm_readv(thread, here, one, there, one, none)) < size:
        raise OSError(errno.EFAULT, "")
    return copy.raw


def _open_as(thread: int, path: bytes) -> int:
    """What the path leads to in the sandbox."""
    path = os.path.join(os.readlink(b"/proc/%d/cwd" % thread), path)
    with ExitStack() as opened:
        root = _kept(os.open(f"/proc/{thread}/root", os.O_PATH), opened)
        how = struct.pack("=QQQ", os.O_PATH | os.O_CLOEXEC, 0, _RESOLVE_IN_ROOT)
        return _call(_OPENAT2, root, path, how, len(how))
