"""Dropping old transcripts from the store, and what finished work left on this machine."""

from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from longwatch.core.base.actors import Actor
from longwatch.core.base.model import Conversation, Goal
from longwatch.core.upkeep import pruning
from longwatch.errors import LongwatchError, Unavailable
from longwatch.home import Home
from longwatch.operations.upkeep.make_room import clear_temporary_files
from longwatch.store.database import Store
from longwatch.store.phrases import forget_phrases, unused_phrases
from longwatch.store.tables import Progress
from longwatch.workspace.checkouts import delete
from longwatch.workspace.guests import GuestCheckout
from longwatch.workspace.layers import places
from longwatch.workspace.objects import Store as ObjectStore
from longwatch.workspace.snapshots import Snapshots
from longwatch.workspace.worktrees import Worktree

_GRACE_SECONDS = 3600  # a snapshot is taken a while before the store hears of it


class Pruned(Struct):
    dry_run: bool
    events: int = 0
    replays: int = 0
    folders: int = 0
    checkouts: int = 0
    snapshot_bytes: int = 0
    temporary_bytes: int = 0  # of any age, which go only while room is short
    kept: list[str] = []  # checkouts and layers of finished work that hold something found nowhere else
    spared: list[str] = []  # old goals whose snapshots stay, as they have the only copy of an owner's file


def prune(
    home: Home,
    store: Store,
    actor: Actor,
    age: float,
    dry_run: bool = False,
    progress: Progress | None = None,
    drop_only_copies: bool = False,
) -> Pruned:
    pruned, run = Pruned(dry_run), store.read if dry_run else store.write
    actor.require("prune the store")
    pruned.temporary_bytes = clear_temporary_files(home, store, dry_run)  # first, since a write needs room
    before, last = run(pruning.begin, actor, age, dry_run)
    for after in range(0, last, pruning.BATCH):
        pruned.events += run(pruning.drop_transcripts, before, after, last, dry_run)
        if progress:
            progress("Pruning", min(after + pruning.BATCH, last), last)
    pruned.replays = run(pruning.drop_replays, before, dry_run)
    # Each is asked about just before it goes, since a chat may come back to life at any time.
    for folder in sorted(home.work.glob("scratch/*")):
        if store.read(pruning.finished_owner, folder.name, before) and not _has_new_upload(folder, before):
            pruned.folders += 1
            if not dry_run:
                delete(folder)
    for folder in sorted(home.work.glob("worktrees/*")):
        if owner := store.read(pruning.finished_owner, folder.name, before):
            if dry_run or _remove_checkout(home, owner, folder.name):
                pruned.checkouts += 1
            else:
                pruned.kept.append(str(folder))
    for folder in sorted(home.work.glob("layers/*")):
        owner = store.read(pruning.finished_owner, folder.name, before)
        if owner and places.holds_work(home, owner.id):
            pruned.kept.append(str(folder))
        elif owner and not (isinstance(owner, Conversation) and owner.branch):
            pruned.folders += 1
            if not dry_run:
                delete(folder)
    if not drop_only_copies:
        pruned.spared = store.read(pruning.with_only_copies, home.machine, before)
    if not dry_run:
        store.write(forget_phrases, store.read(unused_phrases))
        pruned.snapshot_bytes = _prune_snapshots(home, store, before, pruned.spared)
        # The space is reused even if it can't be given back, which itself takes room.
        with suppress(Unavailable), store.connection() as connection:
            connection.compact()
    return pruned


def _has_new_upload(scratch: Path, before: float) -> bool:
    """Whether a file was uploaded lately. Its message may not be in the store yet."""
    attachments = scratch / "attachments"
    return attachments.is_dir() and attachments.stat().st_mtime >= before


def _remove_checkout(home: Home, owner: Goal | Conversation, name: str) -> bool:
    if owner.dir is None or (isinstance(owner, Conversation) and owner.branch):
        return False  # a chat that has written goes on from there, whenever it is taken up again
    try:
        return (GuestCheckout if owner.access.guest else Worktree)(home, Path(owner.dir), name).remove()
    except LongwatchError:
        return False  # its repository is gone, so this may be the last copy


def _prune_snapshots(home: Home, store: Store, before: float, spared: list[str]) -> int:
    objects = ObjectStore(home.snapshots)
    if not (old := objects.size()):
        return 0
    needed = {*store.read(pruning.needed_snapshots, before, spared), *places.needed_snapshots(home)}
    Snapshots(home, home.state).prune(needed, grace=_GRACE_SECONDS)
    return max(0, old - objects.size())
