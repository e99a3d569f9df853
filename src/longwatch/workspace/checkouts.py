"""What worktrees and guest checkouts share: a folder of longwatch's own, and a record of its branch."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from longwatch.errors import Code, Invalid, NotFound
from longwatch.home import Home
from longwatch.workspace.git import locked, write_whole
from longwatch.workspace.repository import Repository


class Brought(Struct, frozen=True):
    """The last change that somebody made to a file by moving the branch."""

    at: int  # when it was noticed, in nanoseconds
    commit: str | None  # None if it was made in the checkout itself, as an outside worker's may be


class Record(Struct, frozen=True):
    """Kept in the state folder, so that no agent can steer a commit to another branch."""

    branch: str | None
    tip: str  # the commit that longwatch last put there, or followed
    pending: str | None = None  # files still to be checked out; whoever comes next after a crash does it
    merging: str | None = None  # the second parent of the next commit
    conflicts: tuple[bytes, ...] = ()
    base: str | None = None  # the owner's commit that the work began from, which no turn wrote
    topic: str | None = None  # that of the commit at `tip`
    replaces: str | None = None  # the commit from which the branch is still to be moved to `tip`
    brought: dict[bytes, Brought] = {}

    def at(self, tip: str, pending: str | None = None, topic: str | None = None) -> "Record":
        """The same branch at another commit, with no merge under way."""
        return Record(self.branch, tip, pending, base=self.base, topic=topic, brought=self.brought)


class Checkout:
    """`name` is unique in the home, such as a goal's id: the same name gives the same checkout."""

    def __init__(self, home: Home, workspace: Path, name: str) -> None:
        if not re.fullmatch(r"\w[\w-]*", name):
            raise Invalid(Code.BAD_NAME, "{!r} can't name a checkout; use letters, digits and -", name)
        self.root = home.worktrees() / name
        self._owner = Repository.require(workspace)
        self._subfolder = workspace.resolve().relative_to(self._owner.root)
        self._file = home.state / "checkouts" / f"{name}.json"

    def exists(self) -> bool:
        return self._file.exists() and self.root.is_dir()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with locked(self._file.with_suffix(".guard")):
            yield

    def _record(self) -> Record:
        try:
            return msgspec.json.decode(self._file.read_bytes(), type=Record)
        except FileNotFoundError:
            message = "the checkout {} is gone; start the work again"
            raise NotFound(Code.NO_CHECKOUT, message, self.root) from None

    def _save(self, record: Record) -> Record:
        write_whole(self._file, msgspec.json.encode(record))
        return record

    def _save_on_new_branch(self, wanted: str, record: Record) -> Record:
        """The record reserves the name until the branch exists."""
        with locked(self._file.parent / "names.lock"):
            reserved = {other.branch for other in self._records() if other.pending}
            branch = self._owner.unused_branch(wanted, reserved)
            return self._save(msgspec.structs.replace(record, branch=branch))

    def _records(self) -> Iterator[Record]:
        for file in self._file.parent.glob("*.json"):
            with suppress(FileNotFoundError):
                yield msgspec.json.decode(file.read_bytes(), type=Record)

    def _forget(self) -> None:
        with locked(self._file.parent / "names.lock"):
            self._file.unlink()


def delete(path: Path) -> None:
    """Remove whatever an agent left at this path, without following links."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:  # some tools, such as Go, make their folders read-only
        path.chmod(0o700)
        for child in path.iterdir():
            delete(child)
        path.rmdir()
