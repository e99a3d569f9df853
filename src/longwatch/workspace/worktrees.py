"""Worktrees on branches of their own."""

import os
import re
import time
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from longwatch.errors import Code, Conflict, NotFound
from longwatch.home import Home
from longwatch.texts import Action, Phrase
from longwatch.workspace.applying import check_out
from longwatch.workspace.checkouts import Brought, Checkout, Record, delete
from longwatch.workspace.commits import BEFORE_MERGE, Message
from longwatch.workspace.filters import filters_of, keep_filtered, without_content
from longwatch.workspace.folders import Folder, ancestors
from longwatch.workspace.git import BIG, Git, join, listed, locked, readable
from longwatch.workspace.moved_branches import carry_over, left_behind
from longwatch.workspace.objects import Store
from longwatch.workspace.repository import Repository, follow
from longwatch.workspace.staging import RAW_CHANGE, SUBMODULE, stage_all
from longwatch.workspace.submodules import Submodules
from longwatch.workspace.trees import NONE, Edit, File

MARKER = re.compile(rb"^(?:<{7}|>{7}) ", re.MULTILINE)


def current_branch(folder: Path) -> str | None:
    """None outside a repository, and on a detached HEAD."""
    repository = Repository.find(folder)
    return repository.branch() if repository else None


class Worktree(Checkout):
    """A linked worktree of the workspace's repository. Agents work in `folder`."""

    def __init__(self, home: Home, workspace: Path, name: str) -> None:
        super().__init__(home, workspace, name)
        self.folder = self.root / self._subfolder
        self._submodules = Submodules(self._owner, self.root, self._file.with_suffix(".modules"))

    @property
    def admin(self) -> Path:
        """Git's folder for it. Never taken from the worktree's .git file, which an agent could change.

        The usual name may be that of a worktree of the owner's, or of another home's. That can change, as
        after `git worktree prune`, so the answer is not kept.
        """
        usual = self._owner.common / "worktrees" / f"longwatch-{self.root.name}"
        other = usual.with_name(f"{usual.name}-{sha256(bytes(self.root)).hexdigest()[:8]}")
        return other if other.exists() or self._is_anothers(usual) else usual

    def _is_anothers(self, admin: Path) -> bool:
        pointer = follow(admin / "gitdir")  # a crash may have left it empty
        if pointer is None or pointer in (admin.resolve(), self.root.resolve() / ".git"):
            return False
        moved_with_home = pointer.parent.parts[-2:] == self.root.parts[-2:] and not pointer.exists()
        return not moved_with_home

    @property
    def branch(self) -> str:
        return str(self._record().branch)

    @property
    def prefix(self) -> bytes:
        """What turns a path of `folder` into one of the repository."""
        return b"".join(os.fsencode(f"{part}/") for part in self._subfolder.parts)

    def create(self, branch: str, start: str | None = None, base: str | None = None) -> str:
        """Make a new branch named like `branch`, check it out and return its name.

        It begins at the branch `start`, or else at `base`, which is any name for a commit, or else at HEAD.
        Calling it again changes nothing, except that a folder which was deleted is put back.
        """
        with self._locked():
            if not self._file.exists():
                tip = self._owner.revision(base) if base and not start else self._owner.tip(start)
                bases = (other.base for other in self._records() if start and other.branch == start)
                first = next((each for each in bases if each and self._owner.resolve(each)), None)
                first = first or (self._owner.fork_point(tip) if start else tip)
                self._save_on_new_branch(branch, Record(None, tip, pending=tip, base=first))
            elif not (self._record().pending or (self.root.is_dir() and self.admin.is_dir())):
                if self.root.is_dir():
                    message = "git no longer knows {}; move that folder away"
                    raise Conflict(Code.WORKTREE_LOST, message, self.root)
                tip = self._owner.resolve(f"refs/heads/{self.branch}") or self._owner.tip(start)
                self._save(self._record().at(tip, pending=tip))
            self._settle()
            return self.branch

    def resume(self, branch: str) -> str:
        """Check out again the branch of a worktree that was removed, and return its name.

        Moving a branch under another checkout would spoil that, so then the work goes on under a new name.
        """
        with self._locked():
            if not self._file.exists() and not self._owner.is_checked_out(branch):
                tip = self._owner.tip(branch)
                self._save(Record(branch, tip, pending=tip, base=self._owner.fork_point(tip)))
        return self.create(branch, branch)

    def begin_at(self, branch: str, commit: str, base: str, conflicts: Collection[bytes] = ()) -> str:
        """Check a commit out on a new branch named like `branch`, unless that has been done. Gives its name.

        `base` is a commit that no turn wrote, and `conflicts` are the paths that have markers.
        """
        with self._locked():
            if not self._file.exists():
                record = Record(None, commit, pending=commit, conflicts=tuple(conflicts), base=base)
                self._save_on_new_branch(branch, record)
            return str(self._settle().branch)

    def start_over(self, branch: str, commit: str, base: str) -> None:
        """Make a worktree that holds nobody's work a fresh checkout of `commit`, writing only what differs.

        Git takes a staged file for its own, whatever its line endings, so the caller has removed those.
        """
        with self._locked():
            if self.exists() and self._is_written_alike(tip := self._settle().tip, commit):
                self._save(Record(self.branch, commit, pending=commit, base=base, replaces=tip))
                self._settle()
                self._git().run("clean", "-ffdxq")
                return
        self.drop()
        self.begin_at(branch, commit, base)

    def _is_written_alike(self, old: str, new: str) -> bool:
        """Whether a file that both commits have comes out of either the same."""
        changed = self._owner.reader.paths("diff-tree", "-r", "--name-only", old, new)
        rules = any(path.lower().endswith(b".gitattributes") for path in changed)
        return not (rules or self._submodules.paths(old) or self._submodules.paths(new))

    def is_at(self, commit: str) -> bool:
        return self.exists() and self._record().tip == commit

    def follow(self) -> None:
        """Take in what somebody has done by moving the branch. Raises if they have deleted it."""
        if not self.exists():
            return
        record = self._record()
        if self._owner.tip_near(branch := str(record.branch), record.tip) != record.tip:
            with self._locked():
                tip = self._settle().tip
            if not self._owner.tip_near(branch, tip):
                command = f"git branch {branch} {tip[:12]}"
                way_on = Action(Phrase("put it back"), "put it back with `{}`", command)
                raise NotFound(Code.NO_BRANCH, "the branch {} is gone; {}", branch, way_on)

    def moved_since(self, moment: int) -> list[bytes]:
        """The files that moves of the branch have changed since then, relative to `folder`."""
        self.follow()
        brought = self._record().brought if self._file.exists() else {}
        return self._relative(sorted(path for path, each in brought.items() if each.at > moment))

    def as_brought(self) -> list[bytes]:
        """The files that are still as a move from another checkout left them, relative to `folder`."""
        brought, same, tree = self._record().brought, list[bytes](), cache(self.tree)
        for commit in {each.commit for each in brought.values() if each.commit}:
            edited = set(self._owner.reader.paths("diff-tree", "-r", "--name-only", commit, tree()))
            same += (path for path, each in brought.items() if each.commit == commit and path not in edited)
        return self._relative(same)

    def _relative(self, paths: Iterable[bytes]) -> list[bytes]:
        return [os.path.relpath(path, bytes(self._subfolder)) for path in paths]

    def tree(self) -> str:
        """What a commit would hold now."""
        with self._locked():
            return self._stage(self._settle())

    def drop(self) -> None:
        """Delete a worktree that holds nobody's work, and its branch."""
        with self._locked():
            if self._file.exists():
                for path in (self.root, self.admin, self._file.with_suffix(".modules")):
                    delete(path)
                self._owner.git.run("update-ref", "-d", f"refs/heads/{self.branch}")
                self._forget()

    @property
    def merging(self) -> str | None:
        """The commit of a merge that waits for its conflicts to be resolved."""
        return self._record().merging

    def conflicts(self) -> list[bytes]:
        """Those of that merge, relative to `folder`."""
        return self._relative(self._record().conflicts)

    def originals(self, store: Store, commit: str) -> dict[bytes, File]:
        """The files of `folder` that differ from a commit, as that has them."""
        with self._locked(), locked(store.lock, shared=True):
            raw = self._git().run("diff-tree", "-r", "-z", commit, self._stage(self._settle()))
            changed = {
                path: int(old)
                for old, new, _, _, path in RAW_CHANGE.findall(raw)
                if path.startswith(self.prefix) and SUBMODULE not in (old, new)
            }
            files = check_out(self._owner, store, commit, [path for path, old in changed.items() if old])
        return {path.removeprefix(self.prefix): files.get(path, NONE) for path in changed}

    def track(self, modes: Mapping[bytes, bytes]) -> None:
        """Have the next commit take these files of `folder`, despite ignore files and `core.fileMode`.

        One that has the mode of no file is taken out.
        """
        if modes:
            with self._locked():
                git, prefix = self._git(), self.prefix
                empty = git.run("hash-object", "-w", "--stdin").strip()
                entries = (b"%s %s\t%s%s" % (mode, empty, prefix, path) for path, mode in modes.items())
                git.run("update-index", "-z", "--index-info", input=join(entries))

    def lost_in_commit(self, store: Store, paths: Collection[bytes]) -> dict[bytes, Edit]:
        """Those of these files of `folder` that a commit would not give back as they are, and what it would.

        Big files and those under a filter are taken on trust.
        """
        if not paths:
            return {}
        with self._locked(), locked(store.lock, shared=True), Folder(self.folder.resolve()) as folder:
            record, inside = self._settle(), set(self.in_submodules(paths))
            small = (path for path in paths if (found := folder.status(path)) and found.st_size <= BIG)
            names = {self.prefix + path: path for path in small if path not in inside}
            tree, staged = self._stage(record), set(self._git().paths("ls-files"))
            for commit in (tree, record.base or self._owner.fork_point(record.tip)):
                for name in filters_of(self._owner, commit, names):
                    del names[name]
            given = check_out(self._owner, store, tree, names.keys() & staged)
            pairs = {p: (File.of(folder.read(p)), given.get(name, NONE)) for name, p in names.items()}
        return {path: (now, then) for path, (now, then) in pairs.items() if NONE != now != then}

    def commit(self, message: Message | str) -> str | None:
        """Commit everything, and so finish a merge. Returns the commit, or None if nothing had changed."""
        with self._locked():
            return self._commit(Message(message) if isinstance(message, str) else message)

    def unfilled(self) -> list[str]:
        """Submodules, and files under a filter, whose content this machine could not give the worktree."""
        with self._locked():
            tip = self._settle().tip
            paths = [*self._submodules.unfilled(tip), *without_content(self._owner, self.root, tip)]
            return [readable(path) for path in sorted(paths)]

    def in_submodules(self, paths: Iterable[bytes]) -> list[bytes]:
        """Those of these paths of `folder` that lie inside one."""
        modules, prefix = self._submodules.paths(self._record().tip), bytes(self._subfolder)
        whole = ((path, os.path.normpath(os.path.join(prefix, path))) for path in paths)
        return [path for path, name in whole if not modules.isdisjoint(ancestors(name))]

    def submodule_edits(self) -> list[str]:
        """Changes inside submodules, which the branch can't hold."""
        with self._locked():
            return [readable(path) for path in self._submodules.edited(self._settle().tip)]

    def merge(self, branch: str | None) -> list[str]:
        """Commit what is here and merge a branch in, or the owner's HEAD, by fast-forward where possible.

        Returns the paths in conflict, relative to `folder`. Their markers stay for a worker to resolve,
        and `commit` then finishes the merge.
        """
        with self._locked():
            record, theirs = self._settle(), self._owner.tip(branch)
            if record.merging != theirs:
                self._commit(Message(BEFORE_MERGE))
                ours = self._owner.tip(record.branch)
                result, conflicts = self._owner.merge(ours, theirs, Message(f"Merge {branch or theirs}"))
                if conflicts:
                    self._move(replace(record.at(ours, result), merging=theirs, conflicts=tuple(conflicts)))
                elif result != ours:
                    self._move(record.at(result, result))
                record = self._settle()
            return [os.path.relpath(readable(path), self._subfolder) for path in record.conflicts]

    def is_marked(self) -> bool:
        """Whether conflict markers are left, so that nothing can be committed."""
        return bool(self._marked(self._record()))

    def holds(self, branch: str) -> bool:
        """Whether every commit of that branch is on this worktree's."""
        return self._owner.contains(f"refs/heads/{self.branch}", f"refs/heads/{branch}")

    def fast_forward(self, branch: str) -> bool:
        """Move up to a branch. False, with nothing changed, if there is work here that it lacks."""
        with self._locked():
            record, theirs = self._settle(), self._owner.tip(branch)
            if not self._owner.contains(theirs, self._owner.tip(record.branch)) or self._dirty(record):
                return False
            self._move(record.at(theirs, theirs))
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
                if not tip or self._dirty(record) or self._submodules.edited(tip):
                    return False
                delete(trash)  # of a removal that was cut short
                self.root.rename(trash)
            delete(trash)
            delete(self.admin)
            delete(self._file.with_suffix(".modules"))
            if tip and merged_into not in (None, record.branch):
                self._owner.git.run("update-ref", "-d", f"refs/heads/{record.branch}", tip)
            self._forget()
            return True

    def _git(self) -> Git:
        ((admin := self.admin) / "index.lock").unlink(missing_ok=True)
        settings = {"core.sparseCheckout": "false"}
        return self._owner.filtering.using(self.root, settings, GIT_DIR=admin, GIT_WORK_TREE=self.root)

    def _move(self, record: Record) -> None:
        """Call for another checkout."""
        self._submodules.drop_removed(tip := self._record().tip, str(record.pending))
        self._save(replace(record, replaces=tip))

    def _settle(self) -> Record:
        """Carry out the checkout that the record calls for, and follow the branch if it has been moved."""
        while True:
            if (record := self._record()).pending:
                self._check_out(record, record.pending)
            elif tip := self._moved_to(record):
                self._follow(record, tip)
            else:
                return record

    def _moved_to(self, record: Record) -> str | None:
        tip = self._owner.tip_near(str(record.branch), record.tip)
        return tip if tip != record.tip and self.root.is_dir() and self.admin.is_dir() else None

    def _follow(self, record: Record, tip: str) -> None:
        """Uncommitted work stays, with markers where it conflicts. Or the next commit would undo the move."""
        git, moved = self._git(), replace(record, tip=tip, topic=None, replaces=None)
        changed, now = list(git.paths("diff-tree", "-r", "--name-only", record.tip, tip)), time.time_ns()
        logs = self.admin / "logs/HEAD", self._owner.common / f"logs/refs/heads/{record.branch}"
        if behind := left_behind(git, logs, changed, tip):
            files, conflicts = carry_over(self._owner, record.tip, tip, stage_all(git))
            self._submodules.drop_removed(record.tip, files)
            moved = replace(moved, pending=files, conflicts=(*record.conflicts, *conflicts))
        brought = {path: Brought(now, tip if path in behind else None) for path in changed}
        self._save(replace(moved, brought=record.brought | brought))

    def _check_out(self, record: Record, files: str) -> None:
        if not self._owner.move_own_branch(self.branch, record.tip, record.replaces) and record.replaces:
            # Somebody came first. Their move is followed next, and ours is then a merge to be committed.
            record = replace(record, tip=record.replaces, merging=record.merging or record.tip)
        # The layout of gitrepository-layout(5). `git worktree add` can't be repeated after a crash, and
        # fails when another runs beside it.
        (admin := self.admin).mkdir(parents=True, exist_ok=True)
        self.root.mkdir(exist_ok=True)
        for file, line in {
            admin / "commondir": "../..",
            admin / "HEAD": f"ref: refs/heads/{record.branch}",
            admin / "gitdir": self.root / ".git",
            self.root / ".git": f"gitdir: {admin}",
        }.items():
            delete(file)
            file.write_bytes(os.fsencode(f"{line}\n"))
        self._git().run("read-tree", "--reset", "-u", files)
        self._submodules.fill(files)
        if not self.folder.is_symlink():
            self.folder.mkdir(parents=True, exist_ok=True)
        self._save(replace(record, pending=None, replaces=None))

    def _commit(self, message: Message) -> str | None:
        record = self._settle()
        if marked := self._marked(record):
            raise Conflict(
                Code.CONFLICT_MARKERS, "conflict markers are left in {}; resolve them", listed(marked)
            )
        tree, tip = self._stage(record), record.tip
        parents = [tip]
        if record.merging and not self._owner.contains(tip, record.merging):
            parents.append(record.merging)
        elif message.topic and record.topic == message.topic and self._is_only_ours(tip):
            parents = [self._owner.revision(tip + "^")]
        commit = parents[0]
        if len(parents) > 1 or tree != self._owner.tree(commit):
            commit = self._owner.commit(tree, message, *parents)
        if commit != tip and not self._owner.move_own_branch(self.branch, commit, tip):
            return self._commit(message)
        made = commit != parents[0]
        self._save(record.at(commit, topic=message.topic if made and len(parents) == 1 else None))
        return commit if made else None

    def _marked(self, record: Record) -> list[bytes]:
        files = {path: self.root / os.fsdecode(path) for path in record.conflicts}
        return [path for path, file in files.items() if file.is_file() and MARKER.search(file.read_bytes())]

    def _is_only_ours(self, commit: str) -> bool:
        """Nobody has merged, pushed or tagged it, so it may still be replaced."""
        holders = self._owner.reader.text(
            "for-each-ref", "--count=2", "--format=%(refname)", "--contains", commit
        )
        head = self._owner.resolve("HEAD")
        return holders == f"refs/heads/{self.branch}" and not (head and self._owner.contains(head, commit))

    def _stage(self, record: Record) -> str:
        """The files as git would store them, whatever the agent did to their attributes."""
        git = self._git()
        tree, parents = stage_all(git), [self._owner.tip(record.branch), *filter(None, [record.merging])]
        first, *others = (
            {path: mode for _, mode, _, _, path in RAW_CHANGE.findall(raw) if mode.startswith(b"100")}
            for raw in (git.run("diff-tree", "-r", "-z", parent, tree) for parent in parents)
        )
        written = {path: mode for path, mode in first.items() if all(path in other for other in others)}
        base = record.base or self._owner.fork_point(record.tip)
        return keep_filtered(self._owner, git, base, tree, written)

    def _dirty(self, record: Record) -> bool:
        try:
            return bool(record.merging) or self._stage(record) != self._owner.tree(
                self._owner.tip(record.branch)
            )
        except Conflict:  # changes that can't be committed
            return True
