"""Where longwatch keeps things on this machine."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

_RESERVE = 8 * 10**6  # bytes


class Home:
    """longwatch's own folders: `state` is hidden from agents, and `work` holds what they must reach."""

    def __init__(self, state: Path) -> None:
        self.state = state
        self.work = state.with_name(state.name + "-work")
        self.database = state / "longwatch.db"
        self.config = state / "config.toml"
        self.secrets = state / "secrets.json"
        self.snapshots = state / "snapshots"
        self.tabs = state / "tabs"
        self.logs = state / "logs"

    @classmethod
    def open(cls) -> "Home":
        """The home that the environment names, created if it is new."""
        state = Path(os.environ.get("LONGWATCH_HOME") or "~/.longwatch").expanduser().resolve()
        _make_private(state)
        return cls(state)

    @property
    def web_url(self) -> str:
        """Where `serve` last listened on this machine."""
        path = self.state / "web-url"
        return path.read_text(encoding="utf-8") if path.exists() else "http://127.0.0.1:7766"

    def remember_web_url(self, url: str) -> None:
        (self.state / "web-url").write_text(url, encoding="utf-8")

    def scratch(self, owner: str) -> Path:
        """The temp and cache folder of one goal or conversation."""
        return self._work_folder("scratch", owner)

    def attachments(self, conversation: str) -> Path:
        """A conversation's attachments. They lie in its scratch folder, which no other can see."""
        return self._work_folder("scratch", conversation, "attachments")

    def layers(self, owner: str) -> Path:
        """Holds what the agents of one goal or conversation have written."""
        return self._work_folder("layers", owner)

    def worktrees(self) -> Path:
        return self._work_folder("worktrees")

    def keep_reserve(self) -> None:
        """Hold a little of the disk. SQLite needs room even to read, so a full one would lock us out."""
        with suppress(OSError), (self.state / "reserve").open("ab") as file:
            if file.tell() >= _RESERVE:
                return
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, _RESERVE)
            else:
                file.write(bytes(_RESERVE))

    def spend_reserve(self) -> None:
        """Give the reserve up, if the disk is full."""
        with suppress(OSError):
            disk = os.statvfs(self.state)
            if disk.f_bavail * disk.f_frsize < 10**6 or (disk.f_files and not disk.f_favail):
                (self.state / "reserve").unlink()

    def _work_folder(self, *parts: str) -> Path:
        _make_private(self.work)
        folder = self.work.joinpath(*parts)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @cached_property
    def machine(self) -> str:
        """This home's name among those that share a store. It outlives a change of host name."""
        # A symbolic link is created whole or not at all, so racing first starts agree on one name.
        link = self.state / "machine"
        if not link.is_symlink():
            try:
                link.symlink_to(f"{os.uname().nodename.partition('.')[0]}-{os.urandom(3).hex()}")
            except FileExistsError:
                return os.readlink(link)
        return os.readlink(link)


def _make_private(folder: Path) -> None:
    """Make a folder that other users can't enter, and that no commit or snapshot of a project takes in."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.stat().st_mode & 0o077:
        folder.chmod(0o700)
    ignore = folder / ".gitignore"
    if not (ignore.exists() and ignore.stat().st_size):
        ignore.write_text("*\n")
