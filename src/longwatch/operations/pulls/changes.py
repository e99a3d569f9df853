"""A goal's own change, apart from what the owner had under it. It all blocks."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from longwatch.core.base.lookup import known
from longwatch.core.base.model import Goal
from longwatch.core.goals import spans
from longwatch.errors import Code, Conflict, NotFound
from longwatch.home import Home
from longwatch.operations.changes import closed_spans
from longwatch.operations.goal_folder import held_back
from longwatch.operations.pulls.belongings import BY_CHANCE, Added, Yours, lines_of, new_lines
from longwatch.store.database import Store
from longwatch.workspace import transplants
from longwatch.workspace.git import listed, readable
from longwatch.workspace.layers.hiding import Hiding
from longwatch.workspace.layers.layer import entry_of
from longwatch.workspace.layers.lookup import content
from longwatch.workspace.layers.sheets import Sheet
from longwatch.workspace.repository import Repository
from longwatch.workspace.snapshots import Snapshots
from longwatch.workspace.staging import ABSENT, RAW_CHANGE
from longwatch.workspace.trees import NONE, Edit, File
from longwatch.workspace.worktrees import Worktree

_MOST_COMPARED = 500  # of the owner's uncommitted files


class Change(Struct, frozen=True):
    before: str  # a tree or a commit, as is `after`
    after: str
    # The owner's uncommitted files that it leaves out: as they are committed, and as they were under it.
    files: Mapping[bytes, Edit] = {}


def bench(home: Home, goal: Goal) -> Worktree:
    """Where a commit is put together and checked. No agent works there."""
    return Worktree(home, Path(known(goal.dir)), f"{goal.id}-pr")


def own_change(home: Home, store: Store, goal: Goal, local: str) -> Change:
    """What its turns wrote, on the owner's commit `local`."""
    worktree, snapshots = bench(home, goal), Snapshots(home, Path(known(goal.folder)))
    worktree.begin_at(f"longwatch/{goal.id}-check", local, local)
    found, pull = store.read(spans.list_spans, goal.id, goal.folder), known(goal.pull)
    found = [span for span in found if not span.doubtful]  # the owner may have written those
    whole = edits = snapshots.net(closed_spans(snapshots, found))
    if pull.since and not goal.worktree:
        later = [span for span in found if span.number > goal.rounds[pull.since - 1].span]
        edits = snapshots.net(closed_spans(snapshots, later))
    uncommitted: dict[bytes, Edit] = {}
    if not goal.worktree or any(each.startswith("file:") for each in pull.allowed):
        owners = _owners_files(home, store, goal)
        uncommitted = _uncommitted(home, store, goal, owners, worktree)
        for path in () if goal.worktree else owners.ignoring().ignored(edits):
            del edits[path]  # an output
    for path in [path for path in uncommitted if _is_included(goal, path)]:
        committed, now = uncommitted.pop(path)
        edits[path] = committed, edits[path][1] if path in edits else now
    for path in [path for path, (_, last) in edits.items() if last == NONE and _is_included(goal, path)]:
        if not os.path.lexists(worktree.folder / os.fsdecode(path)):
            del edits[path]  # it was moved, and git never had it
    under = {
        path: (old, whole[path][0] if path in whole else now) for path, (old, now) in uncommitted.items()
    }
    before, after = (
        _stage(worktree, snapshots, {path: edit[side] for path, edit in edits.items()}) for side in (0, 1)
    )
    files = {path: (old, new) for path, (old, new) in under.items() if old != new and not goal.worktree}
    return Change(before, after, files)


def entangled(
    home: Home,
    goal: Goal,
    change: Change,
    yours: Yours,
    local: str,
    public: str,
    added: Added,
    conflicts: set[bytes],
) -> Yours:
    """That part of the owner's work which a copy, a move or conflict markers would carry along.

    `public` is the last commit of `local` that is, or may be, published.
    """
    owner, prefix = Repository.require(Path(known(goal.dir))), bench(home, goal).prefix
    files = {path for path in change.files if prefix + path in conflicts}
    store = Snapshots(home, owner.root).trees.store
    for path, (old, new) in list(change.files.items())[:_MOST_COMPARED]:
        if new != NONE:
            lines = lines_of(content(store, new)) - lines_of(b"" if old == NONE else content(store, old))
            files.update([path] * added.holds(new.blob, lines))

    # What lay under the work, even if the owner has since committed, stashed or dropped it.
    gone = set(
        owner.reader.paths("diff-tree", "-r", "--name-only", "--diff-filter=D", change.before, change.after)
    )
    own_lines = new_lines(owner, public, change.before)
    under = RAW_CHANGE.findall(owner.reader.run("diff-tree", "-r", "-z", public, change.before))
    carried = {
        path: blob
        for _, mode, _, blob, path in under
        if mode != ABSENT
        and (
            path in conflicts
            or added.holds(blob, own_lines.get(path, set()), 0 if path in gone else BY_CHANCE)
        )
    }
    unpushed = set(owner.reader.paths("diff-tree", "-r", "--name-only", public, local))
    commits = bool(yours.commit and unpushed & (conflicts | carried.keys()))
    committed = transplants.versions(owner, local, carried.keys() - unpushed)
    never = (path for path, blob in carried.items() if path not in unpushed and blob not in committed)
    files.update(path.removeprefix(prefix) for path in never if not goal.worktree)
    asked = sorted(path for path in files if not _is_included(goal, path))
    return Yours(asked, yours.commit, yours.subjects) if commits else Yours(asked)


def require_includable(home: Home, store: Store, goal: Goal, paths: Sequence[str]) -> None:
    """An ignored or hidden file is never published, whoever asks."""
    if not paths:
        return
    owners, wanted = _owners_files(home, store, goal), set(map(os.fsencode, paths))
    seen = owners.trees.files(owners.take()).keys() - _hiding(store, goal).among(wanted)
    if missing := wanted - seen:
        message = "{} is no file in the goal's folder, or it is ignored or hidden; check the path"
        raise NotFound(Code.NO_FILE, message, listed(missing))


def _is_included(goal: Goal, path: bytes) -> bool:
    return f"file:{readable(path)}" in known(goal.pull).allowed


def _hiding(store: Store, goal: Goal) -> Hiding:
    return Hiding(Path(known(goal.dir)).resolve(), held_back(store, goal))


def _owners_files(home: Home, store: Store, goal: Goal) -> Snapshots:
    """By the owner's own ignore rules, whatever a turn did to those."""
    snapshots = Snapshots(home, Path(known(goal.dir)))
    written = (
        [] if goal.worktree else closed_spans(snapshots, store.read(spans.list_spans, goal.id, goal.dir))
    )
    return Snapshots(home, snapshots.folder, snapshots.owners_rules(written))


def _uncommitted(
    home: Home, store: Store, goal: Goal, owners: Snapshots, checkout: Worktree
) -> dict[bytes, Edit]:
    committed = Snapshots(home, checkout.folder, owners.ignoring().rules).take()
    found = {path: (old, new) for path, old, new in owners.trees.compare(committed, owners.take())}
    deleted, aside = {path for path, (_, new) in found.items() if new == NONE}, set[bytes]()
    if deleted:  # or only left out of a sparse checkout
        index = set(Repository.require(owners.folder).reader.paths("ls-files", "-t"))
        aside = {path for path in deleted if b"S " + checkout.prefix + path in index}
    aside |= _hiding(store, goal).among(found)
    return {path: edit for path, edit in found.items() if path not in aside}


def _stage(worktree: Worktree, snapshots: Snapshots, files: Mapping[bytes, File]) -> str:
    """The worktree's tree with these files, through the owner's filters and line endings."""
    if inside := worktree.in_submodules(files):
        message = "a pull request can't hold changes inside a submodule: {}"
        raise Conflict(Code.SUBMODULE_EDITED, message, listed(inside))
    sheet, written = Sheet(worktree.folder), {path: file for path, file in files.items() if file != NONE}
    for path in files.keys() - written.keys():
        sheet.make_room(path)
    sheet.put(snapshots.trees.store, {path: entry_of(file) for path, file in written.items()})
    worktree.track({path: file.mode for path, file in written.items()})
    tree = worktree.tree()
    for path in written:  # a checkout may give them other line endings, and the checks must see those
        sheet.make_room(path)
    return tree
