"""How longwatch's own small programs are run, with nothing but Python's standard library."""

import marshal
import os
import socket
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path


def script_command(script: str | Path) -> list[str]:
    return _python(str(_real(script)))


def compiled_command(script: str, opened: ExitStack) -> tuple[list[str], int]:
    """As `script_command`, but a sixth quicker to start. It must inherit the open file, which it closes."""
    ours, theirs = socket.socketpair()
    file = opened.enter_context(theirs).fileno()
    with ours:
        ours.sendall(_compiled(script))
    run = f"import marshal; exec(marshal.loads(open({file}, 'rb').read()))"
    return _python("-c", run), file


def _python(*arguments: str) -> list[str]:
    return [str(_real(sys.executable)), "-I", "-S", *arguments]


@cache
def _compiled(script: str) -> bytes:
    return marshal.dumps(compile(Path(script).read_bytes(), script, "exec"))


def script_files(script: str | Path) -> tuple[Path, ...]:
    """The files that a sandbox must show for a script to run there."""
    return (*python_files(), _real(script))


@cache
def python_files() -> tuple[Path, ...]:
    standard_library = _real(os.__file__).parent
    return (_real(sys.executable), standard_library, *standard_library.parent.glob("libpython3*"))


@cache
def _real(file: str | Path) -> Path:
    return Path(file).resolve()
