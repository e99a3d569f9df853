"""What one turn, and every command run on its behalf, may touch."""

from pathlib import Path

from msgspec import Struct


class Confinement(Struct, frozen=True, kw_only=True):
    folder: Path  # where the process starts
    scratch: Path  # its own temp and cache folder, always writable
    state: Path  # longwatch's database, settings and secrets, never reachable
    work: Path  # holds other turns' scratch folders, worktrees and attachments
    store: tuple[Path, ...] = ()  # the database's files, never reachable, even if kept outside `state`
    path: str  # the value of PATH
    write: bool = False  # whether `folder` is writable
    network: bool = False
    guest: bool = False  # reads only `folder`, `scratch`, `allow_read` and system folders
    allow_read: tuple[Path, ...] = ()  # the conversation's own attachments
    allow_write: tuple[Path, ...] = ()
    env: tuple[str, ...] = ()  # names of variables handed on, beyond the standard few
