"""How longwatch's own small programs are run, with nothing but Python's standard library."""

import os
import sys
from functools import cache
from pathlib import Path


def script_command(script: str | Path) -> list[str]:
    python, *_, file = map(str, script_files(script))
    return [python, "-I", "-S", file]


@cache
def script_files(script: str | Path) -> tuple[Path, ...]:
    """The files that a sandbox must show for a script to run there."""
    standard_library = Path(os.__file__).resolve().parent
    shared = standard_library.parent.glob("libpython3*")
    return (Path(sys.executable).resolve(), standard_library, *shared, Path(script).resolve())
