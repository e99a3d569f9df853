"""Receipts: kept outside the repository, written only by a run, and good for one content alone."""

from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Struct

from longwatch.home import Home
from longwatch.premerge.base import Base, find_base, merge_base
from longwatch.premerge.report import Verdict
from longwatch.workspace.git import locked, write_whole
from longwatch.workspace.index import Index, sweep_indexes
from longwatch.workspace.objects import Store
from longwatch.workspace.project import Project, Scan, read_project
from longwatch.workspace.repository import Repository


class Receipt(Struct, frozen=True, kw_only=True):
    base: Base
    merge_base: str
    head: str  # commits up to this one have been scanned
    tree: str  # what was tested, as git would commit it
    contents: tuple[str, ...]  # the same byte for byte, and in a goal also as its checks left it
    project: Project
    scan: Scan  # the project's, with the base's
    passed: bool
    summary: str


class Receipts:
    """Stores the one receipt that a checkout has: that of its last run."""

    def __init__(self, home: Home, repository: Repository) -> None:
        self._store = Store(home.state / "premerge")
        self._file = self._store.path / f"{sha256(bytes(repository.root)).hexdigest()[:24]}.json"
        self._index = Index(self._store, repository.root, keep_files=False)

    def content(self) -> str:
        """A name for the checkout's exact bytes and modes."""
        return self._index.tree()

    def differences(self, before: str, after: str) -> list[bytes]:
        return self._store.git.paths("diff-tree", "-r", "--name-only", before, after)

    def sweep(self) -> None:
        """Delete what is kept for checkouts that are gone, or each worktree would leave an index behind."""
        with locked(self._store.lock):
            sweep_indexes(self._store)

    def read(self) -> Receipt | None:
        try:
            return msgspec.json.decode(self._file.read_bytes(), type=Receipt)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def write(self, receipt: Receipt, *, replacing: Receipt | None = None) -> None:
        with locked(self._file.with_suffix(".guard")):
            if replacing is None or replacing == self.read():
                write_whole(self._file, msgspec.json.encode(receipt))


def verify(home: Home, folder: Path, base: str | None = None) -> Verdict:
    """Whether the last run still speaks for this checkout. It runs no check."""
    repository = Repository.require(folder)
    repository.require_at_rest()
    head, present = repository.tip(), find_base(repository, base)
    receipts = Receipts(home, repository)
    if (receipt := receipts.read()) is None:
        return Verdict("missing", "there is no receipt for this checkout")
    if not _same_base(repository, receipt.base, present):
        made = f"{receipt.base.name} at {receipt.base.commit[:9]}"
        return Verdict("stale", f"it was made against {made}, not {present.name} at {present.commit[:9]}")
    if receipts.content() not in receipt.contents:
        return Verdict("stale", "files have changed since it was made")
    if receipt.project != read_project(repository.root):
        return Verdict("stale", "the checks have changed since it was made")
    if not receipt.passed:
        return Verdict("failed", receipt.summary)
    if head != receipt.head:
        if merge_base(repository, receipt.base, head) != receipt.merge_base:
            return Verdict("stale", "the merge base has changed since it was made")
        # Loading the scanner takes longer than all of the above.
        from longwatch.premerge.inspection import inspect_commits

        if findings := inspect_commits(home, repository, receipt.scan, head, receipt.base.commit):
            return Verdict("failed", "commits made since then do not pass the scan", tuple(findings))
        receipts.write(msgspec.structs.replace(receipt, head=head), replacing=receipt)
    return Verdict("valid", receipt.summary, uncommitted=repository.tree(head) != receipt.tree)


def _same_base(repository: Repository, then: Base, now: Base) -> bool:
    """Whether the base is unchanged. Commits on the base branch itself don't make it a new one."""
    if then.commit == now.commit:
        return True
    follows_head = then.name == now.name and now.name in ("HEAD", repository.branch())
    return (
        follows_head
        and bool(repository.resolve(then.commit))
        and repository.contains(now.commit, then.commit)
    )
