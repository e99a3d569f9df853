"""Bringing a branch into the owner's checkout, and showing what that would bring."""

import os
import stat
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from msgspec import Struct

from longwatch.errors import Code, Conflict
from longwatch.home import Home
from longwatch.texts import Action, Phrase
from longwatch.workspace.commits import OUR_MARKS, Message
from longwatch.workspace.comparisons import Comparison
from longwatch.workspace.filters import filters_of, refuse_filters
from longwatch.workspace.folders import Entry, Folder, ancestors, folders_above
from longwatch.workspace.git import join, listed, locked, readable
from longwatch.workspace.heads import Advance
from longwatch.workspace.landing import Landings
from longwatch.workspace.objects import Store
from longwatch.workspace.repository import Repository
from longwatch.workspace.snapshots import FileChange, file_changes
from longwatch.workspace.staging import RAW_CHANGE, SUBMODULE
from longwatch.workspace.trees import NONE, Change, Edit, File


class Merged(Struct, frozen=True):
    paths: list[str]
    warning: str | None = None  # if the owner signs their commits, and some of these are not


class Unmerged(Conflict):
    """A branch conflicts with the owner's commits."""

    def __init__(self, branch: str, paths: Iterable[bytes]) -> None:
        self.cause = Phrase("{} conflicts with your commits in {}", branch, listed(paths))
        super().__init__(Code.MERGE_CONFLICT, "{}; {}", self.cause, _by_hand(branch))


def _by_hand(branch: str) -> Action:
    return Action(Phrase("merge it in your own checkout"), "run `git merge {}` yourself", branch)


def branch_changes(folder: Path, branch: str) -> list[FileChange]:
    """What the branch has that the owner's HEAD lacks."""
    owner = Repository.require(folder)
    return file_changes(_edits(owner, *_forked(owner, branch)))


def branch_comparison(folder: Path, branch: str) -> Comparison:
    owner = Repository.require(folder)
    return Comparison(owner.git, *_forked(owner, branch))


def branch_subjects(folder: Path, branch: str, *, of_others: bool = False) -> list[str]:
    """Of the branch's commits that HEAD lacks, oldest first and without merges.

    With `of_others`, only of those that longwatch did not make.
    """
    flags = ["--reverse", "--no-merges", "--no-commit-header", "--format=%s"]
    if of_others:
        flags += ["--invert-grep", "--fixed-strings", *(f"--grep={mark}" for mark in OUR_MARKS)]
    reader = Repository.require(folder).reader
    found = reader.attempt("rev-list", *flags, f"refs/heads/{branch}", "^HEAD", "--").stdout
    return found.decode(errors="replace").splitlines()


def _forked(owner: Repository, branch: str) -> tuple[str, str]:
    tip = owner.tip(branch)
    return owner.fork_point(tip), tip


class Merge:
    """Of a branch into the owner's checkout and their uncommitted edits. Only `land` changes anything.

    With `squash`, its changes become one commit with that message.
    """

    def __init__(self, home: Home, folder: Path, branch: str, squash: Message | None = None) -> None:
        self._owner = owner = Repository.require(folder)
        self._folder, self._branch, self._store = folder.resolve(), branch, Store(home.snapshots)
        self._landings = Landings(self._store, owner.root)
        self._landings.settle()
        owner.require_at_rest()
        self.head, self.into = owner.tip(), owner.branch()
        message = Message(f"Merge {branch}")
        self._result, conflicts = owner.merge(self.head, owner.tip(branch), message, squash=squash)
        if conflicts:
            raise Unmerged(branch, conflicts)
        self._edits = _edits(owner, self.head, self._result)
        if self._edits:
            _require_plain(owner, branch, self._result, self._edits)

    @property
    def advance(self) -> Advance:
        ref, reason = f"refs/heads/{self.into}" if self.into else "HEAD", f"longwatch: apply {self._branch}"
        return Advance(
            bytes(self._owner.root), os.fsencode(ref), self.head, self._result, os.fsencode(reason)
        )

    def foresee(self) -> dict[bytes, Edit]:
        """What it would do to the files in `folder`. It is refused as `land` would be."""
        if not self._edits:
            return {}
        with locked(self._store.lock, shared=True):
            change = self._change()
            self._refuse(self._landings.foresee(change).conflicts)
        paths = ((self._owner.root / os.fsdecode(path), edit) for path, (edit,) in change.edits.items())
        return {
            bytes(path.relative_to(self._folder)): edit
            for path, edit in paths
            if self._folder in path.parents
        }

    def land(self) -> Merged:
        """Whole or not at all."""
        owner, head, result = self._owner, self.head, self._result
        owner.require_at_rest()
        if (owner.tip(), owner.branch()) != (head, self.into):
            message = (
                "your checkout moved to another commit or branch meanwhile, so nothing was applied; try again"
            )
            raise Conflict(Code.BUSY, message)
        if result == head:
            return Merged([])
        with locked(self._store.lock, shared=True):
            self._refuse(self._landings.land(self._change(), whole=True, advance=self.advance).conflicts)
        owner.filtering.attempt("update-index", "-q", "--ignore-submodules", "--refresh")
        return Merged([readable(path) for path in self._edits], _unsigned(owner, head, result))

    def _change(self) -> Change:
        self._refuse(_in_the_way(_staged(self._owner, self.head, self._result), self._edits))
        return _as_checked_out(self._owner, self._store, self.head, self._result, self._edits)

    def _refuse(self, paths: Iterable[bytes]) -> None:
        if blocked := {_obstacle(self._owner.root, path) for path in paths}:
            message = "{} would overwrite uncommitted work in {}; commit or move it first"
            raise Conflict(Code.UNCOMMITTED_WORK, message, self._branch, listed(blocked))


def _edits(owner: Repository, before: str, after: str) -> dict[bytes, Edit]:
    records = RAW_CHANGE.findall(owner.reader.run("diff-tree", "-r", "-z", before, after))
    return {
        path: (
            NONE if not int(old_mode) else File(old_mode, old),
            NONE if not int(new_mode) else File(new_mode, new),
        )
        for old_mode, new_mode, old, new, path in records
    }


def _require_plain(owner: Repository, branch: str, result: str, edits: Mapping[bytes, Edit]) -> None:
    removed = (path for path, (old, new) in edits.items() if old.mode == SUBMODULE != new.mode)
    if filled := [path for path in removed if any((owner.root / os.fsdecode(path)).glob("*"))]:
        empty = Action(Phrase("empty it"), "empty it with `git submodule deinit`")
        message = "{} removes the submodule {}; save your work in it, {} and try again"
        raise Conflict(Code.SUBMODULE_REMOVED, message, branch, listed(filled), empty)
    written = [path for path, (_, new) in edits.items() if new != NONE]
    refuse_filters(filters_of(owner, result, written), owner.programs.unusable_filters, _by_hand(branch))


def _staged(owner: Repository, head: str, result: str) -> set[bytes]:
    one, two = (
        set(owner.reader.paths("diff-index", "--cached", "--name-only", each)) for each in (head, result)
    )
    return one & two


def _in_the_way(paths: set[bytes], edits: Mapping[bytes, Edit]) -> set[bytes]:
    """Those that are edited, or that could not be in one tree with a file that is written."""
    written = {path for path, (_, new) in edits.items() if new != NONE}
    taken = edits.keys() | folders_above(written)
    return {path for path in paths if path in taken or not written.isdisjoint(ancestors(path))}


def _obstacle(root: Path, path: bytes) -> bytes:
    """The file that stands where this path needs a folder, or else the path itself."""
    places = ((parent, root / os.fsdecode(parent)) for parent in ancestors(path))
    return next((parent for parent, place in places if place.is_symlink() or place.is_file()), path)


def _as_checked_out(
    owner: Repository, store: Store, head: str, result: str, edits: Mapping[bytes, Edit]
) -> Change:
    """The change in the form that files have in the folder: after filters and line endings."""
    sparse = {entry[2:] for entry in owner.reader.paths("ls-files", "-t") if entry.startswith(b"S")}
    with Folder(owner.root) as folder:
        edits = {path: edit for path, edit in edits.items() if path not in sparse or folder.status(path)}
        old, new = (
            {
                path: edit[side]
                for path, edit in edits.items()
                if edit[side].mode not in (NONE.mode, SUBMODULE)
            }
            for side in (0, 1)
        )
        # A file that git finds unchanged is its own base, whichever line endings it has. It is read first.
        present = {path: File.of(folder.read(path)).blob for path in old}
    # Not so under a filter, which may keep a part of the file from git, such as a notebook's outputs.
    filtered = filters_of(owner, head, [path for path, file in old.items() if present[path] != file.blob])
    edited = _edited(owner, store, old) | filtered.keys()
    bases = {path: File(file.mode, present[path]) for path, file in old.items() if path not in edited}
    bases |= check_out(owner, store, head, edited)
    wanted = check_out(owner, store, result, new)
    empty = Entry(stat.S_IFDIR | 0o755)
    return Change(
        {path: [(bases.get(path, NONE), wanted.get(path, NONE))] for path in old.keys() | new.keys()},
        {
            path: (empty if before.mode == SUBMODULE else None, empty if after.mode == SUBMODULE else None)
            for path, (before, after) in edits.items()
            if SUBMODULE in (before.mode, after.mode)
        },
    )


def _edited(owner: Repository, store: Store, files: Mapping[bytes, File]) -> set[bytes]:
    """By their content: the owner's own index may have been told to assume that a file is unchanged."""
    with store.scratch() as scratch:
        git = owner.filtering.using(GIT_INDEX_FILE=scratch / "index")
        entries = join(b"%s %s\t%s" % (*file, path) for path, file in files.items())
        git.run("update-index", "-z", "--index-info", input=entries)
        git.attempt("update-index", "-q", "--refresh")
        return set(git.paths("diff-files", "--name-only"))


def check_out(owner: Repository, store: Store, commit: str, paths: Collection[bytes]) -> dict[bytes, File]:
    """Into the store, by way of an empty folder, in which git takes the commit's own attributes."""
    if not paths:
        return {}
    with store.scratch() as scratch:
        (files := scratch.resolve() / "files").mkdir()
        settings = {"core.sparseCheckout": "false"}
        git = owner.filtering.using(files, settings, GIT_WORK_TREE=files, GIT_INDEX_FILE=scratch / "index")
        git.run("read-tree", commit)
        git.run("checkout-index", "-z", "--stdin", input=join(paths))
        with Folder(files) as folder:
            return {path: File.of(folder.read(path, store.add)) for path in paths}


def _unsigned(owner: Repository, head: str, result: str) -> str | None:
    if not owner.programs.signs:
        return None
    commits = owner.reader.run("rev-list", "--header", result, f"^{head}").split(b"\0")[:-1]
    if count := sum(b"\ngpgsig" not in commit.partition(b"\n\n")[0] for commit in commits):
        command = f"git rebase --rebase-merges --force-rebase --gpg-sign {head[:12]}"
        sign = Action(Phrase("sign them in your own checkout"), "sign them with `{}`", command)
        return Phrase("{} of the new commits could not be signed; {}", count, sign)
    return None
