"""What Claude Code runs in place of a command. It has the turn's sandbox run it, and exits as it does.

    python -I -S caller_main.py SOCKET FILE

It hands `shell_main` FILE, which holds the command, and its own output streams.
"""

import _socket
import os
import sys

_INT = 4  # bytes in the C `int` that carries an open file


def main(address: str, file: str) -> None:
    command = os.open(file, os.O_RDONLY)
    os.unlink(file)
    os.chdir(os.path.dirname(address))  # the whole path may be too long for a socket
    files = b"".join(each.to_bytes(_INT, sys.byteorder) for each in (command, 1, 2))
    sandbox = _socket.socket(_socket.AF_UNIX)
    try:
        sandbox.connect(os.path.basename(address))
        sandbox.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, files)])
        status = sandbox.recv(1)
    except OSError:
        status = b""
    sys.exit(status[0] if status else "The sandbox has ended.")


if __name__ == "__main__":
    main(*sys.argv[1:])
