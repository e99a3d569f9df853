"""Has the kernel hand each `connect` and `listen` to longwatch, and then becomes the sandbox's program.

    python -I -S connections_main.py CHANNEL RULES COMMAND...

RULES are seccomp filters in hexadecimal, with a comma between: the one that hands calls over, and the one
for a machine that can't. Either may be empty. It sends one message, with the kernel's listener if it has one.
"""

import _signal  # type: ignore[import-not-found]
import _socket  # `socket` and `signal` would double the start-up
import ctypes
import os
import struct
import sys

_SECCOMP = {"x86_64": 317, "aarch64": 277}
_SET_FILTER, _NEW_LISTENER = 1, 1 << 3
_WAIT_KILLABLE = 1 << 5  # since Linux 5.19: a signal does not restart a call that longwatch has taken up


def _install(rules: str, flags: int) -> int:
    steps = ctypes.create_string_buffer(bytes.fromhex(rules))
    program = struct.pack("HP", len(rules) // 16, ctypes.addressof(steps))
    words = map(ctypes.c_long, (_SECCOMP[os.uname().machine], _SET_FILTER, flags))
    return int(ctypes.CDLL(None).syscall(*words, program))


def main(number: str, rules: str, *command: str) -> None:
    channel, (asking, otherwise) = _socket.socket(fileno=int(number)), rules.split(",")
    for flags in (_NEW_LISTENER | _WAIT_KILLABLE, _NEW_LISTENER):
        if asking and (listener := _install(asking, flags)) >= 0:
            file = listener.to_bytes(4, sys.byteorder)
            channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, file)])
            os.close(listener)
            break
    else:  # a process can have only one listener, and a container or WSL may have taken it
        if otherwise and _install(otherwise, 0):
            sys.exit(1)
        channel.send(b".")
    channel.close()
    for ignored in (_signal.SIGPIPE, _signal.SIGXFSZ):  # by Python, which the command must not inherit
        _signal.signal(ignored, _signal.SIG_DFL)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
