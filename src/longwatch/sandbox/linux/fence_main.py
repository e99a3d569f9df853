"""Keeps a command from every Unix socket but its own and those named, with Linux's Landlock.

    python -I -S fence_main.py SOCKET... -- COMMAND...

A read-only mount does not stop a connection, and Docker, tmux or systemd would run anything for the caller.
This runs inside the sandbox, as its last step.
"""

import ctypes
import os
import struct
import sys

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on x86-64 and Arm
_ASK_VERSION = _PATH_BENEATH = _ABSTRACT_SOCKETS = 1
_REFER, _RESOLVE_UNIX = 1 << 13, 1 << 16
_FIRST_VERSION = 9  # that has `_RESOLVE_UNIX`
_IGNORED_BY_PYTHON = (13, 25)  # SIGPIPE and SIGXFSZ

_libc = ctypes.CDLL(None, use_errno=True)


def _call(number: int, *arguments: int | bytes) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *arguments)]
    result: int = _libc.syscall(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result


def available() -> bool:
    try:
        return sys.platform == "linux" and _call(_CREATE_RULESET, 0, 0, _ASK_VERSION) >= _FIRST_VERSION
    except OSError:
        return False


def _allow(ruleset: int, access: int, file: int) -> None:
    _call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", access, file), 0)


def _fence(sockets: list[str]) -> None:
    handled = struct.pack("=QQQ", _REFER | _RESOLVE_UNIX, 0, _ABSTRACT_SOCKETS)
    ruleset = _call(_CREATE_RULESET, handled, len(handled), 0)
    # Any ruleset forbids moving a file to another folder, unless a rule allows it.
    _allow(ruleset, _REFER, os.open("/", os.O_PATH))
    for path in filter(os.path.exists, sockets):
        socket = os.open(path, os.O_PATH)
        if os.readlink(f"/proc/self/fd/{socket}") == path:  # and not a link that an agent put there
            _allow(ruleset, _RESOLVE_UNIX, socket)
    _call(_RESTRICT_SELF, ruleset, 0)


def main(*arguments: str) -> None:
    at = arguments.index("--")
    _fence(list(arguments[:at]))
    for signal in _IGNORED_BY_PYTHON:
        _libc.signal(signal, None)
    os.execvp(arguments[at + 1], arguments[at + 1 :])


if __name__ == "__main__":
    main(*sys.argv[1:])
