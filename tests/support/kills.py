"""Killing a landing, with a real signal, at a chosen point."""

import itertools
import os
import signal

from longwatch.workspace.folders import Folder
from longwatch.workspace.git import Git
from longwatch.workspace.journal import Run


def killed_at(number, work):
    """Does the work in a process that is killed just before its nth write. Returns whether it was."""
    if child := os.fork():
        status = os.waitpid(child, 0)[1]
        assert status in (0, signal.SIGKILL)
        return bool(status)
    count = itertools.count()

    def counted(call):
        def dying(*args, **options):
            if next(count) == number:
                os.kill(os.getpid(), signal.SIGKILL)
            return call(*args, **options)

        return dying

    try:
        for name in ("create", "move", "exchange", "remove", "change_mode"):
            setattr(Folder, name, counted(getattr(Folder, name)))
        Run._enter = counted(Run._enter)
        run, last = Git.run, counted(Git.run)
        Git.run = lambda git, *args, **options: (last if args[0] == "update-ref" else run)(
            git, *args, **options
        )
        work()
        os._exit(0)
    finally:
        os._exit(1)
