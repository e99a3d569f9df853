"""What lies under a layer: the owner's folder, or a branch that is lent the owner's ignored files."""

import os
import stat
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import ClassVar

from longwatch.home import Home
from longwatch.sandbox.confinement import Stack
from longwatch.workspace.folders import Folder, folders_above
from longwatch.workspace.git import write_whole
from longwatch.workspace.ignoring import Ignoring, tracked_files
from longwatch.workspace.journal import Landed
from longwatch.workspace.layers.hiding import Hiding
from longwatch.workspace.layers.leftovers import is_log, is_tools
from longwatch.workspace.layers.screens import Screens
from longwatch.workspace.layers.sheets import Sheet, names, walk
from longwatch.workspace.layers.watching import Watcher
from longwatch.workspace.objects import EMPTY_TREE
from longwatch.workspace.repository import Repository
from longwatch.workspace.snapshots import Snapshots
from longwatch.workspace.trees import NONE, Edit, Span
from longwatch.workspace.worktrees import Worktree

_MOST_DATED = 20_000  # lent files whose times are read


class Ground(ABC):
    """Commands see it at `path`, the owner's folder. The layer lands in `folder`."""

    keeps_details: ClassVar[bool]  # empty folders, and the modes that git doesn't know
    may_hold_ignored: ClassVar[bool]  # a copy of an ignored file of the owner's does no harm in `folder`
    _setup: Path | None

    def __init__(
        self, home: Home, path: Path, folder: Path, root: Path, watcher: Watcher, hiding: Hiding
    ) -> None:
        self.path, self.folder, self.root, self.hiding = path, folder, root, hiding
        self._home, self._watcher = home, watcher

    def ignoring(self) -> Ignoring:
        return Snapshots(self._home, self.path, self._watcher.rules).ignoring()

    def lent(self) -> list[bytes]:
        """The owner's outermost ignored files and folders, as of the last `take`."""
        return Snapshots(self._home, self.path, self._watcher.rules).ignored_roots()

    def lent_since(self, moment: float) -> Iterator[bytes]:
        """The lent files that have changed since then, logs aside, by the time that no writer can set."""
        for root in self.lent():
            with suppress(OSError):
                own = (place := self.path / os.fsdecode(root)).lstat()
                inside = walk([place]) if stat.S_ISDIR(own.st_mode) else ()
                for path, each in ((root, own), *((root + b"/" + p, each) for p, _, each in inside)):
                    if each.st_ctime >= moment and not (stat.S_ISDIR(each.st_mode) or is_log(path)):
                        yield path

    def built(self) -> dict[bytes, int]:
        """The owner's ignored files and folders, and what `setup` made, tools' folders and logs aside.

        Each has its time, in nanoseconds.
        """
        roots, found = [(self.path, root) for root in self.lent()], dict[bytes, int]()
        if self._setup:
            roots += ((self._setup, root) for root in names([self._setup], b""))
        for folder, root in (each for each in roots if not is_tools(each[1] + b"/")):
            with suppress(OSError):
                place = folder / os.fsdecode(root)
                inside = () if place.is_symlink() else islice(walk([place]), max(0, _MOST_DATED - len(found)))
                for path, each in (
                    (root, place.lstat()),
                    *((root + b"/" + p, each) for p, _, each in inside),
                ):
                    found[path] = max(each.st_mtime_ns, found.get(path, 0))
        return {path: moment for path, moment in found.items() if not is_log(path)}

    def unlike_owners(self) -> dict[bytes, Edit]:
        """How it differed at the last `take` from the files that the owner builds, relative to `path`."""
        return {}

    def uncommitted(self) -> list[bytes]:
        """The paths in the owner's folder that differ from it and from the owner's last commit."""
        return []

    def held_back(self, place: Path) -> list[Path]:
        """What to put under `lower` for a hidden check, if that lacks the hidden files."""
        return []

    def keep(self, landed: Landed) -> None:  # noqa: B027 (the owner's folder needs nothing more)
        """Hear what has landed in `folder`."""

    def touched(self, paths: Iterable[bytes], since: int) -> list[bytes]:
        """Those of these files that the owner has written since then, even to put them back as they were."""
        return []

    def irreplaceable(self, blobs: Set[bytes]) -> Set[bytes]:
        """Those of these contents of its files that are the owner's, and that their git has no copy of."""
        return set()

    @abstractmethod
    def take(self) -> str:
        """A snapshot of `folder`."""

    @abstractmethod
    def lay(self, place: Path, newest: int | None = None) -> None:
        """Get ready to be shown as of the last `take`. A check gives a time after all that is `built`."""

    @abstractmethod
    def lower(self, place: Path, *, clean: bool = False) -> list[Path]:
        """The folders that make it up, topmost first. `place` is the one that `lay` was given.

        If `clean`, without the ignored files that other agents wrote.
        """

    @abstractmethod
    def around(self, place: Path, screens: Screens, laid: Path) -> list[Stack]:
        """What else a sandbox must show, read-only."""


class OwnersFolder(Ground):
    """`setup` is a sheet of ignored files to show over it, and `git` what to show in place of its `.git`."""

    keeps_details = may_hold_ignored = True

    def __init__(
        self,
        home: Home,
        path: Path,
        place: Path,
        spans: Callable[[], Sequence[Span]],
        hide: Sequence[str] = (),
        setup: Path | None = None,
        git: Sequence[Stack] = (),
    ) -> None:
        hiding, self._setup = Hiding(path, hide), setup
        watcher = Watcher(home, path, place / "rules", spans, hiding.rules(path))
        super().__init__(home, path, path, path, watcher, hiding)
        self._spans, self._git = spans, git

    def take(self) -> str:
        return self._watcher.take()

    def touched(self, paths: Iterable[bytes], since: int) -> list[bytes]:
        def is_touched(path: bytes) -> bool:
            try:  # a time still to come is from a clock that was wrong
                return since < os.lstat(path, dir_fd=folder).st_ctime_ns <= time.time_ns()
            except OSError:
                return True

        with Folder(self.path) as files, files.opened(b"") as folder:
            return sorted(filter(is_touched, paths))

    def irreplaceable(self, blobs: Set[bytes]) -> Set[bytes]:
        edits = Snapshots(self._home, self.path).trees.edits(self._spans()).values()
        agents = {own[-1][1].blob for own in edits if own[0][0] == NONE} - {own[0][0].blob for own in edits}
        removed = {own[0][0].blob for own in edits} - {own[-1][1].blob for own in edits} - {NONE.blob}
        removed &= {own[0][0].blob for own in edits if own[-1][1] == NONE}
        lacking = blobs | removed
        if repository := Repository.find(self.path):
            answer = repository.reader.attempt("cat-file", "--batch-check", input=b"\n".join(lacking)).stdout
            lacking -= {line.split()[0] for line in answer.splitlines() if b" blob " in line}
        # Once such a file has gone, what seems an agent's own may be that one, renamed and edited.
        return blobs & lacking if removed & lacking else (blobs & lacking) - agents

    def lay(self, place: Path, newest: int | None = None) -> None:
        """It is shown live."""

    def lower(self, place: Path, *, clean: bool = False) -> list[Path]:
        return [Sheet(self._setup).path, self.path] if self._setup else [self.path]

    def around(self, place: Path, screens: Screens, laid: Path) -> list[Stack]:
        return [*(Stack(git, (git,)) for git in [self.path / ".git"] if git.exists()), *self._git]


class Branch(Ground):
    """The worktree lies over the owner's checkout, and a mask between them hides all but the ignored files.

    Two sheets of ignored files go over the owner's: what `setup` made, and other workers' `outputs`.
    """

    keeps_details = may_hold_ignored = False
    _setup: Path

    def __init__(
        self,
        home: Home,
        path: Path,
        worktree: Worktree,
        place: Path,
        setup: Path,
        outputs: Path | None,
        hide: Sequence[str],
    ) -> None:
        self._repository = Repository.require(path)
        root, hiding = self._repository.root, Hiding(path, hide)
        watcher = Watcher(home, path, place / "rules", extra=hiding.rules(path))
        super().__init__(home, path, worktree.folder, root, watcher, hiding)
        self._worktree, self._place, self._setup, self._outputs = worktree, place, setup, outputs
        self._whole = (
            watcher
            if root == path
            else Watcher(home, root, place / "repository-rules", extra=hiding.rules(root))
        )
        self._trees = Snapshots(home, root).trees
        self._owners = self._ours = EMPTY_TREE  # snapshots of both checkouts, whole

    def keep(self, landed: Landed) -> None:
        """A new file goes on the branch, whatever the agent has done to the branch's ignore files."""
        edits = self._trees.compare(landed.before, landed.after)
        self._worktree.track({path: new.mode for path, old, new in edits if new.mode != old.mode})

    def touched(self, paths: Iterable[bytes], since: int) -> list[bytes]:
        """By moving the branch. Any file counts, since it may be a new test."""
        return self._worktree.moved_since(since)

    def take(self) -> str:
        rules = self._whole.rules
        with ThreadPoolExecutor(1) as beside:
            owners = beside.submit(self._whole.take)
            self._ours = Snapshots(self._home, self._worktree.root, rules).take()
            self._owners = owners.result()
        if rules != self._whole.rules:
            self._ours = Snapshots(self._home, self._worktree.root, self._whole.rules).take()
        if self.root == self.path:
            return self._ours
        self._watcher.take()
        return Snapshots(self._home, self.folder, self._watcher.rules).take()

    def lay(self, place: Path, newest: int | None = None) -> None:
        differences = list(self._trees.compare(self._owners, self._ours))
        root = self._worktree.root
        self._lend(place, {path for path, _, ours in differences if ours == NONE})
        differing = {path for path, _, ours in differences if ours != NONE}
        if newest or not (self._place / "dated").exists():
            self._date_as_owners(self._trees.files(self._ours).keys() - differing)
        moment = newest or time.time_ns()
        for path in differing:  # or a build tool would take the owner's build for theirs
            with suppress(FileNotFoundError):
                os.utime(root / os.fsdecode(path), ns=(moment, moment), follow_symlinks=False)

    def lower(self, place: Path, *, clean: bool = False) -> list[Path]:
        shared = [self._outputs, self._setup] if self._outputs and not clean else [self._setup]
        return [self.folder, *(Sheet(each).path for each in shared), *self._lent_folders(place)]

    def around(self, place: Path, screens: Screens, laid: Path) -> list[Stack]:
        """The worktree's `.git` points into the checkout that it covers, so that is shown at another path."""
        git, pointer = self._place / "git", self._place / "git-pointer"
        line = b"gitdir: %s\n" % bytes(git / self._worktree.admin.relative_to(self._repository.common))
        if not pointer.exists() or pointer.read_bytes() != line:
            write_whole(pointer, line)
        stacks = [Stack(git, (self._repository.common,)), Stack(self.root / ".git", (pointer,))]
        if self.root != self.path:
            lower = [self._worktree.root, Sheet(laid / "mask").path, self.root]
            stacks.append(screens(place / "around", self.root, self.path).show(self.root, lower, None))
        return stacks

    def unlike_owners(self) -> dict[bytes, Edit]:
        inside = bytes(self.path.relative_to(self.root))
        differences = self._trees.compare(self._owners, self._ours)
        if self.path != self.root:
            differences = [(os.path.relpath(path, inside), old, new) for path, old, new in differences]
        return {path: (old, new) for path, old, new in differences}

    def uncommitted(self) -> list[bytes]:
        differences = list(self._trees.compare(self._owners, self._ours))
        tracked = tracked_files(self.root, folders_above(path for path, *_ in differences))
        edited = set(self._repository.git.paths("diff-index", "--name-only", "--ignore-submodules", "HEAD"))
        paths = (
            self.root / os.fsdecode(path)
            for path, *_ in differences
            if path in edited or (path not in tracked and os.path.lexists(self.root / os.fsdecode(path)))
        )
        return [bytes(path.relative_to(self.path)) for path in paths if path.is_relative_to(self.path)]

    def _lend(self, place: Path, absent: set[bytes]) -> None:
        """`absent` are the owner's files that git would see, and that the branch lacks."""
        mask, root, above = Sheet(place / "mask"), self._worktree.root, folders_above(absent)
        mask.clear()
        mask.hide(absent, [self.root], {each for each in above if (root / os.fsdecode(each)).is_dir()})

    def _lent_folders(self, place: Path) -> list[Path]:
        return [Sheet(place / "mask" / self.path.relative_to(self.root)).path, self.path]

    def _date_as_owners(self, paths: Iterable[bytes]) -> None:
        """So that a lent build is as fresh, or as stale, as it is for the owner. Only the first goes back."""
        ours, owners, marker = bytes(self._worktree.root), bytes(self.root), self._place / "dated"
        first = not marker.exists()
        for path in paths:
            with suppress(OSError):
                moment = os.lstat(owners + b"/" + path).st_mtime_ns
                if first or moment > os.lstat(ours + b"/" + path).st_mtime_ns:
                    os.utime(ours + b"/" + path, ns=(moment, moment), follow_symlinks=False)
        marker.touch()
