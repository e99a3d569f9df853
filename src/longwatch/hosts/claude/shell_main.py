"""Runs Claude Code's commands, inside the turn's sandbox.

    python -I -S shell_main.py

Standard input is the socket that `caller_main` connects to. If a caller is killed, as on a time-out, so is
its command's process group.
"""

import os
import selectors
import signal
import socket
from contextlib import suppress


def _spawn(command: int, output: int, errors: int) -> int:
    for file in (command, output, errors):
        os.set_inheritable(file, False)
    streams = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_DUP2, output, 1),
        (os.POSIX_SPAWN_DUP2, errors, 2),
    ]
    arguments = [b"bash", b"-c", os.read(command, os.fstat(command).st_size)]
    reset = (signal.SIGPIPE, signal.SIGXFSZ)  # which Python ignores
    return os.posix_spawnp("bash", arguments, os.environ, file_actions=streams, setpgroup=0, setsigdef=reset)


class _Shell:
    def __init__(self) -> None:
        self._listener = socket.socket(fileno=0)
        self._callers: dict[int, socket.socket] = {}  # by their command's process id
        self._woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # process 1 gets no signal that it does not handle
        self._events = selectors.DefaultSelector()
        self._events.register(self._listener, selectors.EVENT_READ, self._accept)
        self._events.register(self._woken, selectors.EVENT_READ, self._reap)

    def serve(self) -> None:
        while True:
            for key, _ in self._events.select():
                key.data()

    def _accept(self) -> None:
        caller, _ = self._listener.accept()
        _, files, _, _ = socket.recv_fds(caller, 1, 3)
        try:
            pid = _spawn(*files)
        except (OSError, ValueError, TypeError) as error:  # too long, say, or its caller is gone already
            with caller, suppress(OSError, IndexError):
                os.write(files[2], f"bash can't start: {error}\n".encode())
                caller.send(bytes([126]))
        else:
            self._callers[pid] = caller
            self._events.register(caller, selectors.EVENT_READ, lambda: self._abandon(pid))
        for file in files:
            os.close(file)

    def _abandon(self, pid: int) -> None:
        if pid in self._callers:
            with suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
            self._answer(pid, 128 + signal.SIGKILL)

    def _reap(self) -> None:
        os.read(self._woken, 4096)
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] in self._callers:
                    code = os.waitstatus_to_exitcode(ended[1])
                    self._answer(ended[0], code if code >= 0 else 128 - code)

    def _answer(self, pid: int, status: int) -> None:
        with self._callers.pop(pid) as caller, suppress(OSError):
            self._events.unregister(caller)
            caller.send(bytes([status]))


if __name__ == "__main__":
    _Shell().serve()
