"""Which machine a goal or a conversation runs on. Once it has begun on one, it stays there."""

from typing import TypeVar

from longwatch.core.base import workspaces
from longwatch.core.base.model import Conversation, Goal, Runner
from longwatch.core.dispatch import absence, runners
from longwatch.core.goals.agents.lineup import everyone
from longwatch.store.transaction import Transaction

Placed = TypeVar("Placed", Goal, Conversation)


def place(tx: Transaction, runner: Runner, work: Placed) -> Placed | None:
    """Tie the work to this runner's machine. None if it belongs elsewhere."""
    if work.runner not in (None, runner.id) or work.machine not in (None, runner.machine):
        return None
    # Where no machine has the host, taking the work is how the owner learns what to install.
    # So it is where a terminal holds the work, which no other runner would then take.
    anyones = work.machine is None and work.runner is None
    if anyones and not has_hosts(runner, work) and _may_run_elsewhere(tx, runner, work):
        return None
    if work.dir is not None or work.workspace is None:
        return work if work.machine else tx.update(work, machine=runner.machine)
    folder = workspaces.folder_on(tx, work.workspace, runner.machine)
    if folder is None:
        return None
    absence.update_items(tx)  # it waits no longer for the workspace's other machines
    in_place = {"folder": folder.dir} if isinstance(work, Goal) and not work.worktree else {}
    return tx.update(work, machine=runner.machine, dir=folder.dir, path=folder.path, **in_place)


def has_hosts(runner: Runner, work: Goal | Conversation) -> bool:
    return all(
        agent.host in runner.hosts for agent in (everyone(work) if isinstance(work, Goal) else [work.agent])
    )


def machines_for(tx: Transaction, work: Goal | Conversation) -> list[str]:
    """The machines that have the work's files. For a steward's first turn, any that is up."""
    if work.machine:
        return [work.machine]
    if work.workspace is None:
        return tx.column("SELECT DISTINCT machine FROM runners")
    return tx.column("SELECT machine FROM folders WHERE workspace = ? ORDER BY machine", work.workspace)


def _may_run_elsewhere(tx: Transaction, runner: Runner, work: Goal | Conversation) -> bool:
    """Whether another machine has the work's hosts, or is down and so might."""
    serving = [other for other in runners.list_runners(tx) if other.serving]
    down = set(machines_for(tx, work)) - {runner.machine, *(other.machine for other in serving)}
    able = {other.machine for other in serving if has_hosts(other, work)}
    return bool(work.workspace and down) or not able.isdisjoint(machines_for(tx, work))


def awaits_machine(tx: Transaction, work: Goal | Conversation) -> bool:
    """Whether every machine that could run it is down. If so, the owner hears of it."""
    machines = machines_for(tx, work)
    if any(absence.is_up(tx, machine) for machine in machines):
        return False
    for machine in machines:
        absence.update_item(tx, machine)
    return True
