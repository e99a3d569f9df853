"""The MCP server that an ACP agent starts: it only carries bytes to and from the runner.

    python -I -S bridge.py PORT

The agent waits for this at every start, so it imports next to nothing.
"""

import _socket
import _thread
import os
import sys

TOKEN_VARIABLE = "LONGWATCH_BRIDGE"


def _carry(source: int, target: int) -> None:
    try:
        while data := os.read(source, 2**16):
            while data:
                data = data[os.write(target, data) :]
    finally:
        os._exit(0)


def main(port: str) -> None:
    runner = _socket.socket()
    runner.connect(("127.0.0.1", int(port)))
    runner.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
    runner.sendall(os.environ[TOKEN_VARIABLE].encode())
    _thread.start_new_thread(_carry, (0, runner.fileno()))
    _carry(runner.fileno(), 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
