"""Telling systemd or launchd to keep `serve` running for this user."""

import os
import plistlib
import shlex
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from longwatch.home import Home
from longwatch.text import one_line

_UNIT = """\
[Unit]
Description=longwatch

[Service]
ExecStart={command}
{variables}
Restart=on-failure
RestartSec=5
# Only the service is signalled, so that it ends its agents in order and stores how their turns ended.
KillMode=mixed
OOMPolicy=continue

[Install]
WantedBy=default.target
"""


class Manager(ABC):
    """A service manager. `start` and `remove` give its refusal, if there was one."""

    file: Path
    start_command: str
    advice = ""

    def write(self, home: Home, flags: Sequence[str]) -> None:
        # -P, or a folder named longwatch in the user's home would be imported instead.
        command = [sys.executable, "-P", "-m", "longwatch", "serve", "--installed", *flags]
        variables = {"PATH": os.environ.get("PATH", os.defpath), "LONGWATCH_HOME": str(home.state)}
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.write_bytes(self.render(home, command, variables))

    @abstractmethod
    def render(self, home: Home, command: list[str], variables: dict[str, str]) -> bytes: ...

    @abstractmethod
    def start(self) -> str | None: ...

    @abstractmethod
    def remove(self) -> str | None: ...


class Systemd(Manager):
    start_command = "systemctl --user enable --now longwatch"
    advice = "To keep it running while you are logged out, run `loginctl enable-linger`."

    def __init__(self) -> None:
        config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        self.file = config / "systemd/user/longwatch.service"

    def render(self, home: Home, command: list[str], variables: dict[str, str]) -> bytes:
        program, *arguments = map(_quoted, command)
        unit = _UNIT.format(
            command=" ".join([program, *(argument.replace("$", "$$") for argument in arguments)]),
            variables="\n".join(f"Environment={_quoted('='.join(pair))}" for pair in variables.items()),
        )
        return os.fsencode(unit)

    def start(self) -> str | None:
        return (
            self._ask("daemon-reload")
            or self._ask("enable", self.file.name)
            or self._ask("restart", self.file.name)
        )

    def remove(self) -> str | None:
        refusal = self._ask("disable", "--now", self.file.name)
        self.file.unlink()
        return refusal or self._ask("daemon-reload")

    def _ask(self, *words: str) -> str | None:
        return _run("systemctl", "--user", *words)


class Launchd(Manager):
    def __init__(self) -> None:
        self.file = Path.home() / "Library/LaunchAgents/longwatch.plist"
        self._domain = f"gui/{os.getuid()}"
        self.start_command = shlex.join(["launchctl", "bootstrap", self._domain, str(self.file)])

    def render(self, home: Home, command: list[str], variables: dict[str, str]) -> bytes:
        return plistlib.dumps(
            {
                "Label": self.file.stem,
                "ProgramArguments": command,
                "EnvironmentVariables": variables,
                "RunAtLoad": True,
                "KeepAlive": {"SuccessfulExit": False},
                "StandardErrorPath": str(home.state / "service-errors.log"),
            }
        )

    def start(self) -> str | None:
        _run("launchctl", "bootout", self._domain, str(self.file))  # refused unless an earlier one is loaded
        return _run("launchctl", "bootstrap", self._domain, str(self.file))

    def remove(self) -> str | None:
        refusal = _run("launchctl", "bootout", self._domain, str(self.file))
        self.file.unlink()
        return refusal


def of_this_system() -> Manager:
    return Launchd() if sys.platform == "darwin" else Systemd()


def _quoted(word: str) -> str:
    """Quote one word of a unit file, where `%` starts a specifier and a backslash an escape."""
    return '"' + word.translate(str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "%": "%%"})) + '"'


def _run(*command: str) -> str | None:
    try:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{command[0]} could not be run ({error})."
    return f"{command[0]} said: {one_line(result.stderr, 300)}" if result.returncode else None
