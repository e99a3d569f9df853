"""The user's own git repository: finding it, reading it and making commits without running its code."""

import os
import re
from collections.abc import Container
from functools import cached_property
from pathlib import Path

from longwatch.errors import Code, Conflict, Invalid, NotFound
from longwatch.workspace.git import Git, owner_settings, split

# What stands in for each program that a repository's settings can attach to a file.
_HARMLESS = {
    "clean": "",
    "smudge": "",
    "process": "",
    "required": "false",
    "driver": "git merge-file -L ours -L base -L theirs %A %O %B",
}
_UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")


class Repository:
    def __init__(self, root: Path, git_dir: Path) -> None:
        self.root = root
        self.git_dir = git_dir  # this checkout's HEAD and index
        self.common = _follow(git_dir / "commondir") or git_dir  # objects and branches

    @classmethod
    def at(cls, root: Path) -> "Repository | None":
        git_dir = _follow(root / ".git", "gitdir: ") or root / ".git"
        return cls(root, git_dir) if (git_dir / "HEAD").is_file() else None

    @classmethod
    def find(cls, folder: Path) -> "Repository | None":
        folder = folder.resolve()
        return next(filter(None, map(cls.at, (folder, *folder.parents))), None)

    @classmethod
    def require(cls, folder: Path) -> "Repository":
        if repository := cls.find(folder):
            return repository
        raise Invalid(Code.NO_REPOSITORY, "{} is not in a git repository; run `git init` and commit", folder)

    @property
    def reader(self) -> Git:
        """For commands that read no file's content, and so start no filter."""
        return Git(self.root, GIT_DIR=self.git_dir, GIT_COMMON_DIR=self.common, GIT_WORK_TREE=self.root)

    @cached_property
    def settings(self) -> dict[str, str]:
        return owner_settings(self.reader)

    @cached_property
    def git(self) -> Git:
        """For any plumbing command: filters and merge drivers are switched off."""
        keys = map(os.fsdecode, self.reader.paths("config", "--list", "--name-only"))
        programs = (re.fullmatch(rf"(?s)(?:filter|merge)\..*\.({'|'.join(_HARMLESS)})", key) for key in keys)
        return self.reader.using(settings={key[0]: _HARMLESS[key[1]] for key in programs if key})

    def branch(self) -> str | None:
        head = os.fsdecode((self.git_dir / "HEAD").read_bytes()).strip()
        if head == "ref: refs/heads/.invalid":  # what a reftable repository leaves in this file
            head = "ref: " + os.fsdecode(self.reader.attempt("symbolic-ref", "HEAD").stdout).strip()
        return head.removeprefix("ref: refs/heads/") if head.startswith("ref: refs/heads/") else None

    def require_at_rest(self) -> None:
        if any((self.git_dir / name).exists() for name in _UNFINISHED):
            message = "a merge or rebase is in progress in {}; finish or abort it"
            raise Conflict(Code.MERGE_IN_PROGRESS, message, self.root)

    def resolve(self, name: str) -> str | None:
        found = self.reader.attempt("rev-parse", "--verify", "-q", "--end-of-options", name + "^{commit}")
        return found.stdout.decode().strip() or None

    def tip(self, branch: str | None = None) -> str:
        """The newest commit of a branch, or HEAD."""
        if commit := self.resolve(f"refs/heads/{branch}" if branch else "HEAD"):
            return commit
        if branch:
            raise NotFound(Code.NO_BRANCH, "{} has no branch {!r}; see `git branch`", self.root, branch)
        raise Invalid(Code.NO_COMMITS, "{} has no commits; make a first commit and try again", self.root)

    def tree(self, commit: str) -> str:
        return self.reader.text("rev-parse", commit + "^{tree}")

    def contains(self, commit: str, ancestor: str) -> bool:
        return self.reader.attempt("merge-base", "--is-ancestor", ancestor, commit, ok=(0, 1)).returncode == 0

    def unused_branch(self, wanted: str, reserved: Container[str | None] = ()) -> str:
        if (
            wanted.startswith("-")
            or self.reader.attempt("check-ref-format", f"refs/heads/{wanted}").returncode
        ):
            raise Invalid(Code.BAD_BRANCH, "{!r} can't name a branch; use letters, digits, - and /", wanted)
        taken = self.reader.text("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split("\n")
        if any(wanted.startswith(name + "/") for name in taken):  # git can't have both `a` and `a/b`
            wanted = wanted.replace("/", "-")
        branch, number = wanted, 1
        while branch in reserved or any(f"{name}/".startswith(f"{branch}/") for name in taken):
            number += 1
            branch = f"{wanted}-{number}"
        return branch

    def move_own_branch(self, branch: str, commit: str) -> None:
        """Point a branch that longwatch made, and whose lock the caller holds, at a commit."""
        (self.common / "refs/heads" / f"{branch}.lock").unlink(missing_ok=True)
        self.reader.run("update-ref", "-m", "longwatch", f"refs/heads/{branch}", commit)

    def commit(self, tree: str, message: str, *parents: str) -> str:
        text = message.replace("\0", "").strip().encode(errors="replace") + b"\n"
        flags = [flag for parent in parents for flag in ("-p", parent)]
        return self.reader.text("commit-tree", "--no-gpg-sign", *flags, tree, input=text)

    def merge(self, ours: str, theirs: str, message: str) -> tuple[str, list[bytes]]:
        """A commit that holds both, or else a tree with conflict markers and the paths in conflict."""
        if self.contains(ours, theirs):
            return ours, []
        if self.contains(theirs, ours):
            return theirs, []
        flags = ("--write-tree", "--name-only", "--no-messages", "-z")
        merged = self.git.attempt("merge-tree", *flags, ours, theirs, ok=(0, 1))
        tree, *conflicts = split(merged.stdout)
        if merged.returncode:  # git names no path for some conflicts between renamed folders
            return tree.decode(), conflicts or [b"."]
        return self.commit(tree.decode(), message, ours, theirs), []


def _follow(pointer: Path, label: str = "") -> Path | None:
    if not pointer.is_file():
        return None
    return (pointer.parent / os.fsdecode(pointer.read_bytes()).removeprefix(label).rstrip("\r\n")).resolve()
