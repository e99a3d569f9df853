"""Bringing a goal's or a conversation's branch into the owner's checkout."""

from pathlib import Path

from msgspec.structs import asdict

from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Conversation, Goal, GoalState, Move
from longwatch.core.goals.owners import moves
from longwatch.core.turns import turns
from longwatch.errors import Code, Conflict
from longwatch.home import Home
from longwatch.operations.changes import conversation_branch, require_here
from longwatch.operations.delivery import deliver_kept_outputs
from longwatch.operations.messages import chat_message, goal_message
from longwatch.operations.stopping import wait_for_stop
from longwatch.store.database import Store
from longwatch.texts import Action, Phrase
from longwatch.workspace.applying import Merged, apply_branch, branch_subjects
from longwatch.workspace.commits import Message
from longwatch.workspace.repository import Repository
from longwatch.workspace.worktrees import current_branch


class Applied(Goal, frozen=True, kw_only=True):
    applied: list[str]  # the paths that changed
    warning: str | None = None  # that commits are unsigned, with the command that signs them


class AppliedConversation(Conversation, frozen=True, kw_only=True):
    applied: list[str]
    warning: str | None = None


def apply_goal(
    home: Home, store: Store, actor: Actor, id: str, unfinished: bool = False, squash: bool = False
) -> Applied:
    """Merge the goal's branch into the owner's checkout, and put its outputs there."""
    actor.require("apply a goal")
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
    merged = _apply(home, store, goal.dir, goal.branch, whole)
    applied = [*merged.paths, *deliver_kept_outputs(home, store, goal)]
    move = Move(kind="applied", folder=goal.dir, branch=current_branch(Path(goal.dir)), files=len(applied))
    goal = store.write(moves.record, goal.id, move)
    return Applied(**asdict(goal), applied=applied, warning=merged.warning)


def apply_conversation(
    home: Home, store: Store, actor: Actor, id: str, squash: bool = False
) -> AppliedConversation:
    """Merge what a conversation's turns have committed into the owner's checkout. It can go on afterwards."""
    actor.require("apply a conversation")
    wait_for_stop(home, store, id, saved=True)
    conversation = store.read(get, Conversation, id)
    dir, branch = conversation_branch(home, conversation)
    whole = chat_message(conversation, conversation.title, _steps(dir, branch)) if squash else None
    merged = _apply(home, store, dir, branch, whole)
    return AppliedConversation(**asdict(conversation), applied=merged.paths, warning=merged.warning)


def _apply(home: Home, store: Store, dir: str, branch: str, squash: Message | None) -> Merged:
    if writer := store.read(turns.writer_of, home.machine, dir):
        raise Conflict(Code.RUNNING, "turn {} is writing in {}; stop it or wait for it", writer, dir)
    return apply_branch(home, Path(dir), branch, squash)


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
