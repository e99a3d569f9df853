"""Deleting the branch of a goal or a conversation. The owner's folder stays as it is."""

from pathlib import Path

from msgspec import Struct

from longwatch.core.base.actors import Actor
from longwatch.core.base.goal_parts import Move
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Conversation, Goal
from longwatch.core.goals.owners import moves
from longwatch.core.turns import conversations
from longwatch.errors import Code, Conflict
from longwatch.home import Home
from longwatch.operations.changes import conversation_branch, require_here
from longwatch.operations.stopping import wait_for_stop
from longwatch.store.database import Store
from longwatch.workspace.guests import GuestCheckout
from longwatch.workspace.repository import Repository
from longwatch.workspace.worktrees import Worktree


class Discarded(Struct, frozen=True):
    id: str
    branch: str
    commit: str  # from which `git branch` brings it back, until git collects it


def discard_goal(home: Home, store: Store, actor: Actor, id: str) -> Discarded:
    actor.require("discard a branch")
    wait_for_stop(home, store, id, saved=True)
    require_here(home, goal := store.read(get, Goal, id))
    if goal.branch is None or goal.dir is None:
        raise Conflict(Code.NO_BRANCH, "goal {} has no branch to discard; undo its changes instead", goal.id)
    if goal.ended is None:
        raise Conflict(Code.NOT_DONE, "goal {} has not ended; cancel it first", goal.id)
    commit = _delete(Worktree(home, Path(goal.dir), goal.id), goal.dir, goal.branch)
    store.write(
        moves.record, goal.id, Move(kind="discarded", folder=goal.dir, branch=goal.branch, commit=commit)
    )
    return Discarded(goal.id, goal.branch, commit)


def discard_conversation(home: Home, store: Store, actor: Actor, id: str) -> Discarded:
    """Its next message starts a new branch, from the owner's newest commit."""
    actor.require("discard a branch")
    wait_for_stop(home, store, id, saved=True)
    chat = store.read(get, Conversation, id)
    dir, branch = conversation_branch(home, chat)
    store.read(conversations.require_idle, chat.id)
    commit = _delete(chat_checkout(home, chat, dir), dir, branch)
    move = Move(kind="discarded", folder=dir, branch=branch, commit=commit)
    store.write(conversations.record_move, chat.id, move, True)
    return Discarded(chat.id, branch, commit)


def chat_checkout(home: Home, chat: Conversation, dir: str) -> Worktree | GuestCheckout:
    return (GuestCheckout if chat.access.guest else Worktree)(home, Path(dir), chat.id)


def _delete(checkout: Worktree | GuestCheckout, dir: str, branch: str) -> str:
    repository = Repository.require(Path(dir))
    repository.tip(branch)  # which refuses one that is gone
    if not checkout.remove():
        message = "{} holds work that is not on the branch, so nothing was discarded; move that away first"
        raise Conflict(Code.UNCOMMITTED_WORK, message, checkout.root)
    return repository.delete_branch(branch)
