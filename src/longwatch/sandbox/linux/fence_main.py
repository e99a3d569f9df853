"""Holds a command to two rules that no mount can, with Linux's Landlock.

    python -I -S fence_main.py PATH... -- all|SOCKET... -- /PROGRAM ARGUMENT...

It can't read a PATH that is a file, and of one that is a folder only the entries that are there now. A mount
hides no file that is made later, and falls off one that is replaced, which is how programs save credentials.
It can reach no Unix socket but its own and those named. A read-only mount does not stop a connection, and
Docker, tmux or systemd would run anything for the caller.
This runs inside every sandbox, as its last step. Importing `os`, `ctypes` and `struct` would add half to its
time, so it uses the built-in modules that lie under them.
"""

import _ctypes
import posix
import sys

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on x86-64 and Arm
_ASK_VERSION = _PATH_BENEATH = _ABSTRACT_SOCKETS = 1
_READ_FILE, _REFER, _RESOLVE_UNIX = 1 << 2, 1 << 13, 1 << 16
_WITH_REFER, _WITH_RESOLVE_UNIX = 2, 9  # Landlock's first versions that have them
ALL_SOCKETS = "all"
_IGNORED_BY_PYTHON = (13, 25)  # SIGPIPE and SIGXFSZ


class _Libc:
    _handle = _ctypes.dlopen(None, 0)  # type: ignore[arg-type]


class _Function(_ctypes.CFuncPtr):
    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO


_syscall, _signal = (_Function((name, _Libc)) for name in ("syscall", "signal"))  # type: ignore[arg-type]


def _call(*arguments: int | bytes | None) -> int:
    result: int = _syscall(*arguments)
    if result < 0:
        raise OSError(_ctypes.get_errno(), f"Landlock: {posix.strerror(_ctypes.get_errno())}")
    return result


def _version() -> int:
    try:
        return _call(_CREATE_RULESET, None, 0, _ASK_VERSION) if sys.platform == "linux" else 0
    except OSError:
        return 0


def fences_files() -> bool:
    return _version() >= _WITH_REFER


def fences_sockets() -> bool:
    return _version() >= _WITH_RESOLVE_UNIX


def _allow(ruleset: int, access: int, file: int) -> None:
    _call(
        _ADD_RULE,
        ruleset,
        _PATH_BENEATH,
        access.to_bytes(8, sys.byteorder) + file.to_bytes(4, sys.byteorder),
        0,
    )


def _allow_reading(ruleset: int, path: str, fixed: set[str]) -> None:
    try:
        entries = posix.listdir(path) if path in fixed else None
    except NotADirectoryError:
        return
    except OSError:  # so its entries can't be told apart
        entries = None
    for name in entries or ():
        _allow_reading(ruleset, f"{path.rstrip('/')}/{name}", fixed)
    if entries is None:
        try:
            file = posix.open(path, posix.O_PATH | posix.O_NOFOLLOW)
        except OSError:  # it has gone, or is closed to us anyway
            return
        _allow(ruleset, _READ_FILE, file)
        posix.close(file)


def _fence(fixed: list[str], sockets: list[str] | None) -> None:
    unix, abstract = (0, 0) if sockets is None else (_RESOLVE_UNIX, _ABSTRACT_SOCKETS)
    handled = b"".join(each.to_bytes(8, sys.byteorder) for each in (_READ_FILE | _REFER | unix, 0, abstract))
    ruleset = _call(_CREATE_RULESET, handled, len(handled), 0)
    # Any ruleset forbids moving a file to another folder, unless a rule allows it.
    _allow(ruleset, _REFER, posix.open("/", posix.O_PATH))
    _allow_reading(ruleset, "/", set(fixed))
    for path in (each for each in sockets or () if posix.access(each, posix.F_OK)):
        socket = posix.open(path, posix.O_PATH)
        if posix.readlink(f"/proc/self/fd/{socket}") == path:  # and not a link that an agent put there
            _allow(ruleset, _RESOLVE_UNIX, socket)
    _call(_RESTRICT_SELF, ruleset, 0)


def main(*arguments: str) -> None:
    first = arguments.index("--")
    second = arguments.index("--", first + 1)
    sockets, command = list(arguments[first + 1 : second]), arguments[second + 1 :]
    _fence(list(arguments[:first]), None if sockets == [ALL_SOCKETS] else sockets)
    for signal in _IGNORED_BY_PYTHON:
        _signal(signal, None)
    posix.execv(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
