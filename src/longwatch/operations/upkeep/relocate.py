"""Bringing a lost machine's work to this one: the part that must look at folders."""

import os

from longwatch.core.base import workspaces
from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal
from longwatch.core.upkeep import relocation
from longwatch.core.upkeep.relocation import Adopted
from longwatch.errors import Code, NotFound
from longwatch.home import Home
from longwatch.operations.prepare_folder import current_path, existing_folder, manual_start
from longwatch.store.database import Store
from longwatch.store.transaction import Transaction
from longwatch.texts import Action


def restart_goal(
    home: Home, store: Store, actor: Actor, id: str, dir: str | None = None, keep_done: bool = False
) -> Goal:
    def restart(tx: Transaction) -> Goal:
        folder = existing_folder(dir) if dir else _usual_folder(tx, home, get(tx, Goal, id), keep_done)
        goal = relocation.restart_goal(tx, actor, id, home.machine, folder, current_path(), keep_done)
        return _observed(tx, home, goal)

    actor.require("restart a goal")
    return store.write(restart)


def adopt_machine(home: Home, store: Store, actor: Actor, machine: str) -> Adopted:
    def adopt(tx: Transaction) -> Adopted:
        present = set(filter(os.path.isdir, relocation.holdings(tx, machine).dirs))
        adopted = relocation.adopt(tx, actor, machine, home.machine, present, current_path())
        for id in adopted.goals:
            _observed(tx, home, get(tx, Goal, id))
        return adopted

    return store.write(adopt)


def _usual_folder(tx: Transaction, home: Home, goal: Goal, keep_done: bool) -> str | None:
    """The folder to restart in, or None to leave that to whichever runner has the workspace."""
    if goal.workspace and (folder := workspaces.folder_on(tx, goal.workspace, home.machine)):
        return None if goal.worktree else existing_folder(folder.dir)
    elsewhere = "SELECT 1 FROM folders WHERE workspace = ? AND machine <> ?"
    if not (goal.manual or keep_done) and tx.value(elsewhere, goal.workspace, goal.machine):
        return None
    if goal.dir and not os.path.isdir(goal.dir):
        raise NotFound(
            Code.NO_FOLDER,
            "this machine has no folder {}; {}",
            goal.dir,
            Action(None, "name another with --dir"),
        )
    return goal.dir


def _observed(tx: Transaction, home: Home, goal: Goal) -> Goal:
    """Record a manual goal's files in this transaction, so that protection never lapses."""
    return tx.update(goal, start=manual_start(home, goal))
