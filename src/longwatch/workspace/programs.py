"""The filters, signing program and credential helpers of the owner's git, and when they may run.

They run outside any sandbox, so one that a turn could have written never does: none that lies in the
project or is set by a file there. The others run in `/`, where no relative path or import finds an agent's
file, and with no folder of the project on their PATH.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from longwatch.workspace.git import SYSTEM_PATH, Git, split
from longwatch.workspace.owners_git import ask_settings, owner_variables

_STEPS = ("clean", "smudge", "process")
_FILTER_KEY = re.compile(r"(?s)filter\.(.*)\.(?:clean|smudge|process|required)")
# Settings through which git or git-lfs could be led to start something else.
_POTENT = (
    *(b"filter.", b"gpg.", b"lfs.", b"credential.", b"url.", b"core.sshcommand", b"core.askpass"),
    *(b"include.", b"includeif."),
)
_MOST_LINKS = 40  # as the kernel allows
_ELSEWHERE = 'cd / || exit; unset GIT_INDEX_FILE; export GIT_WORK_TREE=/ GIT_DIR="$LONGWATCH_GIT_DIR"\n'
# git-lfs takes content only from this machine, and leaves a pointer where there is none.
_OFFLINE = {
    "lfs.url": "file:///dev/null",
    "lfs.skipdownloaderrors": "true",
    "lfs.standalonetransferagent": "",
}
_SIGNERS = {"openpgp": "gpg", "x509": "gpgsm", "ssh": "ssh-keygen"}
_KEY_ACCESS = (
    *("HOME", "USER", "GNUPGHOME", "GPG_TTY", "SSH_AUTH_SOCK", "TERM", "DISPLAY", "WAYLAND_DISPLAY"),
    *("XAUTHORITY", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"),
)

_CONNECTORS = r"^(credential\..*helper|core\.(sshcommand|askpass)|remote\..*\.(upload|receive)pack)$"
_CONNECTOR_VARIABLES = ("GIT_SSH", "GIT_SSH_COMMAND", "GIT_ASKPASS", "SSH_ASKPASS")
_CONNECTION = re.compile(r"(?:GH|GITHUB|GCM|GIT_SSL|SSL_CERT|CURL_CA)_\w+|(?i:(?:https?|all|no)_proxy)")


class Programs:
    """Those of one checkout. `settings` are the owner's there."""

    def __init__(self, reader: Git, root: Path, git_dir: Path, settings: Mapping[str, str]) -> None:
        self._reader, self._root, self._git_dir, self._settings = reader, root, git_dir, settings

    def filtering(self, git: Git) -> Git:
        """That git, with the filters that may run. One that fails is an error, not a file left unfiltered."""
        settings = {}
        for name in self._filters - self.unusable_filters:
            for step in _STEPS:
                if command := self._settings.get(f"filter.{name}.{step}"):
                    settings[f"filter.{name}.{step}"] = _ELSEWHERE + command
                elif step != "process":
                    settings[f"filter.{name}.{step}"] = "cat"
            settings[f"filter.{name}.required"] = "true"
        if storage := self._settings.get("lfs.storage"):
            settings["lfs.storage"] = storage
        return git.using(None, settings | _OFFLINE, LONGWATCH_GIT_DIR=self._git_dir, **self._variables())

    @cached_property
    def unusable_filters(self) -> set[str]:
        """Git takes a filter that is not set up for none, but Git LFS without it stores the wrong thing."""
        unsafe = {
            name
            for name in self._filters
            if not self._may_run(self._settings.get(f"filter.{name}.{step}", "") for step in _STEPS)
        }
        return unsafe | ({"lfs"} - self._filters)

    @property
    def signs(self) -> bool:
        return self._settings.get("commit.gpgsign", "").lower() not in ("", "false", "no", "off", "0")

    def signing(self, git: Git) -> Git | None:
        """That git, able to sign. None if the program may not run."""
        found, kind = self._settings, self._settings.get("gpg.format", "openpgp")
        general = found.get("gpg.program") if kind == "openpgp" else None
        program = found.get(f"gpg.{kind}.program") or general or _SIGNERS.get(kind, "")
        if not self._may_run([shlex.quote(program), found.get("gpg.ssh.defaultkeycommand", "")]):
            return None
        settings = {
            key: found[key] for key in ("user.signingkey", "gpg.ssh.defaultkeycommand") if key in found
        }
        settings |= {"gpg.format": kind, f"gpg.{kind}.program": program}
        return git.using(Path("/"), settings, GIT_WORK_TREE="/", **self._variables())

    def connecting(self, git: Git) -> Git | None:
        """That git, able to reach a remote with the owner's credentials. None if a helper may not run."""
        listing = ask_settings(self._reader, "--get-regexp", _CONNECTORS)
        commands = [os.fsdecode(entry).partition("\n")[2].lstrip("!") for entry in split(listing.stdout)]
        variables = {name: os.environ.get(name, "") for name in _CONNECTOR_VARIABLES}
        if self._set_from_project or not self._may_run([*commands, *variables.values()]):
            return None
        variables |= {name: value for name, value in os.environ.items() if _CONNECTION.fullmatch(name)}
        variables |= {"GIT_ALLOW_PROTOCOL": "https:http:ssh:file", "GIT_TERMINAL_PROMPT": "0"}
        variables |= owner_variables() | self._variables()
        return git.using(Path("/"), {"credential.interactive": "false"}, GIT_WORK_TREE="/", **variables)

    @cached_property
    def _filters(self) -> set[str]:
        keys = (_FILTER_KEY.fullmatch(key) for key, value in self._settings.items() if value)
        return {key[1] for key in keys if key and not key[0].endswith(".required")}

    def _variables(self) -> dict[str, str]:
        return {name: os.environ.get(name, "") for name in _KEY_ACCESS} | {"PATH": self._path}

    @cached_property
    def _path(self) -> str:
        folders = [*SYSTEM_PATH.split(":"), *os.get_exec_path()]
        return ":".join(each for each in folders if os.path.isabs(each) and not self._in_project(each))

    def _may_run(self, commands: Iterable[str]) -> bool:
        for command in filter(None, commands):
            try:
                words = shlex.split(command)
            except ValueError:
                return False
            if self._set_from_project or str(self._root) + "/" in command:
                return False
            parts = (part for word in words for part in re.split(r"[\s=;|&<>()]", word) if part)
            if any(self._names_own_file(os.path.expandvars(os.path.expanduser(part))) for part in parts):
                return False
        return True

    def _names_own_file(self, word: str) -> bool:
        if "/" not in word:
            if program := shutil.which(word, path=self._path):
                return self._in_project(program)
            if shutil.which(word):  # only in a folder that was dropped from PATH
                return True
            return "." in word and (self._root / word).is_file()  # a script, by its bare name
        return os.path.lexists(self._root / word) and self._in_project(word)

    def _in_project(self, path: str) -> bool:
        """Whether the way to it passes through: a virtual environment's `python` is a link out of it."""
        place = self._root / path
        return Path(os.path.realpath(place)) == self._root or any(
            self._root in step.parents for step in _steps(place)
        )

    @cached_property
    def _set_from_project(self) -> bool:
        """Whether a file among the project's own, by way of `include.path`, has a say in what runs."""
        listing = split(ask_settings(self._reader, "--list", "--name-only", "--show-origin").stdout)
        origins = {
            origin for origin, key in zip(listing[::2], listing[1::2], strict=True) if key.startswith(_POTENT)
        }
        files = (self._reader.folder / os.fsdecode(each[5:]) for each in origins if each.startswith(b"file:"))
        inside = (step for file in files for step in _steps(file) if self._root in step.parents)
        # Folders on the way to a submodule's `.git` set nothing. A link there could lead anywhere.
        return any(
            ".git" not in step.relative_to(self._root).parts and (step.is_symlink() or not step.is_dir())
            for step in inside
        )


def _steps(path: Path) -> Iterator[Path]:
    """Each folder, link and file that the system passes as it looks up an absolute path."""
    place, names, links = Path("/"), list(path.parts[1:]), 0
    while names and links <= _MOST_LINKS:
        name = names.pop(0)
        yield (place := place.parent if name == ".." else place / name)
        if os.path.islink(place):
            target = place.parent / os.readlink(place)
            place, names, links = Path("/"), [*target.parts[1:], *names], links + 1
