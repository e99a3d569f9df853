"""Where the process starts. `root` holds the command itself."""

import gc
import sys
from typing import NoReturn


def main() -> NoReturn:
    # Modules are never garbage, and looking for some among them costs more than most commands do.
    gc.disable()
    from longwatch.cli.root import run

    gc.freeze()
    gc.enable()
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
