"""Bringing a goal's or a conversation's branch into the owner's checkout."""

from pathlib import Path

from msgspec.structs import asdict, replace

from longwatch.core.base.actors import Actor
from longwatch.core.base.goal_parts import Move
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Conversation, Goal, GoalState
from longwatch.core.goals.evidence import HIDDEN
from longwatch.core.goals.final.checks import for_other_files
from longwatch.core.goals.owners import hidden, moves
from longwatch.core.turns import conversations, turns
from longwatch.errors import Code, Conflict
from longwatch.home import Home
from longwatch.operations.changes import conversation_branch, moved_after_end, require_here
from longwatch.operations.delivery import deliver_kept_outputs, kept_outputs, require_unedited
from longwatch.operations.discard import chat_checkout
from longwatch.operations.messages import chat_message, goal_message
from longwatch.operations.stopping import wait_for_stop
from longwatch.store.database import Store
from longwatch.tasks import on_thread
from longwatch.text import clip, one_line
from longwatch.texts import Action, Phrase, joined
from longwatch.texts.actions import Do
from longwatch.workspace.applying import Merge, Unmerged, branch_subjects
from longwatch.workspace.git import listed
from longwatch.workspace.repository import Repository


class Applied(Goal, frozen=True, kw_only=True):
    applied: list[str]  # the paths that changed
    warning: str | None = None  # that the branch was moved after the end, or that commits are unsigned


class AppliedConversation(Conversation, frozen=True, kw_only=True):
    applied: list[str]
    warning: str | None = None


async def apply_goal(
    home: Home,
    store: Store,
    actor: Actor,
    id: str,
    unfinished: bool = False,
    squash: bool = False,
    *,
    unchecked: bool = False,
    overwrite: bool = False,
) -> Applied:
    """Put the goal's branch and outputs in the owner's checkout, if its checks pass on the result.

    With `overwrite`, outputs replace files that the owner has changed since the goal began.
    """
    actor.require("apply a goal")
    goal, merge = await on_thread(_plan, home, store, id, unfinished, squash)
    move, altered = _applying(known(goal.dir), merge, squash), await on_thread(moved_after_end, home, goal)

    def require_room() -> None:
        store.read(turns.require_no_writer, home.machine, move.folder)
        if not overwrite:
            require_unedited(store, goal, kept_outputs(home, store, goal))

    def land(checked: bool) -> Applied:
        require_room()
        merged = merge.land()
        applied = list(merged.paths)
        try:
            applied += deliver_kept_outputs(home, store, goal)
        finally:  # the branch is merged, whatever becomes of the outputs
            moved = store.write(moves.record, goal.id, replace(move, files=len(applied), checked=checked))
        warning = joined("; ", [altered, merged.warning]) or None
        return Applied(**asdict(moved), applied=applied, warning=warning)

    # Nobody expects the checks of an unfinished goal to pass.
    if unchecked or goal.state is not GoalState.DONE:
        return await on_thread(land, False)
    await on_thread(require_room)
    return await on_thread(land, await _check(home, store, goal, merge, move, bool(altered)))


def _plan(home: Home, store: Store, id: str, unfinished: bool, squash: bool) -> tuple[Goal, Merge]:
    wait_for_stop(home, store, id, saved=True)
    goal = store.read(get, Goal, id)
    if goal.branch is None or goal.dir is None:
        message = "goal {} has no branch; its changes, if any, are in its folder already"
        raise Conflict(Code.NO_BRANCH, message, goal.id)
    if goal.state is not GoalState.DONE and not unfinished:
        message = "goal {} is {}, so its branch is unverified; {}"
        raise Conflict(
            Code.NOT_DONE,
            message,
            goal.id,
            Phrase(goal.state),
            Action(Phrase("let it finish first"), "add --unfinished to take it"),
        )
    require_here(home, goal)
    _require_base(goal, Path(goal.dir))
    whole = None
    if squash:
        title = goal.objective if goal.state is GoalState.DONE else f"Unfinished: {goal.objective}"
        whole = goal_message(home, goal, title, _steps(goal.dir, goal.branch) or goal.summary or "")
    store.read(turns.require_no_writer, home.machine, goal.dir)
    try:
        return goal, Merge(home, Path(goal.dir), goal.branch, whole)
    except Unmerged as error:
        if goal.ended is None:
            raise
        store.write(moves.record, goal.id, Move(kind="refused", folder=goal.dir, failure=error.cause))
        mend = "send it back with `longwatch goal mend {}`, or run `git merge {}` yourself"
        way_on = Action(Do.MEND, mend, goal.id, goal.branch)
        raise Conflict(error.code, "{}; {}", error.cause, way_on) from error


async def _check(home: Home, store: Store, goal: Goal, merge: Merge, move: Move, altered: bool) -> bool:
    """Run the goal's checks on what the folder would hold. False if there are none, or no change.

    An `altered` branch may bring no change because it has lost the work.
    """
    from longwatch.operations.rounds.files import clear_away
    from longwatch.operations.verifying.owners_files import run_on_merge  # the sandbox is slow to load

    edits, outputs = await on_thread(merge.foresee), await on_thread(kept_outputs, home, store, goal)
    checks = await store.aread(for_other_files, goal)
    if not (checks and (edits or outputs or altered)):
        return False
    try:
        verdict = await run_on_merge(home, store, goal, checks, edits, outputs, merge.advance)
    finally:
        await on_thread(clear_away, home, store, goal.id)
    if verdict.touched:
        message = "{} changed while the checks ran, so nothing was applied; try again"
        raise Conflict(Code.BUSY, message, listed(verdict.touched))
    if failed := verdict.failed:
        failure = clip(verdict.failure or "", 4000)
        if failed.command == HIDDEN:  # that failure is worded for the agent
            failure = Phrase("a hidden check fails; {}", hidden.see_output(goal.id))
        refused = replace(move, kind="refused", checked=True, failure=failure)
        await store.awrite(moves.record, goal.id, refused)
        error = Conflict(
            Code.CHECK_FAILED,
            "nothing was applied: `{}` fails on {} merged with your files; {}",
            one_line(failed.command, 200),
            goal.id,
            moves.ways_on(goal.id),
        )
        error.output = failure if failed.command == HIDDEN else verdict.failure
        raise error
    return True


def apply_conversation(
    home: Home, store: Store, actor: Actor, id: str, squash: bool = False
) -> AppliedConversation:
    """Merge what a conversation's turns have committed into the owner's checkout. It can go on afterwards.

    Squashed commits must not come back with the next merge, so after `squash` it goes on on a new branch.
    """
    actor.require("apply a conversation")
    wait_for_stop(home, store, id, saved=True)
    chat, whole = store.read(get, Conversation, id), None
    dir, branch = conversation_branch(home, chat)
    if squash:
        store.read(conversations.require_idle, chat.id)
        whole = chat_message(chat, chat.title, _steps(dir, branch))
    store.read(turns.require_no_writer, home.machine, dir)
    merge = Merge(home, Path(dir), branch, whole)
    merged = merge.land()
    move = replace(_applying(dir, merge, squash), files=len(merged.paths))
    ends = squash and chat_checkout(home, chat, dir).remove()
    chat = store.write(conversations.record_move, chat.id, move, ends)
    return AppliedConversation(**asdict(chat), applied=merged.paths, warning=merged.warning)


def _applying(dir: str, merge: Merge, squash: bool) -> Move:
    return Move(kind="applied", folder=dir, branch=merge.into, commit=merge.head, squash=squash)


def _require_base(goal: Goal, folder: Path) -> None:
    """Merging would bring in the base's own commits too, which the goal's diff never showed."""
    if goal.base:
        owner = Repository.require(folder)
        start = (goal.start and goal.start.commit) or owner.revision(goal.base)
        if not owner.contains(owner.tip(), start):
            message = "goal {} began at {}, which your checkout lacks; switch to that, or merge it first"
            raise Conflict(Code.OTHER_BASE, message, goal.id, goal.base)


def _steps(dir: str, branch: str) -> str:
    """The commits that a squash stands for, if there are several."""
    subjects = branch_subjects(Path(dir), branch)
    return "\n".join(f"- {subject}" for subject in subjects) if len(subjects) > 1 else ""
