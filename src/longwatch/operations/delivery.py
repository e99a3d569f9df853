"""Putting a goal's outputs in the owner's folder, so that an undo can take them back."""

from collections.abc import Mapping
from pathlib import Path

from longwatch.core.base.lookup import known
from longwatch.core.base.model import Goal
from longwatch.core.goals import spans
from longwatch.core.goals.owners import moves
from longwatch.errors import Code, Conflict
from longwatch.home import Home
from longwatch.store.database import Store
from longwatch.texts import Action, Phrase
from longwatch.workspace.folders import Entry
from longwatch.workspace.git import listed, readable
from longwatch.workspace.journal import Landed
from longwatch.workspace.layers.outputs import deliver, written_since
from longwatch.workspace.snapshots import Snapshots

_APPLY = "apply"  # stands for the turn in a span that `goal apply` made
_RECOVERED = "outputs"  # and in one whose maker died before it could record it


def deliver_outputs(
    home: Home, store: Store, goal: Goal, turn: str, outputs: Mapping[bytes, Entry]
) -> list[str]:
    """Gives the paths that this changed."""
    record_delivered(home, store, goal)
    snapshots = Snapshots(home, Path(known(goal.dir)))
    landed = deliver(snapshots, outputs, _key(goal))
    _record(store, snapshots, goal, turn, landed)
    return [readable(path) for path, *_ in snapshots.trees.compare(landed.before, landed.after)]


def record_delivered(home: Home, store: Store, goal: Goal) -> None:
    """Outputs that landed just before a crash. Nothing else knows the owner's files that they replaced."""
    if goal.dir and goal.machine == home.machine:
        snapshots = Snapshots(home, Path(goal.dir))
        if landed := snapshots.landings.landed(_key(goal)):
            _record(store, snapshots, goal, _RECOVERED, landed)


def require_unedited(store: Store, goal: Goal, outputs: Mapping[bytes, Entry]) -> None:
    """Refuse outputs that would replace what the owner has written since the goal began, until they agree."""
    if outputs and (
        edited := written_since(Path(known(goal.dir)), outputs, store.read(moves.unaware_since, goal))
    ):
        message = "the goal's outputs would replace {}, which you changed meanwhile; keep a copy, {}"
        if goal.worktree:
            go_on = Action(Phrase("then remove it and apply again"), "then apply with --overwrite")
        else:
            go_on = Action(
                Phrase("then resume to have it replaced"),
                "then `longwatch goal resume {}` replaces it",
                goal.id,
            )
        raise Conflict(Code.OUTPUT_EDITED, message, listed(edited), go_on)


def deliver_kept_outputs(home: Home, store: Store, goal: Goal) -> list[str]:
    outputs = kept_outputs(home, store, goal)
    return deliver_outputs(home, store, goal, _APPLY, outputs) if outputs else []


def kept_outputs(home: Home, store: Store, goal: Goal) -> dict[bytes, Entry]:
    """Those of a goal on a branch, unless they are in the folder already."""
    delivered = store.read(spans.list_spans, goal.id, goal.dir)
    this_round = any(span.turn and span.number > (goal.round.span if goal.round else 0) for span in delivered)
    if (kept := goal.closing.outputs) is None or (this_round and not spans.is_undone(delivered)):
        return {}
    return Snapshots(home, Path(known(goal.dir))).trees.described(kept)


def _record(store: Store, snapshots: Snapshots, goal: Goal, turn: str, landed: Landed) -> None:
    store.write(spans.record_span, goal.id, turn, known(goal.dir), landed.before, landed.after)
    snapshots.landings.forget(_key(goal))


def _key(goal: Goal) -> str:
    return f"outputs {goal.id} {goal.created}"  # another store may have had a goal of that id
