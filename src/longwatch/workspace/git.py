"""Running git outside the sandbox, on folders that agents write.

Git starts programs that its configuration names, so it gets none of the user's variables or global
settings, and only plumbing is used: porcelain would enter submodules and obey their settings too.
"""

import fcntl
import os
import signal
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from longwatch.errors import Code, Unavailable
from longwatch.text import one_line
from longwatch.texts import Phrase
from longwatch.workspace.folders import no_folder

# These come first because the user's PATH may start with a virtual environment inside the workspace.
SYSTEM_PATH = "/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin"
_TIME_LIMIT = 900  # a named pipe called .gitignore would hold git for ever
BIG = 8 * 2**20  # bytes; a larger file is never held in memory, nor diffed or merged line by line
MOST_ARGUMENTS = 200  # paths on one command line
NAME, EMAIL = "longwatch", "longwatch@localhost"  # of commits where the owner has no identity, or no part
_VARIABLES = {
    "LC_ALL": "C",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_ALLOW_PROTOCOL": "none",  # a partial clone would fetch, with a command of its choosing
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_AUTHOR_NAME": NAME,
    "GIT_AUTHOR_EMAIL": EMAIL,
    "GIT_COMMITTER_NAME": NAME,
    "GIT_COMMITTER_EMAIL": EMAIL,
}
_SETTINGS = {
    "core.hooksPath": os.devnull,
    # Hooks that the settings name, for the events that plumbing has. Git 2.54 needs each by its name.
    "hook.post-index-change.enabled": "false",
    "hook.reference-transaction.enabled": "false",
    "core.fsmonitor": "false",
    "core.untrackedCache": "false",
    "core.ignoreStat": "false",
    "core.trustctime": "true",
    "core.checkStat": "default",
    "core.splitIndex": "false",
    "core.quotePath": "false",
    "core.fsync": "loose-object,reference",
    "core.fsyncMethod": "batch",
    "log.showSignature": "false",
    "submodule.recurse": "false",
    "maintenance.auto": "false",
}
_held: ContextVar[tuple[int, ...]] = ContextVar("held_locks", default=())


class Git:
    """Git in one folder, with these settings and variables on top of the safe ones."""

    def __init__(
        self, folder: Path, settings: Mapping[str, str] | None = None, **variables: str | Path
    ) -> None:
        self.folder = folder
        self._settings = dict(settings or {})
        self._variables = variables

    def using(
        self, folder: Path | None = None, settings: Mapping[str, str] | None = None, **variables: str | Path
    ) -> "Git":
        return Git(
            folder or self.folder, {**self._settings, **(settings or {})}, **self._variables | variables
        )

    def run(self, *args: str | bytes | Path, input: bytes = b"") -> bytes:
        return self.attempt(*args, input=input, ok=(0,)).stdout

    def text(self, *args: str | bytes | Path, input: bytes = b"") -> str:
        return os.fsdecode(self.run(*args, input=input)).removesuffix("\n")

    def paths(self, command: str, *args: str | bytes) -> list[bytes]:
        return split(self.run(command, "-z", *args))

    def attempt(
        self, *args: str | bytes | Path, input: bytes = b"", ok: Iterable[int] = range(256)
    ) -> subprocess.CompletedProcess[bytes]:
        with self.start(*args) as process:
            return self.finish(process, input, ok)

    def start(
        self, *args: str | bytes | Path, stdin: int = subprocess.PIPE, with_locks: bool = True
    ) -> subprocess.Popen[bytes]:
        environment = {"PATH": f"{SYSTEM_PATH}:{os.environ.get('PATH', os.defpath)}", **_VARIABLES}
        environment |= {name: str(value) for name, value in self._variables.items()}
        environment = {name: value for name, value in environment.items() if value}  # empty means unset
        settings = _SETTINGS | self._settings
        environment["GIT_CONFIG_COUNT"] = str(len(settings))
        for number, (key, value) in enumerate(settings.items()):
            environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        if not self.folder.is_dir():
            raise no_folder(self.folder)
        try:
            return subprocess.Popen(
                ["git", *args],
                cwd=self.folder,
                env=environment,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=_held.get() if with_locks else (),
                start_new_session=True,  # so that Ctrl-C leaves no checkout half written
            )
        except OSError as error:
            raise Unavailable(Code.NO_GIT, "git can't start ({}); install git 2.38 or later", error) from None

    def finish(
        self,
        process: subprocess.Popen[bytes],
        input: bytes = b"",
        ok: Iterable[int] = (0,),
        limit: float = _TIME_LIMIT,
    ) -> subprocess.CompletedProcess[bytes]:
        try:
            output, errors = process.communicate(input, limit)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)  # with any filter or signing program
            output, errors = b"", b"it did not end in time"
        if process.wait() not in ok:
            lines = errors.decode(errors="replace").splitlines()
            cause = one_line(" ".join(sorted(lines, key=lambda line: not line.startswith("fatal:"))), 300)
            message = "git failed in {}: {}; fix that and try again"
            raise Unavailable(Code.GIT_FAILED, message, self.folder, cause)
        return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def split(output: bytes) -> list[bytes]:
    return output.split(b"\0")[:-1]


def join(records: Iterable[bytes]) -> bytes:
    return b"".join(record + b"\0" for record in records)


def readable(path: bytes) -> str:
    """A file's name as text that JSON and both databases can carry."""
    return path.decode(errors="backslashreplace")


def listed(paths: Iterable[bytes]) -> str:
    """The first few names, for an error's one line."""
    names = [one_line(readable(path)) for path in sorted(paths)]
    first = ", ".join(names[:10])
    return Phrase("{} and {:,} more", first, len(names) - 10) if len(names) > 10 else first


@contextmanager
def locked(path: Path, *, shared: bool = False) -> Iterator[None]:
    """Exclude other threads and processes, and report a file that can't be used in one line.

    Git inherits the lock, so one that outlives a killed longwatch keeps it. Any lock file of git's own
    that the next holder finds is therefore stale.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
            token = _held.set((*_held.get(), file.fileno()))
            try:
                yield
            finally:
                _held.reset(token)
    except OSError as error:
        message = "a file can't be used ({}); fix that and try again"
        raise Unavailable(Code.FILE_ERROR, message, error) from None


@contextmanager
def try_lock(path: Path) -> Iterator[bool]:
    """Says whether the lock was free. No child inherits it, so it may be held across an `await`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            free = True
        except BlockingIOError:
            free = False
        yield free


def write_whole(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Replace a file in one step. The caller holds the lock that covers it."""
    draft = path.with_name(path.name + ".new")
    with draft.open("wb") as file:
        file.write(data)
        if durable:
            file.flush()
            os.fsync(file.fileno())
    draft.replace(path)
