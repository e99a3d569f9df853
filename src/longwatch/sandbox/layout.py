"""A sandbox as plain data. `plan` draws it up, and `linux` or `macos` builds it."""

from pathlib import Path

from msgspec import Struct

from longwatch.sandbox.confinement import Stack


class Bind(Struct, frozen=True):
    """This machine's own file or folder."""

    path: Path
    write: bool = False


class Hidden(Struct, frozen=True):
    """A path that can't be opened. Mounts below it can still be reached by name."""

    path: Path


class Empty(Struct, frozen=True):
    """A new folder that ends with the sandbox."""

    path: Path
    write: bool = True


class Link(Struct, frozen=True):
    """One of this machine's symbolic links, in a folder that is not shown."""

    path: Path
    target: str


class Guard(Struct, frozen=True):
    """A name that must not be created. Only a mount can forbid that, so an empty folder holds its place."""

    path: Path


class Overlay(Struct, frozen=True):
    """A folder that seems writable and never changes."""

    path: Path
    layer: Path | None = None  # where earlier sandboxes' writes are kept, out of any sandbox's reach
    keep: bool = False  # add this sandbox's writes to `layer`, unless another sandbox is doing so
    without: tuple[Path, ...] = ()  # paths below `path` that seem not to exist; needs `layer`


Mount = Bind | Hidden | Empty | Link | Guard | Overlay | Stack


class Layout(Struct, frozen=True, kw_only=True):
    mounts: tuple[Mount, ...]  # outermost first; a path that none covers does not exist
    folder: Path  # where the command starts
    env: dict[str, str]  # all of its variables
    network: bool  # this machine's; otherwise a loopback of its own
    sockets: tuple[Path, ...] | None  # this machine's Unix sockets that it may use; None for all that it sees
    fixed: tuple[Path, ...] = ()  # credentials and the folders above them, where it reads nothing new
    users: tuple[int, ...] = ()  # root may treat the files of these user ids as its own


class Invocation(Struct, frozen=True):
    """How to start a layout's sandbox."""

    command: list[str]
    env: dict[str, str]
    files: tuple[int, ...] = ()  # open files that the command reads
    locks: tuple[int, ...] = ()  # open files that must stay open until the sandbox is gone
