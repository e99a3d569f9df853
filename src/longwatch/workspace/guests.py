"""A checkout for people other than the owner: one branch's committed files, and nothing else of theirs."""

from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from longwatch.errors import Code, Invalid
from longwatch.home import Home
from longwatch.texts import Phrase
from longwatch.workspace.checkouts import Checkout, Record, delete
from longwatch.workspace.commits import Message
from longwatch.workspace.filters import filters_of, refuse_filters
from longwatch.workspace.git import Git
from longwatch.workspace.histories import give_history
from longwatch.workspace.staging import stage_all, update


class GuestCheckout(Checkout):
    """The `.git` in `folder` is for the agent alone: longwatch replaces it, and never reads it.

    For a workspace inside a larger repository, `folder` holds only that part, with no history.
    """

    def __init__(self, home: Home, workspace: Path, name: str) -> None:
        super().__init__(home, workspace, name)
        self.folder = self.root
        self._index = self._file.with_suffix(".index")

    @property
    def branch(self) -> str | None:
        """Where its writes are published, once there are any."""
        return self._record().branch

    def refresh(self, source: str | None = None) -> None:
        """Create the checkout, or bring it up to the branch `source` (by default the owner's HEAD).

        It stays as it is while it holds unpublished writes, or published ones that conflict.
        """
        with self._locked():
            tip = self._owner.tip(source)
            if self._file.exists():
                record = self._settle()
                if tip == record.tip or self._written(record):
                    return
                if record.branch:
                    message = Message(f"Merge {source or 'new commits'}")
                    tip, conflicts = self._owner.merge(record.tip, tip, message, as_owner=False)
                    if conflicts or tip == record.tip:
                        return
                branch = record.branch if self._owns(record) else None
                self._save(Record(branch, tip, pending=tip, replaces=record.tip))
            else:
                self._part(tip)
                self._save(Record(None, tip, pending=tip))
            self._settle()

    def publish(self, branch: str, message: Message) -> str | None:
        """Commit the writes to a branch of the owner's repository, at first a new one named like `branch`.

        Returns the branch, or None if nothing was written since the last time. The owner's name, key and
        filters are not a guest's to use: a filter may decrypt.
        """
        with self._locked():
            record = self._settle()
            if not (tree := self._written(record)):
                return None
            whole = self._whole(record.tip, tree)
            written = self._owner.reader.paths(
                "diff-tree", "-r", "--name-only", "--diff-filter=d", record.tip, whole
            )
            filters = filters_of(self._owner, whole, written) | filters_of(self._owner, record.tip, written)
            refuse_filters(filters, filters.values(), Phrase("have the agent take those changes back"))
            commit = self._owner.commit(whole, message, record.tip, as_owner=False)
            if self._owns(record):
                self._save(Record(record.branch, commit, pending=commit, replaces=record.tip))
            else:
                self._save_on_new_branch(branch, Record(None, commit, pending=commit))
            return self._settle().branch

    def remove(self) -> bool:
        """Delete the folder; the branch stays. False, with nothing changed, if writes are unpublished."""
        with self._locked():
            if not self._file.exists():
                return True
            if self.root.is_dir() and self._written(self._settle()):
                return False
            self._forget()
            self._index.unlink(missing_ok=True)
            delete(self.root)
            return True

    def _owns(self, record: Record) -> bool:
        """A branch that the owner has since moved, deleted or checked out is no longer ours to move."""
        if not record.branch:
            return False
        is_ours = self._owner.resolve(f"refs/heads/{record.branch}") == record.tip
        return is_ours and not self._owner.is_checked_out(record.branch)

    def _git(self) -> Git:
        self._index.with_suffix(".index.lock").unlink(missing_ok=True)
        settings = {"core.sparseCheckout": "false"}
        return self._owner.git.using(self.root, settings, GIT_WORK_TREE=self.root, GIT_INDEX_FILE=self._index)

    def _written(self, record: Record) -> str | None:
        tree = stage_all(self._git())
        return tree if tree != self._part(record.tip) else None

    def _part(self, commit: str) -> str:
        """The workspace's tree in a commit."""
        path = "/".join(self._subfolder.parts)
        if tree := self._owner.reader.attempt("rev-parse", "--verify", "-q", f"{commit}:{path}").stdout:
            return tree.decode().strip()
        message = "no file in {} is committed; commit them"
        raise Invalid(Code.NOTHING_COMMITTED, message, self._owner.root / path)

    def _whole(self, commit: str, part: str) -> str:
        """The commit's tree with the workspace's part replaced."""
        if not self._subfolder.parts:
            return part
        with TemporaryDirectory(dir=self._file.parent) as scratch:
            git = self._owner.git.using(GIT_INDEX_FILE=Path(scratch, "index"))
            git.run("read-tree", commit)
            update(git, remove=git.paths("ls-files", "--", f":(literal){self._subfolder}"))
            git.run("read-tree", "-i", f"--prefix={self._subfolder}/", part)
            return git.text("write-tree")

    def _settle(self) -> Record:
        """Carry out the checkout that the record calls for, or put back a folder that was deleted."""
        record = self._record()
        if record.pending is None and self.root.is_dir():
            return record
        if record.branch and record.pending:
            self._owner.move_own_branch(record.branch, record.tip, record.replaces)
        self.root.mkdir(exist_ok=True)
        tree = self._part(record.tip)
        self._git().run("read-tree", "--reset", "-u", tree)
        head = record.tip
        if self._subfolder.parts:
            head = self._owner.commit(tree, Message("The workspace's files"), as_owner=False)
        # Built beside the folder, out of the agent's reach.
        with TemporaryDirectory(dir=self.root.parent) as scratch:
            give_history(self._owner, Path(scratch), head, record.branch)
            delete(self.root / ".git")
            Path(scratch, ".git").rename(self.root / ".git")
        return self._save(replace(record, pending=None))
