"""Grounds for work that may see only the repository and its tools, because others wrote its text."""

import os
import re
from collections.abc import Container, Sequence
from pathlib import Path

from longwatch.home import Home
from longwatch.sandbox.confinement import Stack
from longwatch.workspace.checkouts import delete
from longwatch.workspace.filters import filters_of
from longwatch.workspace.folders import folders_above
from longwatch.workspace.git import locked, write_whole
from longwatch.workspace.histories import give_history
from longwatch.workspace.ignoring import tracked_files
from longwatch.workspace.layers.grounds import Branch, Ground, OwnersFolder
from longwatch.workspace.layers.screens import Copy, Screens
from longwatch.workspace.layers.sheets import Sheet
from longwatch.workspace.layers.tool_folders import Mirror, tools_among
from longwatch.workspace.layers.watching import Watcher
from longwatch.workspace.repository import Repository
from longwatch.workspace.snapshots import Snapshots
from longwatch.workspace.worktrees import Worktree


def decrypted(owner: Repository, checkout: Repository) -> list[str]:
    """The files, by their paths in the owner's checkout, that a filter of theirs has opened in `checkout`.

    That is how git-crypt and the like keep secrets in a repository. Git LFS's files are no secret.
    """
    if not any(re.fullmatch(r"filter\.(?!lfs\.).*\.(smudge|process)", key) for key in owner.settings):
        return []
    git, head = checkout.reader, checkout.tip()
    entries = (entry.partition(b"\t") for entry in git.paths("ls-tree", "-r", head))
    stored = {path: about.split()[2] for about, _, path in entries}
    opened = []
    for path, name in filters_of(owner, head, stored).items():
        if name != "lfs" and owner.settings.get(f"filter.{name}.smudge") != "cat":
            present = git.attempt("hash-object", "--no-filters", "--", path).stdout.strip()
            opened += [str(owner.root / os.fsdecode(path))] * (present != stored[path])
    return opened


class Bare(Ground):
    """No part of it is the owner's live folder, and its `.git` has only the checkout's recent history."""

    _place: Path
    _repository: Repository  # the owner's
    _whole: Watcher  # of that

    def lent(self) -> list[bytes]:
        return tools_among(self.path, super().lent())

    def held_back(self, place: Path) -> list[Path]:
        mirror = Mirror(place / "held", self.path, whole=True)
        mirror.update(self.hiding.inside)
        return [mirror.path]

    @property
    def _tools(self) -> Mirror:
        """One for all of a goal's layers."""
        return Mirror(self._place.parent / "tools", self._repository.root)

    def _part(self, whole: Path) -> Path:
        """The goal's own folder in a picture of the whole repository."""
        return Sheet(whole / self.path.relative_to(self._repository.root)).path

    def _lend_tools(self, files: Path) -> None:
        """Only those in a folder that `files` has too, and so none of an untracked project."""
        root = self._repository.root
        tools = tools_among(root, Snapshots(self._home, root, self._whole.rules).ignored_roots())
        self._tools.update(path for path in tools if (files / os.fsdecode(path)).parent.is_dir())

    def _around(
        self, place: Path, screens: Screens, files: Path, checkout: Repository, head: str | None = None
    ) -> list[Stack]:
        history, root = self._place / "history", self._repository.root
        git, pointer, mark = history / ".git", history / "pointer", history / "head"
        with locked(history.with_suffix(".guard")):
            head = head or checkout.tip()
            if not mark.exists():  # or the last update was cut short
                delete(history)
                history.mkdir()
                write_whole(pointer, b"gitdir: %s\n" % bytes(git), durable=False)
            if not mark.exists() or mark.read_text() != head:
                mark.unlink(missing_ok=True)
                give_history(self._repository, history, head, checkout.branch())
                mark.write_text(head)
        stacks = [Stack(git, (git,)), Stack(root / ".git", (pointer,))]
        if root != self.path:
            screen = screens(place / "around", root, self.path)
            stacks.append(screen.show(root, [files, self._tools.path], None))
        return stacks


class BareBranch(Bare, Branch):
    """The worktree, over the owner's tools."""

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
        self._checkout = Repository(worktree.root, worktree.admin)
        secrets = decrypted(Repository.require(path), self._checkout) if worktree.exists() else []
        super().__init__(home, path, worktree, place, setup, outputs, [*hide, *secrets])

    def around(self, place: Path, screens: Screens, laid: Path) -> list[Stack]:
        return self._around(place, screens, self._worktree.root, self._checkout)

    def _lend(self, place: Path, absent: set[bytes]) -> None:
        self._lend_tools(self._worktree.root)

    def _lent_folders(self, place: Path) -> list[Path]:
        return [self._part(self._tools.path)]


class BareFolder(Bare, OwnersFolder):
    """A copy of the files that the owner's checkout tracks, over their tools. Nothing lands in it.

    `head` is a commit for its `.git` to have in place of the checkout's.
    """

    def __init__(
        self,
        home: Home,
        path: Path,
        place: Path,
        hide: Sequence[str],
        setup: Path | None,
        head: str | None = None,
    ) -> None:
        self._place, self._repository, self._head = place, Repository.require(path), head
        secrets = decrypted(self._repository, self._repository)
        super().__init__(home, path, place, list, [*hide, *secrets], setup)
        self._whole = Watcher(home, self._repository.root, place / "repository-rules")
        self._files = Sheet(place / "tracked").path

    def lay(self, place: Path, newest: int | None = None) -> None:
        root = self._repository.root
        seen = Snapshots(self._home, root).trees.files(self._whole.take())
        tracked = tracked_files(root, folders_above(seen))
        copy = Copy(self._place / "tracked", _AllBut(tracked | folders_above(tracked)))
        (self._files,) = copy.show(root, [root], None).lower
        self._lend_tools(self._files)

    def lower(self, place: Path, *, clean: bool = False) -> list[Path]:
        made = [Sheet(self._setup).path] if self._setup else []
        return [*made, self._part(self._files), self._part(self._tools.path)]

    def around(self, place: Path, screens: Screens, laid: Path) -> list[Stack]:
        return self._around(place, screens, self._files, self._repository, self._head)


class _AllBut(Container[bytes]):
    def __init__(self, paths: Container[bytes]) -> None:
        self._paths = paths

    def __contains__(self, path: object) -> bool:
        return path not in self._paths
