"""A real terminal, which is a tmux server of the test's own with a shell in it."""

import shlex
import subprocess

import pytest

from tests.support.scratch import scratch_folder
from tests.support.waiting import descendants, wait_gone, wait_until


class Terminal:
    def __init__(self, socket, cwd):
        self._socket, self._cwd = socket, cwd
        self._shell = None

    def run(self, *words):
        """Type a command. The shell starts on first use, with the environment as it is then."""
        if self._shell is None:
            size, shell = ("-x", "100", "-y", "30"), ("env", "PS1=$ ", "sh")
            started = self._tmux("new-session", "-dP", "-F", "#{pane_pid}", *size, "-c", self._cwd, *shell)
            self._shell = int(started)
        self.enter(f"{shlex.join(map(str, words))}; echo status $?")

    def type(self, text):
        self._tmux("send-keys", "-l", "--", text.replace(";", "\\;") if text.endswith(";") else text)

    def press(self, *keys):
        self._tmux("send-keys", *keys)

    def enter(self, text):
        self.type(text)
        self.press("Enter")

    @property
    def text(self):
        """What is on the screen and above it."""
        return self._tmux("capture-pane", "-pJ", "-S", "-")

    @property
    def processes(self):
        return descendants(self._shell)

    def wait_for(self, text, count=1):
        try:
            wait_until(lambda: self.text.count(text) >= count, repr(text))
        except AssertionError as error:
            raise AssertionError(f"{error}, on this screen:\n{self.text.rstrip()}") from None

    def close(self):
        if self._shell is not None:
            processes = self.processes
            self._tmux("kill-server")
            wait_gone(*processes)

    def _tmux(self, *words):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self._socket, *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def terminal(_own_user, tmp_path):
    with scratch_folder() as folder:
        opened = Terminal(folder / "tmux", tmp_path)
        yield opened
        opened.close()
