"""`python -m acceptance.upgrade.dying N WORDS`: the command, killed at the Nth step of an upgrade.

The steps are the backup's half-written file, its naming, and the end of each migration's script.
"""

import itertools
import os
import signal
import sys

from longwatch.cli.main import main
from longwatch.store import schema


def die_at(fatal: int) -> None:
    steps = itertools.count()

    def step() -> None:
        if next(steps) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    def watch(frame, event: str, called: object) -> None:
        backup = frame.f_code.co_filename.endswith("backup_writer.py") and called in (os.fsync, os.link)
        script = frame.f_code.co_name == "run_script" and frame.f_back.f_code is schema.migrate.__code__
        if (event == "c_call" and backup) or (event == "return" and script):
            step()

    sys.setprofile(watch)


if __name__ == "__main__":
    die_at(int(sys.argv.pop(1)))
    main()
