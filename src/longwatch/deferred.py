"""The heavy parts that `scripts/longwatch` leaves out until their first use.

Its installer marks each with a file in the venv, and takes the mark away once the part is whole. Any other
installation has no marks, so nothing is ever added to it.
"""

import importlib
import os
import signal
import sys
import time
from collections.abc import Generator
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal

from longwatch.abandoning import stop_if_unwanted
from longwatch.errors import Code, Unavailable
from longwatch.text import one_line
from longwatch.texts import Phrase

Part = Literal["acp", "claude", "mcp", "postgres", "scanner", "web"]  # as pyproject.toml lists them

_VENV = Path(sys.prefix)
_PAUSE = 0.02  # seconds


def is_deferred(part: Part) -> bool:
    return (_VENV / "deferred" / part).exists()


def add(*parts: Part) -> None:
    """Return once these can be imported. It blocks."""
    with closing(_installing(parts)) as steps:
        for _ in steps:
            stop_if_unwanted()
            time.sleep(_PAUSE)


async def aadd(*parts: Part) -> None:
    """Like `add`. It takes no thread, since turns that wait for a download would leave the others none."""
    import asyncio

    with closing(_installing(parts)) as steps:
        for _ in steps:
            await asyncio.sleep(_PAUSE)


def _installing(parts: tuple[Part, ...]) -> Generator[None, None, None]:
    """Yield for as long as the installer runs. Closing this ends it; the next repairs what it left."""
    if missing := [part for part in parts if is_deferred(part)]:
        yield from _run_installer(missing)
    importlib.invalidate_caches()  # another process may have added them


def _run_installer(parts: list[Part]) -> Generator[None, None, None]:
    import subprocess
    import tempfile

    names = ", ".join(parts)
    if "LONGWATCH_PATH" in os.environ:  # which every sandbox sets
        message = "longwatch's part `{}` is not installed yet; use it once outside the sandbox"
        raise Unavailable(Code.NOT_ADDED, message, names)
    with suppress(OSError):
        print(f"Installing longwatch's part `{names}`; this happens once.", file=sys.stderr, flush=True)
    command = [os.path.realpath(sys.executable), "-I", str(_VENV.parent / "scripts/lib/install.py"), *parts]
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=output,
            start_new_session=True,
        ) as installer,
    ):
        try:
            while installer.poll() is None:
                yield
        finally:
            if installer.returncode is None:
                os.killpg(installer.pid, signal.SIGKILL)
        if installer.returncode:
            output.seek(0)
            message = (
                "longwatch installs its part `{}` at first use, and that failed ({}); "
                "check the network and pip's settings, and try again"
            )
            raise Unavailable(Code.NOT_ADDED, message, names, _cause(output.read().decode(errors="replace")))


def _cause(output: str) -> str:
    """pip blames a conflict for any pinned version that it can't find, so its own words would mislead."""
    if "Retrying" in output or "Could not fetch URL" in output:
        return Phrase("pip can't reach its package index")
    if "ResolutionImpossible" in output:
        return Phrase("pip did not find the pinned versions in its package index")
    errors = [line for line in output.splitlines() if line.startswith("ERROR: ")]
    return one_line(errors[0] if errors else output.strip().rpartition("\n")[2], 300)
