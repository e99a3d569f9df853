"""Making a goal's worktree hold what its branch will give the owner, so that the checks are run on that."""

from longwatch.core.goals import spans
from longwatch.operations.goal_folder import GoalFolder
from longwatch.workspace.trees import NONE, Change


def match_the_commit(folder: GoalFolder, turn: str) -> list[bytes]:
    """Git converts line endings and encodings, and refuses a few names. Gives the paths that this changed."""
    if not folder.goal.worktree:
        return []
    folder.record_the_rest(turn)
    snapshots = folder.snapshots
    written = {path for path, (_, new) in snapshots.net(folder.spans()).items() if new != NONE}
    edits = folder.worktree.lost_in_commit(snapshots.trees.store, written)
    if edits:
        landed = snapshots.landings.land(Change({p: [edit] for p, edit in edits.items()}, {}), whole=False)
        folder.store.write(
            spans.record_span, folder.goal.id, turn, str(folder.path), landed.before, landed.after
        )
    return sorted(edits)
