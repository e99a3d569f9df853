"""Where the process starts. `root` holds the command itself."""

import atexit
import gc
import io
import os
import sys
from contextlib import suppress
from importlib import import_module


def main() -> None:
    # Taking every module apart at the end costs a twentieth of a command. The first exit handler runs last.
    status: int | None = None
    atexit.register(lambda: status is None or os._exit(status))
    # Modules are never garbage, and looking for some among them costs more than most commands do.
    # `root` turns the collector on again, once the command's own modules have loaded too.
    gc.disable()
    _load_msgspec()
    from longwatch.cli.root import run

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for text that the locale has no letters for
    status = run(sys.argv[1:])
    with suppress(OSError):  # reported already
        sys.stdout.close()
    sys.exit(status)


def _load_msgspec() -> None:
    """Without `typing_extensions`, from which it takes only what Python has, for a twentieth of a command."""
    if "typing_extensions" not in sys.modules:
        sys.modules["typing_extensions"] = None  # type: ignore[assignment]
        import_module("msgspec")
        del sys.modules["typing_extensions"]
