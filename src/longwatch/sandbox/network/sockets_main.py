"""Hands longwatch some sockets of the sandbox's network, and then becomes the sandbox's program.

    python -I -S sockets_main.py CHANNEL COUNT COMMAND...

longwatch listens on them from outside, so nothing stays in the sandbox that a command could end. It also
binds them, because only it has the privilege for a port below 1024.
"""

import _signal  # type: ignore[import-not-found]
import _socket  # `socket` and `signal` would double the start-up
import os
import sys


def _send(channel: _socket.socket, family: int) -> None:
    try:
        made = _socket.socket(family)
    except OSError:  # a kernel without IPv6
        channel.send(b".")
        return
    file = made.fileno().to_bytes(4, sys.byteorder)
    channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, file)])
    made.close()


def main(number: str, count: str, *command: str) -> None:
    channel = _socket.socket(fileno=int(number))
    for family in (_socket.AF_INET, _socket.AF_INET6) * int(count):
        _send(channel, family)
    if not channel.recv(1):
        sys.exit(1)
    channel.close()
    for ignored in (_signal.SIGPIPE, _signal.SIGXFSZ):  # by Python, which the command must not inherit
        _signal.signal(ignored, _signal.SIG_DFL)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
