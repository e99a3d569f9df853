"""The sandbox in which Claude Code's commands run, and the command line that sends one there."""

import os
import socket
import sys
from pathlib import Path

from longwatch.hosts.sandboxed import TurnSandbox
from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.scripts import script_command, script_files
from longwatch.sandbox.start import Program

_SHELL_SCRIPT = Path(__file__).with_name("shell_main.py")
_CALLER_SCRIPT = Path(__file__).with_name("caller_main.py")
_SOCKET = "shell"


async def start_shell(confinement: Confinement, private: Path) -> TurnSandbox:
    """Its socket is in `private`, where Claude Code can reach it and no command can."""
    (private / _SOCKET).unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        _bind(listener, private)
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
    """Runs the command in the file that is named next. With no sandbox to run it, it fails."""
    return [*script_command(_CALLER_SCRIPT), str(private / _SOCKET)]


def _bind(listener: socket.socket, folder: Path) -> None:
    """A socket's path holds only about 100 bytes, but Linux has a short name for any open folder."""
    opened = os.open(folder, os.O_RDONLY)
    try:
        listener.bind(
            f"/proc/self/fd/{opened}/{_SOCKET}" if sys.platform == "linux" else f"{folder}/{_SOCKET}"
        )
    finally:
        os.close(opened)
