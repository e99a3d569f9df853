"""Starts a project's services in the sandbox, waits until they are ready, and becomes the sandbox's program.

    python -I -S services_main.py CHANNEL SERVICES COMMAND...

SERVICES is JSON. They run below a minder, which adopts their orphans, so that longwatch can tell all their
processes from an agent's. The minder sends one message: `.`, or why a service did not start.
"""

import ctypes
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any, NoReturn

_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER, _CLONE_NEWUSER = 15, 36, 0x10000000
_OUTPUT_KEPT = 800  # bytes, at the end of each log
_PAUSE = 0.02  # seconds between tries, since a service sends no event


class _NotReady(Exception):
    """A service did not start. Its message is the rest of a sentence about that service."""


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _answers(port: int) -> bool:
    for host in ("127.0.0.1", "::1"):
        with suppress(OSError), socket.create_connection((host, port), 1) as connection:
            return bool(connection.getsockname() != connection.getpeername())  # TCP can dial itself
    return False


def _place(service: dict[str, Any]) -> None:
    """Give a service its port and folder, and give every command its variables."""
    own = {"PORT": str(service["port"] or _free_port()), "DATA": service["data"]}
    service["own"] = own
    os.makedirs(own["DATA"], 0o700)
    for name, value in service["env"].items():
        os.environ[name] = re.sub(r"\$(?:(PORT|DATA)\b|\{(PORT|DATA)\})", lambda m: own[m[1] or m[2]], value)


def _shell(command: str, service: dict[str, Any], log: str, mode: str) -> "subprocess.Popen[bytes]":
    with open(f"{service['own']['DATA']}{log}", mode) as output:
        return subprocess.Popen(
            ["/bin/sh", "-c", "--", command],
            env=os.environ | service["own"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )


def _start(service: dict[str, Any]) -> None:
    port, deadline = int(service["own"]["PORT"]), time.monotonic() + service["seconds"]
    if _answers(port):
        raise _NotReady(f"can't have port {port}, which is taken")
    running, test = _shell(service["run"], service, ".log", "ab"), None
    while time.monotonic() < deadline:
        if running.poll():  # with status 0, it may have left a daemon behind
            raise _NotReady(f"ended with status {running.returncode}")
        if not service["ready"]:
            if _answers(port):
                return
        elif test is None or test.poll():
            test = _shell(service["ready"], service, ".ready", "wb")
        elif test.returncode == 0:
            return
        time.sleep(_PAUSE)
    awaited = f"`{service['ready']}` did not pass" if service["ready"] else f"nothing listened on port {port}"
    raise _NotReady(f"was not ready after {service['seconds']:g}s: {awaited}")


def _output(service: dict[str, Any]) -> str:
    said = b""
    for log in (".log", ".ready"):
        with suppress(OSError), open(f"{service['own']['DATA']}{log}", "rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _OUTPUT_KEPT, 0))
            said += file.read(_OUTPUT_KEPT)
    return said.decode(errors="replace").strip() or "(no output)"


def _note_failure(service: dict[str, Any], failure: Exception) -> None:
    with open(f"{service['data']}.log", "a") as log:
        print(f"\nlongwatch: this service {failure}. Checks fail until it starts.", file=log)
        print(
            *(f"{name}={value}" for name, value in service["own"].items()), service["run"], sep="\n", file=log
        )


def _mind(services: list[dict[str, Any]], channel: socket.socket, done: int) -> NoReturn:
    libc = ctypes.CDLL(None)
    libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    libc.prctl(_PR_SET_NAME, b"services", 0, 0, 0)
    signal.signal(signal.SIGTERM, lambda *_: None)  # outlive an agent's `pkill -f python`
    if os.getuid() == 0:
        # PostgreSQL and others refuse root. In a namespace that maps no user, root is called nobody.
        libc.unshare(_CLONE_NEWUSER)
    for stream in range(3):  # they are the program's, whose reader waits for their end
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    for service in services:
        try:
            _start(service)
        except (_NotReady, OSError, ValueError) as failure:
            if service["may_fail"]:
                _note_failure(service, failure)
                continue
            channel.send(f"the service {service['name']} {failure}\n{_output(service)}".encode())
            os._exit(1)
    channel.send(b".")
    channel.close()
    os.write(done, b".")
    with suppress(ChildProcessError):
        while True:
            os.wait()
    os._exit(0)


def main(number: str, described: str, *command: str) -> None:
    services, channel = json.loads(described), socket.socket(fileno=int(number))
    for service in services:
        _place(service)
    waiting, done = os.pipe()
    if not os.fork():
        os.setsid()
        if not os.fork():  # twice, so that the program finds no child that it did not start
            _mind(services, channel, done)
        os._exit(0)
    os.wait()
    os.close(done)
    channel.close()
    if not os.read(waiting, 1):
        sys.exit(1)
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # by Python, which the command must not inherit
        signal.signal(ignored, signal.SIG_DFL)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
