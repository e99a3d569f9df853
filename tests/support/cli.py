"""Runs the installed `longwatch` command, as a user would."""

import json
import os
import signal
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.scratch import LONGWATCH, scratch_folder
from tests.support.waiting import descendants, wait_until

PATIENCE = 90


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


class Command:
    """One `longwatch` process. Its output goes to files, so that no full pipe can stall it."""

    def __init__(self, words, folder, *, cwd, env=None, input="", under=(), program=LONGWATCH):
        self.words = [str(word) for word in words]
        self._stdout, self._stderr, stdin = folder / "stdout", folder / "stderr", folder / "stdin"
        stdin.write_bytes(input.encode() if isinstance(input, str) else input)
        with stdin.open("rb") as source, self._stdout.open("wb") as out, self._stderr.open("wb") as err:
            self.process = subprocess.Popen(
                [*under, program, *self.words],
                cwd=cwd,
                env=os.environ | {name: str(value) for name, value in (env or {}).items()},
                stdin=source,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        self.pid = self.process.pid

    @property
    def stdout(self):
        return self._stdout.read_bytes().decode(errors="replace")

    @property
    def stderr(self):
        return self._stderr.read_bytes().decode(errors="replace")

    def wait_for(self, text):
        """Wait until the command has printed `text`, on either stream."""
        wait_until(lambda: self.process.poll() is not None or text in self.stdout + self.stderr, repr(text))
        assert text in self.stdout + self.stderr, f"{text!r} never came: {self}"

    def first_line(self):
        """The first line of standard output, such as the one that `serve --json` prints when ready."""
        wait_until(lambda: self.process.poll() is not None or "\n" in self.stdout, "a line of output")
        assert "\n" in self.stdout, self
        return self.stdout.partition("\n")[0]

    def interrupt(self):
        """Ctrl-C, which a terminal sends to the whole process group."""
        os.killpg(self.pid, signal.SIGINT)

    def kill(self):
        """A crash of this one process; its children are left to notice."""
        self.process.kill()
        self.process.wait()

    def wait(self, status=0, timeout=PATIENCE):
        """Wait for the end and expect `status`; None accepts any."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout)
        assert self.process.returncode is not None, f"still running after {timeout} s: {self}"
        assert status in (None, self.process.returncode), f"expected status {status}: {self}"
        assert "Traceback (most recent call last)" not in self.stderr, self
        return Result(self.process.returncode, self.stdout, self.stderr)

    def close(self):
        if self.process.poll() is None:
            for pid in [self.pid, *descendants(self.pid)]:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self.process.wait()

    def __repr__(self):
        return f"longwatch {self.words} gave {self.process.returncode}\n{self.stdout}\n{self.stderr}"


class Cli:
    """Each call also takes `cwd`, `env` (added to the test's), `input`, and a command to run it `under`."""

    def __init__(self, cwd, output, program=LONGWATCH):
        self.cwd = cwd
        self.program = program
        self._output = output
        self._commands = []

    def __call__(self, *words, status=0, timeout=PATIENCE, **options):
        """Run to the end."""
        return self.start(*words, **options).wait(status, timeout)

    def json(self, *words, **options):
        """Run to the end with `--json`, and return the one document that it printed."""
        return self(*words, "--json", **options).json

    def start(self, *words, cwd=None, **options):
        """Start in the background. Whatever still runs when the test ends is killed."""
        folder = Path(tempfile.mkdtemp(dir=self._output))
        command = Command(words, folder, cwd=cwd or self.cwd, program=self.program, **options)
        self._commands.append(command)
        return command

    def close(self):
        for command in self._commands:
            command.close()


@pytest.fixture
def cli(_own_user, tmp_path):
    """Commands run in `tmp_path`, with the test's scratch home."""
    with scratch_folder() as output:
        runner = Cli(tmp_path, output)
        yield runner
        runner.close()
