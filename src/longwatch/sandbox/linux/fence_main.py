"""Holds a command to two rules that no mount can, with Linux's Landlock.

    python -I -S fence_main.py PATH... -- all|SOCKET... -- COMMAND...

It can't read a PATH that is a file, and of one that is a folder only the entries that are there now. A mount
hides no file that is made later, and falls off one that is replaced, which is how programs save credentials.
It can reach no Unix socket but its own and those named. A read-only mount does not stop a connection, and
Docker, tmux or systemd would run anything for the caller.
This runs inside the sandbox, as its last step.
"""

import ctypes
import os
import struct
import sys

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on x86-64 and Arm
_ASK_VERSION = _PATH_BENEATH = _ABSTRACT_SOCKETS = 1
_READ_FILE, _REFER, _RESOLVE_UNIX = 1 << 2, 1 << 13, 1 << 16
_WITH_REFER, _WITH_RESOLVE_UNIX = 2, 9  # Landlock's first versions that have them
ALL_SOCKETS = "all"
_IGNORED_BY_PYTHON = (13, 25)  # SIGPIPE and SIGXFSZ

_libc = ctypes.CDLL(None, use_errno=True)


def _call(number: int, *arguments: int | bytes) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *arguments)]
    result: int = _libc.syscall(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result


def _version() -> int:
    try:
        return _call(_CREATE_RULESET, 0, 0, _ASK_VERSION) if sys.platform == "linux" else 0
    except OSError:
        return 0


def fences_files() -> bool:
    return _version() >= _WITH_REFER


def fences_sockets() -> bool:
    return _version() >= _WITH_RESOLVE_UNIX


def _allow(ruleset: int, access: int, file: int) -> None:
    _call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", access, file), 0)


def _allow_reading(ruleset: int, path: str, fixed: set[str]) -> None:
    try:
        entries = os.listdir(path) if path in fixed else None
    except NotADirectoryError:
        return
    except OSError:  # so its entries can't be told apart
        entries = None
    for name in entries or ():
        _allow_reading(ruleset, os.path.join(path, name), fixed)
    if entries is None:
        try:
            file = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:  # it has gone, or is closed to us anyway
            return
        _allow(ruleset, _READ_FILE, file)
        os.close(file)


def _fence(fixed: list[str], sockets: list[str] | None) -> None:
    unix, abstract = (0, 0) if sockets is None else (_RESOLVE_UNIX, _ABSTRACT_SOCKETS)
    handled = struct.pack("=QQQ", _READ_FILE | _REFER | unix, 0, abstract)
    ruleset = _call(_CREATE_RULESET, handled, len(handled), 0)
    # Any ruleset forbids moving a file to another folder, unless a rule allows it.
    _allow(ruleset, _REFER, os.open("/", os.O_PATH))
    _allow_reading(ruleset, "/", set(fixed))
    for path in filter(os.path.exists, sockets or ()):
        socket = os.open(path, os.O_PATH)
        if os.readlink(f"/proc/self/fd/{socket}") == path:  # and not a link that an agent put there
            _allow(ruleset, _RESOLVE_UNIX, socket)
    _call(_RESTRICT_SELF, ruleset, 0)


def main(*arguments: str) -> None:
    first = arguments.index("--")
    second = arguments.index("--", first + 1)
    sockets, command = list(arguments[first + 1 : second]), arguments[second + 1 :]
    _fence(list(arguments[:first]), None if sockets == [ALL_SOCKETS] else sockets)
    for signal in _IGNORED_BY_PYTHON:
        _libc.signal(signal, None)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
