"""Worktrees on branches of their own, and bringing a branch into the owner's checkout. Nothing is pushed."""

import os
import re
from pathlib import Path

from msgspec.structs import replace

from longwatch.errors import Code, Conflict
from longwatch.home import Home
from longwatch.texts import Phrase
from longwatch.workspace.checkouts import Checkout, Record, delete
from longwatch.workspace.git import Git, join, listed, readable, split
from longwatch.workspace.repository import Repository
from longwatch.workspace.staging import RAW_CHANGE, SUBMODULE, stage_all

_MARKER = re.compile(rb"^(?:<{7}|>{7}) ", re.MULTILINE)


def current_branch(folder: Path) -> str | None:
    """None outside a repository, and on a detached HEAD."""
    repository = Repository.find(folder)
    return repository.branch() if repository else None


class Worktree(Checkout):
    """A linked worktree of the workspace's repository. Agents work in `folder`."""

    def __init__(self, home: Home, workspace: Path, name: str) -> None:
        super().__init__(home, workspace, name)
        self.folder = self.root / self._subfolder
        # Never taken from the worktree's .git file, which an agent could point elsewhere.
        self.admin = self._owner.common / "worktrees" / f"longwatch-{name}"

    @property
    def branch(self) -> str:
        return str(self._record().branch)

    def create(self, branch: str, start: str | None = None) -> str:
        """Check out HEAD, or the branch `start`, on a new branch named like `branch`; return its name.

        Calling it again changes nothing, except that a folder which was deleted is put back.
        """
        with self._locked():
            if not self._file.exists():
                tip = self._owner.tip(start)
                self._save_on_new_branch(branch, Record(None, tip, pending=tip))
            elif not (self._record().pending or (self.root.is_dir() and self.admin.is_dir())):
                if self.root.is_dir():
                    message = "git no longer knows {}; move that folder away"
                    raise Conflict(Code.WORKTREE_LOST, message, self.root)
                tip = self._owner.resolve(f"refs/heads/{self.branch}") or self._owner.tip(start)
                self._save(Record(self.branch, tip, pending=tip))
            self._settle()
            return self.branch

    def track(self, paths: list[bytes]) -> None:
        """Have the next commit take these new files of `folder`, even if an ignore file names them."""
        if paths:
            with self._locked():
                git, prefix = self._git(), b"".join(os.fsencode(f"{part}/") for part in self._subfolder.parts)
                empty = git.run("hash-object", "-w", "--stdin").strip()
                entries = (b"100644 %s\t%s%s" % (empty, prefix, path) for path in paths)
                git.run("update-index", "-z", "--index-info", input=join(entries))

    def commit(self, message: str) -> str | None:
        """Commit everything, and so finish a merge. Returns the commit, or None if nothing had changed."""
        with self._locked():
            return self._commit(message)

    def merge(self, branch: str) -> list[str]:
        """Commit what is here and merge a branch in, by fast-forward where possible.

        Returns the paths in conflict, relative to `folder`. Their markers stay for a worker to resolve,
        and `commit` then finishes the merge.
        """
        with self._locked():
            record, theirs = self._settle(), self._owner.tip(branch)
            if record.merging != theirs:
                self._commit("Save work before a merge")
                ours = self._owner.tip(record.branch)
                result, conflicts = self._owner.merge(ours, theirs, f"Merge {branch}")
                if conflicts:
                    self._save(Record(record.branch, ours, result, theirs, tuple(conflicts)))
                elif result != ours:
                    self._save(Record(record.branch, result, result))
                record = self._settle()
            return [os.path.relpath(readable(path), self._subfolder) for path in record.conflicts]

    def holds(self, branch: str) -> bool:
        """Whether every commit of that branch is on this worktree's."""
        return self._owner.contains(f"refs/heads/{self.branch}", f"refs/heads/{branch}")

    def fast_forward(self, branch: str) -> bool:
        """Move up to a branch. False, with nothing changed, if there is work here that it lacks."""
        with self._locked():
            record, theirs = self._settle(), self._owner.tip(branch)
            if not self._owner.contains(theirs, self._owner.tip(record.branch)) or self._dirty(record):
                return False
            self._save(Record(record.branch, theirs, theirs))
            self._settle()
            return True

    def remove(self, merged_into: str | None = None) -> bool:
        """Delete the folder; the branch stays. With `merged_into`, the branch goes too.

        False, with nothing changed, if work is uncommitted or is missing from `merged_into`.
        """
        with self._locked():
            if not self._file.exists():
                return True
            # Moved aside first: a half-deleted folder would look like uncommitted work.
            record, trash = self._settle(), self.root.with_name(self.root.name + ".removed")
            tip = self._owner.resolve(f"refs/heads/{record.branch}")
            if merged_into and tip and not self._owner.contains(self._owner.tip(merged_into), tip):
                return False
            if self.root.is_dir():
                if not tip or self._dirty(record) or self._has_submodule_files():
                    return False
                delete(trash)  # of a removal that was cut short
                self.root.rename(trash)
            delete(trash)
            delete(self.admin)
            if tip and merged_into not in (None, record.branch):
                self._owner.reader.run("update-ref", "-d", f"refs/heads/{record.branch}", tip)
            self._forget()
            return True

    def _git(self) -> Git:
        (self.admin / "index.lock").unlink(missing_ok=True)
        repository = Repository(self.root, self.admin)
        repository.common = self._owner.common
        return repository.git.using(settings={"core.sparseCheckout": "false"})

    def _settle(self) -> Record:
        """Carry out the checkout that the record calls for."""
        record = self._record()
        if record.pending is None:
            return record
        # The layout of gitrepository-layout(5). `git worktree add` can't be repeated after a crash, and
        # fails when another runs beside it.
        self._owner.move_own_branch(self.branch, record.tip)
        self.admin.mkdir(parents=True, exist_ok=True)
        self.root.mkdir(exist_ok=True)
        for file, line in {
            self.admin / "commondir": "../..",
            self.admin / "HEAD": f"ref: refs/heads/{record.branch}",
            self.admin / "gitdir": self.root / ".git",
            self.root / ".git": f"gitdir: {self.admin}",
        }.items():
            delete(file)
            file.write_bytes(os.fsencode(f"{line}\n"))
        self._git().run("read-tree", "--reset", "-u", record.pending)
        if not self.folder.is_symlink():
            self.folder.mkdir(parents=True, exist_ok=True)
        return self._save(replace(record, pending=None))

    def _commit(self, message: str) -> str | None:
        record = self._settle()
        files = {path: self.root / os.fsdecode(path) for path in record.conflicts}
        if marked := [
            path for path, file in files.items() if file.is_file() and _MARKER.search(file.read_bytes())
        ]:
            raise Conflict(
                Code.CONFLICT_MARKERS, "conflict markers are left in {}; resolve them", listed(marked)
            )
        tree, parents = stage_all(self._git()), [self._owner.tip(record.branch)]
        if record.merging and not self._owner.contains(parents[0], record.merging):
            parents.append(record.merging)
        commit = None
        if len(parents) > 1 or tree != self._owner.tree(parents[0]):
            commit = self._owner.commit(tree, message, *parents)
            self._owner.move_own_branch(self.branch, commit)
        self._save(Record(record.branch, commit or parents[0]))
        return commit

    def _dirty(self, record: Record) -> bool:
        return bool(record.merging) or stage_all(self._git()) != self._owner.tree(
            self._owner.tip(record.branch)
        )

    def _has_submodule_files(self) -> bool:
        """No commit of ours holds what is inside a submodule."""
        entries = (entry for entry in self._git().paths("ls-files", "--stage") if entry.startswith(SUBMODULE))
        return any(_has_files(self.root, entry.partition(b"\t")[2]) for entry in entries)


def apply_branch(folder: Path, branch: str) -> list[str]:
    """Merge a branch into the owner's checkout, whole or not at all. Returns the paths that changed."""
    owner = Repository.require(folder)
    owner.require_at_rest()
    git, head = owner.git, owner.tip()
    by_hand = Phrase("run `git merge {}` yourself", branch)
    result, conflicts = owner.merge(head, owner.tip(branch), f"Merge {branch}")
    if conflicts:
        message = "{} conflicts with your commits in {}; {}"
        raise Conflict(Code.MERGE_CONFLICT, message, branch, listed(conflicts), by_hand)
    if result == head:
        return []
    records = RAW_CHANGE.findall(git.run("diff-tree", "-r", "-z", head, result))
    paths = [path for *_, path in records]
    # To put a file in a submodule's place, git would delete all that is in it, committed or not.
    if replaced := [
        p for old, new, *_, p in records if old == SUBMODULE != new and _has_files(owner.root, p)
    ]:
        message = (
            "{} removes the submodule {}; "
            "save your work in it, empty it with `git submodule deinit` and try again"
        )
        raise Conflict(Code.SUBMODULE_REMOVED, message, branch, listed(replaced))
    filters = split(git.run("check-attr", "-z", "--stdin", "filter", input=join(paths)))
    if filtered := [
        path for path, name in zip(filters[::3], filters[2::3], strict=True) if name != b"unspecified"
    ]:
        message = "{} need a git filter, such as LFS; {}"
        raise Conflict(Code.FILTERED_FILES, message, listed(filtered), by_hand)
    git.attempt("update-index", "-q", "--ignore-submodules", "--refresh")
    if blocked := _uncommitted(git, head, result, paths):
        message = "{} would overwrite uncommitted work in {}; commit or move it first"
        raise Conflict(Code.UNCOMMITTED_WORK, message, branch, listed(blocked))
    git.run("read-tree", "-m", "-u", head, result)
    git.run("update-ref", "-m", f"longwatch: apply {branch}", "HEAD", result, head)
    return [readable(path) for path in paths]


def _has_files(root: Path, folder: bytes) -> bool:
    return any((root / os.fsdecode(folder)).glob("*"))


def _uncommitted(git: Git, head: str, result: str, paths: list[bytes]) -> set[bytes]:
    """The owner's files at, above or below these paths. Git itself would overwrite the ignored ones."""

    def differing(commit: str) -> set[bytes]:
        return set(git.paths("diff-index", "--name-only", "--ignore-submodules", commit))

    def ancestry(path: bytes) -> list[bytes]:
        return [path[: slash.start()] for slash in re.finditer(b"/", path + b"/")]

    # A file that already matches the result is what an apply that was cut short left behind.
    own = (differing(head) & differing(result)) | set(git.paths("ls-files", "--others"))
    incoming, folders = set(paths), {step for path in paths for step in ancestry(path)}
    return {path for path in own if path in folders or not incoming.isdisjoint(ancestry(path))}
