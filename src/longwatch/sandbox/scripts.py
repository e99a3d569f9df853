"""How longwatch's own small programs are run, with nothing but Python's standard library."""

import os
import sys
from functools import cache
from pathlib import Path


def script_command(script: str | Path) -> list[str]:
    return [os.path.realpath(sys.executable), "-I", "-S", os.path.realpath(script)]


def script_files(script: str | Path) -> list[Path]:
    """The files that a sandbox must show for a script to run there."""
    return [*_python(), Path(script).resolve()]


@cache
def _python() -> list[Path]:
    standard_library = Path(os.__file__).resolve().parent
    shared = standard_library.parent.glob("libpython3*")
    return [Path(sys.executable).resolve(), standard_library, *shared]
