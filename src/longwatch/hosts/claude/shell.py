"""The sandbox in which Claude Code's commands run, and the command line that sends one there."""

import os
import socket
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile

from longwatch.hosts.sandboxed import TurnSandbox
from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.scripts import script_command, script_files
from longwatch.sandbox.start import Program

_SHELL_SCRIPT = Path(__file__).with_name("shell_main.py")
_CALLER_SCRIPT = Path(__file__).with_name("caller_main.py")
_SOCKET = "shell"


async def start_shell(confinement: Confinement, private: Path) -> TurnSandbox:
    """Start the sandbox's shell, with its socket in `private`, which Claude Code can reach and no command."""
    (private / _SOCKET).unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        _reach(listener.bind, private)
        listener.listen()
        program = Program(
            command=script_command(_SHELL_SCRIPT),
            files=script_files(_SHELL_SCRIPT),
            stdin=listener,
            init=True,
            keep_caches=True,
        )
        return await TurnSandbox.start(program, confinement)


def caller(private: Path) -> list[str]:
    """The command line that has the sandbox run the file named after it. It fails if there is no sandbox."""
    return [*script_command(_CALLER_SCRIPT), str(private / _SOCKET)]


def run_in_shell(private: Path, command: str, data: bytes = b"") -> tuple[int, bytes, bytes]:
    """Run a command of longwatch's own there, and wait. It can read `data` from its standard output."""
    with ExitStack() as opened:
        script, output, errors = files = [opened.enter_context(TemporaryFile(dir=private)) for _ in range(3)]
        for file, content in ((script, os.fsencode(command)), (output, data)):
            file.write(content)
            file.seek(0)
        sandbox = opened.enter_context(socket.socket(socket.AF_UNIX))
        _reach(sandbox.connect, private)
        socket.send_fds(sandbox, [b"."], [file.fileno() for file in files])
        status = sandbox.recv(1) or b"\1"
        output.seek(0)
        errors.seek(0)
        return status[0], output.read(), errors.read()


def _reach(use: Callable[[str], None], folder: Path) -> None:
    """Bind the socket in `folder`, by Linux's short name for it, since a socket's path holds 100 bytes."""
    opened = os.open(folder, os.O_RDONLY)
    try:
        use(f"/proc/self/fd/{opened}/{_SOCKET}" if sys.platform == "linux" else f"{folder}/{_SOCKET}")
    finally:
        os.close(opened)
