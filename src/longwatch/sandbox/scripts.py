"""How longwatch's own small programs are run, with nothing but Python's standard library."""

import os
import sys
from functools import cache
from pathlib import Path


def script_command(script: str | Path) -> list[str]:
    return [str(_real(sys.executable)), "-I", "-S", str(_real(script))]


@cache
def script_files(script: str | Path) -> tuple[Path, ...]:
    """The files that a sandbox must show for a script to run there."""
    standard_library = _real(os.__file__).parent
    shared = standard_library.parent.glob("libpython3*")
    return (_real(sys.executable), standard_library, *shared, _real(script))


@cache
def _real(file: str | Path) -> Path:
    return Path(file).resolve()
