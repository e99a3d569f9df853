"""Making a goal's folder show the best try. A try's layer never lands; a kept try's saved change does.

All of it blocks, and any of it can be done again after a crash.
"""

from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Goal, Turn
from longwatch.core.goals import attempts, spans
from longwatch.core.goals.steering import rounds
from longwatch.core.measures import tries
from longwatch.core.measures.tries import Try
from longwatch.core.measures.words import amount
from longwatch.operations.goal_folder import GoalFolder
from longwatch.operations.messages import goal_message
from longwatch.store.transaction import Transaction
from longwatch.text import one_line
from longwatch.texts import Phrase
from longwatch.workspace.folders import Entry
from longwatch.workspace.git import listed, locked
from longwatch.workspace.layers.layer import Draft, Layer
from longwatch.workspace.layers.writes import save
from longwatch.workspace.trees import Span


def clash(paths: list[bytes]) -> str:
    return Phrase("These files were changed meanwhile, in the same lines: {}.", listed(paths))


def take_draft(folder: GoalFolder) -> tuple[Draft, Span]:
    """What a try wrote, stored so that it needs its layer no more, and its change as two snapshots."""
    layer, trees = folder.layer, folder.snapshots.trees
    draft = layer.draft()
    outputs = save(
        layer.store, layer.sheet.path, folder.wanted().among(layer.sheet.path, draft.writes.ignored)
    )
    first = trees.write({path: old for path, (old, _) in draft.edits.items()})
    last = trees.describe({path: known(new) for path, (_, new) in draft.change.details.items()})
    return Draft(draft.edits, draft.entries, outputs=outputs), (first, last)


def best_outputs(folder: GoalFolder) -> dict[bytes, Entry]:
    kept = folder.store.read(lambda tx: tries.newest_kept(tx, get(tx, Goal, folder.goal.id)))
    return folder.snapshots.trees.described(kept.outputs) if kept and kept.outputs else {}


def reset(layer: Layer, target: GoalFolder) -> None:
    """Ignored files go too: what a dropped try built must not pass for the best's."""
    layer.discard(best_outputs(target))


def settle(target: GoalFolder) -> None:
    """Land the try that was kept, or take back those that were refused."""
    store, id, settled = target.store, target.goal.id, False
    with locked(target.layer.place / "settling"):
        while found := store.read(tries.next_pending, id):
            target.watch_branch()
            (_land if found.outcome == "kept" else _take_back)(target, found)
            settled = True
        if settled:
            store.write(attempts.note_files, id, target.files())
            if not target.layer.turn:  # its sheet holds the goal's outputs
                reset(target.layer, target)


def recover(folder: GoalFolder) -> None:
    """Finish what a dead runner left. Plain work lands; a try's change is kept for the record alone."""
    if folder.goal.measure is None:
        folder.land_leftovers()
        return
    store, layer = folder.store, folder.layer
    target = folder if folder.name == folder.goal.id else GoalFolder(folder.home, store, folder.goal)
    settle(target)
    if id := layer.turn:
        turn = store.read(lambda tx: tx.first(Turn, "id = ?", id))
        if turn and turn.ended is None:
            return
        store.write(tries.attach_change, id, *take_draft(folder)[1])
        reset(layer, target)


def _land(target: GoalFolder, found: Try) -> None:
    snapshots, key = target.snapshots, _key(target, found)
    change = snapshots.trees.change([(known(found.first), known(found.last))])
    landed = snapshots.landings.land(change, whole=True, key=key)
    if landed.conflicts:
        target.store.write(tries.settled, found.id, clash(list(landed.conflicts)))
        return
    target.layer.ground.keep(landed)
    unit = known(target.store.read(get, Goal, found.goal).measure).unit
    against = "" if found.against is None else f", against {amount(found.against, unit)} before"
    scores = f"Try {found.number}: {amount(found.score, unit)}{against}."
    title, _, rest = found.summary.strip().partition("\n")
    _commit(target, title or target.goal.objective, f"{rest}\n\n{scores}".strip())
    _record(target, found, (landed.before, landed.after), found.snapshot)


def _take_back(target: GoalFolder, found: Try) -> None:
    """What it landed, even in an earlier round. If that was nothing, the files had its change already."""
    landed = target.store.read(spans.of_turn, found.goal, found.id)
    own = [(span.first, known(span.last)) for span in landed] or [(known(found.first), known(found.last))]
    span = target.snapshots.revert(own, _key(target, found))
    _commit(target, f"Take back: {one_line(found.summary, 60)}", found.reason or "")
    _record(target, found, span, None)


def _commit(target: GoalFolder, title: str, body: str) -> None:
    if target.goal.worktree:
        target.worktree.commit(goal_message(target.home, target.goal, title, body))


def _record(target: GoalFolder, found: Try, span: Span, result: str | None) -> None:
    def record(tx: Transaction) -> None:
        spans.record_span(tx, found.goal, found.id, str(target.path), *span)
        if result and (newest := spans.newest_span(tx, found.goal, str(target.path))):
            tx.update(newest, result=result)
        tries.settled(tx, found.id)
        if found.outcome == "kept":
            rounds.mark_merged(tx, get(tx, Goal, found.goal))

    target.store.write(record)
    target.snapshots.landings.forget(_key(target, found))


def _key(target: GoalFolder, found: Try) -> str:
    return f"try {found.id} {found.outcome} {target.goal.created}"  # another store may have had that id
