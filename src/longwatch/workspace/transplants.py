"""Moving a change from one commit to another, and the refs and branches that a pull request leaves behind."""

from collections.abc import Collection, Sequence

from longwatch.workspace.commits import BEFORE_MERGE, OUR_MARKS, Message
from longwatch.workspace.git import MOST_ARGUMENTS
from longwatch.workspace.repository import Repository
from longwatch.workspace.staging import RAW_CHANGE

Merged = tuple[str, list[bytes]]  # a tree, and the paths in which it has conflicts


def draft(owner: Repository, tree: str, *parents: str) -> str:
    """A commit for merging or working on, which is never pushed."""
    return owner.commit(owner.tree(tree), Message(BEFORE_MERGE), *parents, as_owner=False)


def transplant(owner: Repository, before: str, after: str, onto: str) -> Merged:
    """The files of `onto` with the change from `before` to `after`. Each is a tree or a commit."""
    if owner.tree(before) == owner.tree(onto):
        return owner.tree(after), []
    root = draft(owner, before)
    return merge(owner, draft(owner, onto, root), [draft(owner, after, root)])


def merge(owner: Repository, ours: str, others: Sequence[str]) -> Merged:
    conflicts: list[bytes] = []
    for theirs in others:
        result, more = owner.merge(ours, theirs, Message(BEFORE_MERGE), as_owner=False)
        ours, conflicts = draft(owner, result, ours, theirs) if more else result, conflicts + more
    return owner.tree(ours), conflicts


def merge_base(owner: Repository, base: str, commit: str) -> str:
    """Or `base` itself, where a shallow clone has none."""
    return owner.merge_base(base, commit) or base


def is_related(owner: Repository, commit: str) -> bool:
    """Whether it shares history with the owner's checkout, as far as a shallow clone can tell."""
    return owner.is_shallow or bool(owner.merge_base("HEAD", commit))


def subjects(owner: Repository, *revisions: str) -> list[str]:
    listing = owner.reader.run("rev-list", "--no-merges", "--no-commit-header", "--format=%s", *revisions)
    return listing.decode(errors="replace").splitlines()


def owners_commits(owner: Repository, branch: str, *grounds: str) -> list[str]:
    """The subjects of its commits that longwatch did not make, and that the `grounds` lack.

    Without those, only commits that no other ref has.
    """
    ref = f"refs/heads/{branch}"
    others = grounds or (f"--exclude={branch}", "--branches", "--remotes", "--tags", "--glob=refs/longwatch")
    # An amended or rebased commit keeps our message, but not our entry in the reflog.
    log = _entries(owner, "%gs", "--walk-reflogs", ref)
    moved = {commit for commit, _ in log} - {commit for commit, why in log if why == "longwatch"}
    merges = owner.reader.text("rev-list", "--merges", ref, "--not", *others).split()
    return [
        message.partition("\n")[0]
        for commit, message in _entries(owner, "%B", ref, "--not", *others)
        if commit in moved or not (commit in merges or any(mark in message for mark in OUR_MARKS))
    ]


def _entries(owner: Repository, fields: str, *revisions: str) -> list[tuple[str, str]]:
    listing = owner.reader.run("log", f"--format=%x00%H%x00{fields}", *revisions, "--")
    values = listing.decode(errors="replace").split("\0")[1:]
    return [(commit, text.rstrip()) for commit, text in zip(values[::2], values[1::2], strict=True)]


def branching_point(owner: Repository, branch: str) -> str:
    """The last commit that it shares with the owner's own branches, whichever is checked out."""
    tip, head = owner.tip(branch), ["HEAD"] * (owner.branch() != branch)
    others = ("--exclude=longwatch/*", f"--exclude={branch}", "--branches", *head)
    if not (own := owner.reader.text("rev-list", "--boundary", tip, "--not", *others).split()):
        return tip
    edge = [each[1:] for each in own if each.startswith("-")]
    return owner.reader.text("merge-base", tip, *edge) if edge else owner.fork_point(tip)


def versions(owner: Repository, commit: str, paths: Collection[bytes]) -> set[bytes]:
    """The blobs that these files have lately been, in that commit's history."""
    if not paths:
        return set()
    git, names = owner.reader.using(GIT_LITERAL_PATHSPECS="1"), sorted(paths)[:MOST_ARGUMENTS]
    commits = git.run("rev-list", "--max-count=200", commit, "--", *names)
    raw = git.run("diff-tree", "--stdin", "-r", "-z", "-m", "--root", "--", *names, input=commits)
    return {blob for _, _, old, new, _ in RAW_CHANGE.findall(raw) for blob in (old, new)}


def drop_branch(owner: Repository, branch: str, published: str | None) -> bool:
    """Delete it, if it is still at the commit whose work was published, and holds nothing of the owner's."""
    if not published or owner.resolve(f"refs/heads/{branch}") != published:
        return False
    if owner.is_checked_out(branch) or owners_commits(owner, branch):
        return False
    owner.delete_branch(branch)
    return True


def own_ref(name: str, part: str = "") -> str:
    """These keep git from collecting commits that no branch has."""
    return f"refs/longwatch/{name}/{part}"


def keep(owner: Repository, ref: str, commit: str) -> str:
    (owner.common / f"{ref}.lock").unlink(missing_ok=True)
    owner.git.run("update-ref", ref, commit)
    return commit


def forget(owner: Repository, name: str, pushed: str | None = None) -> None:
    """With a branch that was `pushed`, also the remote-tracking ref that git made for it."""
    tracking = [f"refs/remotes/*/{pushed}"] if pushed else []
    deletions = owner.reader.run("for-each-ref", "--format=delete %(refname)", own_ref(name), *tracking)
    owner.git.run("update-ref", "--stdin", input=deletions)
