"""Where the process starts. `root` holds the command itself."""

import gc
import io
import sys
from contextlib import suppress


def main() -> None:
    # Modules are never garbage, and looking for some among them costs more than most commands do.
    # `root` turns the collector on again, once the command's own modules have loaded too.
    gc.disable()
    from longwatch.cli.root import run

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for text that the locale has no letters for
    status = run(sys.argv[1:])
    with suppress(OSError):  # reported already, and the interpreter would do it again as it exits
        sys.stdout.close()
    gc.freeze()
    sys.exit(status)
