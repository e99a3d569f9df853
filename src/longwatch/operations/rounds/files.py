"""Clearing a goal's files away at its end, and making them ready for another round. It all blocks."""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from longwatch.core.base.goal_parts import Round
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Goal, GoalState
from longwatch.core.base.pull_parts import Footing
from longwatch.core.goals import attempts, spans
from longwatch.core.goals.steering import rounds
from longwatch.core.measures import tries
from longwatch.errors import Code, Conflict, NotFound
from longwatch.home import Home
from longwatch.operations.confining import require_folder
from longwatch.operations.goal_folder import GoalFolder
from longwatch.store.database import Store
from longwatch.workspace import transplants
from longwatch.workspace.git import locked, readable, try_lock
from longwatch.workspace.layers import places
from longwatch.workspace.patterns import matching
from longwatch.workspace.repository import Repository
from longwatch.workspace.worktrees import Worktree

_LOCK = "clearing.lock"


def clear_away(home: Home, store: Store, id: str, publishing: bool = False) -> None:
    """Remove what a goal that is done needs no more. Its branch stays.

    While its commit is checked for a pull request, that is left to whoever is `publishing` it.
    """
    with locked(home.state / _LOCK, shared=True), ExitStack() as held:
        if (goal := store.read(get, Goal, id)).state is not GoalState.DONE:
            return
        if goal.followed and not publishing and not held.enter_context(try_lock(files_lock(home, id))):
            return
        if goal.worktree:
            Worktree(home, Path(known(goal.dir)), id).remove()
        places.shrink(home, id)
        shutil.rmtree(home.scratch(id), ignore_errors=True)


def files_lock(home: Home, goal: str) -> Path:
    return home.state / "pulls" / f"{goal}-files.lock"


def begin_round(home: Home, store: Store, goal: Goal, turn: str) -> None:
    """Go on from whatever the owner has done with the earlier work. After a crash it may be called again."""
    with locked(home.state / _LOCK):
        pass  # the last round's turn has ended, but it may still be clearing away
    require_folder(Path(known(goal.dir)))
    if known(goal.round).afresh:
        places.start_afresh(home, goal.id, goal.round_number)
    if footing := known(goal.round).footing:
        _begin_on_pull(home, store, goal, turn, footing)
    elif goal.branch:
        _begin_on_branch(home, store, goal, turn)
    elif goal.start:
        folder, round = GoalFolder(home, store, goal), known(goal.round)
        if spans.is_undone(store.read(spans.list_spans, goal.id, goal.dir)):
            round = replace(round, found="undone")
        start = None if _as_it_was_left(folder) else folder.snapshots.take()
        _forget_lost_tries(folder, round)
        store.write(rounds.record_beginning, turn, round, start)


def _begin_on_branch(home: Home, store: Store, goal: Goal, turn: str) -> None:
    dir, branch, round = Path(known(goal.dir)), known(goal.branch), known(goal.round)
    owner, worktree = Repository.require(dir), Worktree(home, dir, goal.id)
    tip = owner.resolve(f"refs/heads/{branch}")
    if tip is None:
        since = goal.rounds[-2].created if len(goal.rounds) > 1 else 0
        applied = any(move.kind in ("applied", "merged") and move.at >= since for move in goal.moves)
    else:  # a branch with no work stays at the base that was asked for
        applied = bool(goal.files.total or not goal.base) and owner.has_taken(tip)
    if tip is None or (applied and not owner.contains(owner.tip(), tip)):
        # Squashed commits must not come back with the next merge, so they stay behind on their branch.
        branch = worktree.create(f"longwatch/{goal.id}", base=None if applied else goal.base)
    else:
        branch = worktree.resume(branch)
    goal = store.write(attempts.place_goal, turn, str(worktree.folder), branch)
    merges = round.merge or applied
    if merges and not worktree.merging:
        worktree.merge(owner.branch())
    if round.found == "kept" and (applied or tip is None):  # after a crash, a new branch looks applied
        round = replace(round, found="applied" if applied else "deleted")
    round = replace(round, conflicts=tuple(map(readable, worktree.conflicts()[:100])))
    folder = GoalFolder(home, store, goal)
    _forget_lost_tries(folder, round)
    present = folder.layer.ground.take()
    if goal.start is None or (not merges and _as_it_was_left(folder) == present):
        store.write(rounds.record_beginning, turn, round)
        return
    based = goal.base and not merges and goal.start.commit
    fork = worktree.merging or based or owner.fork_point(owner.tip(branch))
    store.write(rounds.carry_over, turn, round, (_without_work(folder, round, fork, present), present), fork)


def _begin_on_pull(home: Home, store: Store, goal: Goal, turn: str, footing: Footing) -> None:
    dir, round = Path(known(goal.dir)), known(goal.round)
    owner, worktree = Repository.require(dir), Worktree(home, dir, goal.id)
    if footing.start is None:
        branch = worktree.resume(known(goal.branch))
    else:
        if not worktree.is_at(footing.start):
            if not worktree.remove():
                message = "{} holds work that is on no branch; move that away first"
                raise Conflict(Code.UNCOMMITTED_WORK, message, worktree.root)
            if goal.branch and goal.pull:
                transplants.drop_branch(owner, goal.branch, goal.pull.source)
        conflicts = map(os.fsencode, footing.conflicts)
        branch = worktree.begin_at(f"longwatch/{goal.id}", footing.start, footing.fork, list(conflicts))
    goal = store.write(attempts.place_goal, turn, str(worktree.folder), branch)
    round = replace(round, conflicts=tuple(map(readable, worktree.conflicts()[:100])))
    folder = GoalFolder(home, store, goal)
    present = folder.layer.ground.take()
    if goal.measure:
        store.write(tries.begin_again, goal.id)
    span = _without_work(folder, round, footing.fork, present), present
    store.write(rounds.carry_over, turn, round, span, footing.fork)


def _forget_lost_tries(folder: GoalFolder, round: Round) -> None:
    """A try counts only while the files hold it, and its snapshots are there to take it back."""
    goal = folder.goal
    if goal.measure and goal.start and (round.found in ("undone", "deleted") or not _as_it_was_left(folder)):
        folder.store.write(tries.begin_again, goal.id)


def _as_it_was_left(folder: GoalFolder) -> str | None:
    """The goal's start with its turns' changes, or None if those snapshots have been pruned."""
    try:
        return folder.snapshots.after(known(folder.goal.start).snapshot, folder.spans())
    except NotFound:
        return None


def _without_work(folder: GoalFolder, round: Round, fork: str, present: str) -> str:
    """The branch's files as the owner's commit `fork` has them."""
    trees = folder.snapshots.trees
    originals = folder.worktree.originals(trees.store, fork)
    if round.after != GoalState.CANCELLED:  # no agent had changed these at its end, so the owner has since
        owners = set(matching(folder.goal.protect, map(readable, originals)))
        originals = {path: file for path, file in originals.items() if readable(path) not in owners}
    return trees.write(originals, present)
