"""A small disk for longwatch's home, in a mount namespace that only one test's commands enter."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.scratch import LONGWATCH


class SmallDisk:
    """It is at `path` for what `enter` starts, which is an ordinary user's, and at `seen` for the test."""

    def __init__(self, path, holder):
        self.path, self.seen = path, Path(f"/proc/{holder}/root{path}")
        self.enter = [
            *("nsenter", f"--target={holder}", "--user", "--mount", "--preserve-credentials"),
            *("unshare", "--map-user=1000", "--map-group=1000", f"--wd={path.parent}"),
        ]

    def used(self):
        """The fuller of its bytes and its files, from 0 to 1."""
        disk = os.statvfs(self.seen)
        return 1 - min(disk.f_bavail / disk.f_blocks, disk.f_favail / disk.f_files)

    def fill(self, name="owners", leave=0):
        with (self.seen / name).open("ab", buffering=0) as file:
            with suppress(OSError):
                while file.write(bytes(2**20)):
                    pass
            file.truncate(file.tell() - leave)
        return self.seen / name


@pytest.fixture
def disk(cli, tmp_path):
    """100 MB and 4,000 files. `cli` runs its commands there."""
    path = tmp_path / "disk"
    path.mkdir()
    mount = 'mount -t tmpfs -o size=100m,nr_inodes=4000 small "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        disk, wrapper = SmallDisk(path, holder.pid), tmp_path / "longwatch"
        wrapper.write_text(f'#!/bin/sh\nexec {" ".join(disk.enter)} {LONGWATCH} "$@"\n')
        wrapper.chmod(0o755)
        cli.program = wrapper
        os.environ["LONGWATCH_HOME"] = str(path / "home")
        yield disk
