"""The user's own git repository: finding it, reading it and making commits without running its hooks."""

import os
import re
from collections.abc import Container
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from longwatch.errors import Code, Conflict, Invalid, NotFound
from longwatch.text import one_line
from longwatch.texts import Action, Phrase
from longwatch.workspace.commits import Message, identity
from longwatch.workspace.env_files import env_secrets
from longwatch.workspace.git import Git, split
from longwatch.workspace.owners_git import owner_settings
from longwatch.workspace.programs import Programs

# What stands in for each program that a repository's settings can attach to a file.
_HARMLESS = {
    "clean": "",
    "smudge": "",
    "process": "",
    "required": "false",
    "driver": "git merge-file -L ours -L base -L theirs %A %O %B",
}
# Those of the owner's global settings that decide what a commit holds. None names a program.
_PERSONAL = ("core.autocrlf", "core.eol", "core.excludesfile", "core.attributesfile")
_MOST_TRIED = 50  # of the owner's commits, for the one that squashed a branch
_SIGNING_SECONDS = 30  # a key may wait for a passphrase or a touch, with nobody there
_UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
_SEE_BRANCHES = Action(None, "see `git branch --all`")
MAKE_ONE = Action(Phrase("make it one and commit"), "run `git init` and commit")


class Repository:
    def __init__(self, root: Path, git_dir: Path, project: Path | None = None) -> None:
        """`project` is the checkout that holds it, if it is a submodule."""
        self.root, self._project = root, project or root
        self.git_dir = git_dir  # this checkout's HEAD and index
        self.common = follow(git_dir / "commondir") or git_dir  # objects and branches

    @classmethod
    def at(cls, root: Path, project: Path | None = None) -> "Repository | None":
        git_dir = follow(root / ".git", "gitdir: ") or root / ".git"
        return cls(root, git_dir, project) if (git_dir / "HEAD").is_file() else None

    @classmethod
    def find(cls, folder: Path) -> "Repository | None":
        folder = folder.resolve()
        return next(filter(None, map(cls.at, (folder, *folder.parents))), None)

    @classmethod
    def require(cls, folder: Path) -> "Repository":
        if repository := cls.find(folder):
            return repository
        if not folder.is_dir():
            raise Invalid(Code.NO_REPOSITORY, "the folder {} is gone; put it back", folder)
        raise Invalid(Code.NO_REPOSITORY, "{} is not in a git repository; {}", folder, MAKE_ONE)

    @property
    def reader(self) -> Git:
        """For commands that read no file's content and change nothing, and so start no filter or hook."""
        return Git(self.root, GIT_DIR=self.git_dir, GIT_COMMON_DIR=self.common, GIT_WORK_TREE=self.root)

    @cached_property
    def settings(self) -> dict[str, str]:
        return owner_settings(self.reader, [self.common / "config", self.git_dir / "config.worktree"])

    @cached_property
    def git(self) -> Git:
        """For any plumbing command: filters, merge drivers and hooks are switched off."""
        keys = list(map(os.fsdecode, self.reader.paths("config", "--list", "--name-only")))
        programs = (re.fullmatch(rf"(?s)(?:filter|merge)\..*\.({'|'.join(_HARMLESS)})", key) for key in keys)
        hooks = (re.fullmatch(r"(?s)(hook\..*)\.command", key) for key in keys)
        return self.reader.using(
            settings={key[0]: _HARMLESS[key[1]] for key in programs if key}
            | {f"{hook[1]}.enabled": "false" for hook in hooks if hook}
        )

    @cached_property
    def programs(self) -> Programs:
        return Programs(self.reader, self._project, self.git_dir, self.settings)

    @cached_property
    def filtering(self) -> Git:
        """To move files in or out as the owner's git would, through the filters that may run."""
        personal = {key: self.settings[key] for key in _PERSONAL if key in self.settings}
        return self.programs.filtering(self.git.using(settings=personal | {"core.safecrlf": "false"}))

    def branch(self) -> str | None:
        head = os.fsdecode((self.git_dir / "HEAD").read_bytes()).strip()
        if head == "ref: refs/heads/.invalid":  # what a reftable repository leaves in this file
            head = "ref: " + os.fsdecode(self.reader.attempt("symbolic-ref", "HEAD").stdout).strip()
        return head.removeprefix("ref: refs/heads/") if head.startswith("ref: refs/heads/") else None

    def index_version(self) -> tuple[int, bytes] | None:
        """Changes whenever git writes the index. Its checksum tells apart two of the same time."""
        with suppress(OSError), (self.git_dir / "index").open("rb") as index:
            index.seek(-20, os.SEEK_END)
            return os.fstat(index.fileno()).st_ctime_ns, index.read()
        return None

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
            raise NotFound(Code.NO_BRANCH, "{} has no branch {!r}; {}", self.root, branch, _SEE_BRANCHES)
        raise Invalid(Code.NO_COMMITS, "{} has no commits; make a first commit and try again", self.root)

    def revision(self, name: str) -> str:
        """The commit that a branch, tag or the like names."""
        if "\0" not in name and (commit := self.resolve(name)):
            return commit
        message = "{} has no branch, tag or commit '{}'; {}"
        raise NotFound(Code.UNKNOWN_BASE, message, self.root, one_line(name), _SEE_BRANCHES)

    def fork_point(self, commit: str) -> str:
        """The last commit that it shares with HEAD, or HEAD if there is none."""
        return self.merge_base(head := self.tip(), commit) or head

    def merge_base(self, one: str, other: str) -> str | None:
        return self.reader.attempt("merge-base", one, other).stdout.decode().strip() or None

    @property
    def is_shallow(self) -> bool:
        return (self.common / "shallow").exists()

    def tree(self, commit: str) -> str:
        return self.reader.text("rev-parse", commit + "^{tree}")

    def contains(self, commit: str, ancestor: str) -> bool:
        return self.reader.attempt("merge-base", "--is-ancestor", ancestor, commit, ok=(0, 1)).returncode == 0

    def has_taken(self, tip: str) -> bool:
        """Whether HEAD has that commit's work: merged, or squashed or rebased and perhaps edited since."""
        head = self.tip()
        if self.contains(head, tip):
            return True
        paths = self.reader.paths("diff-tree", "-r", "--name-only", self.fork_point(tip), tip)[:100]
        touching = (":(literal)" + os.fsdecode(path) for path in paths)
        since = self.reader.text("rev-list", "--reverse", head, f"^{tip}", "--", *touching).split()
        return bool(paths) and any(self._adds_nothing(commit, tip) for commit in [head, *since[:_MOST_TRIED]])

    def _adds_nothing(self, ours: str, theirs: str) -> bool:
        merged = self.git.attempt("merge-tree", "--write-tree", "--no-messages", ours, theirs)
        return not merged.returncode and merged.stdout.decode().strip() == self.tree(ours)

    def is_checked_out(self, branch: str) -> bool:
        """In any worktree, if only for a rebase, during which HEAD does not name it."""
        ref, places = f"refs/heads/{branch}", (self.common, *self.common.glob("worktrees/*"))
        for file in (file for place in places for file in place.glob("rebase-*/head-name")):
            with suppress(FileNotFoundError):
                if os.fsdecode(file.read_bytes()).strip() == ref:
                    return True
        return bool(self.reader.text("for-each-ref", "--format=%(worktreepath)", ref))

    def require_not_checked_out(self, branch: str) -> None:
        if self.is_checked_out(branch):
            raise Conflict(Code.BUSY, "the branch {} is checked out; switch to another one first", branch)

    def delete_branch(self, branch: str) -> str:
        """Gives the commit that it was at."""
        tip = self.tip(branch)
        self.require_not_checked_out(branch)
        self.git.run("update-ref", "-d", f"refs/heads/{branch}", tip)
        return tip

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

    def move_own_branch(self, branch: str, commit: str, old: str | None) -> bool:
        """Point a branch that longwatch made, and whose lock the caller holds, at a commit.

        False, with nothing changed, if somebody has moved it away from `old` and it lacks that commit.
        """
        (self.common / "refs/heads" / f"{branch}.lock").unlink(missing_ok=True)
        update = ("update-ref", "-m", "longwatch", ref := f"refs/heads/{branch}", commit)
        if self.git.attempt(*update, old or "").returncode:
            if (tip := self.resolve(ref)) not in (None, old):
                return self.contains(str(tip), commit)
            self.git.run(*update, tip or "")
        return True

    def tip_near(self, branch: str, commit: str) -> str | None:
        """Where the branch is, if it exists. That needs no git if it is at this commit, as usual."""
        with suppress(OSError):
            if (self.common / "refs/heads" / branch).read_bytes().strip() == commit.encode():
                return commit
        return self.resolve(f"refs/heads/{branch}")

    def commit(self, tree: str, message: Message, *parents: str, as_owner: bool = True) -> str:
        """In the owner's name, and signed if theirs are and their key answers. Otherwise in longwatch's."""
        if message.agent and as_owner:  # the owner's agents can read these, and may quote them
            message = message.without(env_secrets(self.root, self.reader))
        author = identity(self.settings if as_owner else None)
        git, text = (
            self.reader.using(None, None, **author),
            message.text(author).encode(errors="replace") + b"\n",
        )
        flags = [flag for parent in parents for flag in ("-p", parent)]
        if as_owner and self.programs.signs and (signing := self.programs.signing(git)):
            # A key agent that this starts would keep our locks for as long as it lives.
            with signing.start("commit-tree", "--gpg-sign", *flags, tree, with_locks=False) as process:
                signed = signing.finish(process, text, range(-64, 256), _SIGNING_SECONDS)
            if not signed.returncode:
                return signed.stdout.decode().strip()
        return git.text("commit-tree", "--no-gpg-sign", *flags, tree, input=text)

    def merge(
        self,
        ours: str,
        theirs: str,
        message: Message,
        *,
        squash: Message | None = None,
        as_owner: bool = True,
    ) -> tuple[str, list[bytes]]:
        """A commit that holds both, or else a tree with conflict markers and the paths in conflict.

        With `squash`, it has that message and only `ours` for a parent.
        """
        if self.contains(ours, theirs):
            return ours, []
        if not squash and self.contains(theirs, ours):
            return theirs, []
        flags = ("--write-tree", "--name-only", "--no-messages", "-z")
        merged = self.git.attempt("merge-tree", *flags, ours, theirs, ok=(0, 1))
        name, *conflicts = split(merged.stdout)
        tree = name.decode()
        if merged.returncode:  # git names no path for some conflicts between renamed folders
            return tree, conflicts or [b"."]
        if squash:
            return ours if tree == self.tree(ours) else self.commit(tree, squash, ours, as_owner=as_owner), []
        return self.commit(tree, message, ours, theirs, as_owner=as_owner), []


def follow(pointer: Path, label: str = "") -> Path | None:
    if not pointer.is_file():
        return None
    return (pointer.parent / os.fsdecode(pointer.read_bytes()).removeprefix(label).rstrip("\r\n")).resolve()
