"""The processes that take turns, and what becomes of their work when they go."""

from collections.abc import Sequence, Set

from longwatch.core.base import attention, workspaces
from longwatch.core.base.model import Goal, Runner, Turn
from longwatch.core.goals import readiness
from longwatch.core.turns import spending, turns
from longwatch.errors import Code, Conflict
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction


def register(
    tx: Transaction, machine: str, pid: int, born: float, serving: bool, hosts: Sequence[str], lease: float
) -> Runner:
    id = f"r{tx.number('r')}"
    tx.emit(EventKind.RUNNER_STARTED, runner=id, machine=machine)
    if serving:
        attention.clear(tx, "machine", machine)
    return tx.insert(
        Runner(
            id=id,
            machine=machine,
            pid=pid,
            born=born,
            serving=serving,
            hosts=tuple(hosts),
            seen=tx.now,
            expires=tx.now + lease,
        )
    )


def present(tx: Transaction, id: str) -> Runner:
    """Give the runner, unless it was retired. A lapsed lease is no bar, so a machine that slept goes on."""
    if runner := tx.first(Runner, "id = ?", id):
        return runner
    raise _retired()


def renew(tx: Transaction, id: str, lease: float) -> None:
    """Extend the lease. This and `retire` are each one statement on one row, so it may be written aside."""
    if not tx.run("UPDATE runners SET seen = ?, expires = ? WHERE id = ?", tx.now, tx.now + lease, id):
        raise _retired()


def offer(tx: Transaction, id: str, hosts: Sequence[str], channels: Sequence[str]) -> None:
    """Say what this runner can run now."""
    tx.update(present(tx, id), hosts=tuple(hosts), channels=tuple(channels))
    tx.emit(EventKind.RUNNER_CHANGED, runner=id)


def drop_unheard(tx: Transaction, id: str, known: Set[str]) -> None:
    """End the turns that the store gave this runner in a commit whose answer was lost on the way."""
    for turn in tx.column("SELECT id FROM turns WHERE state = 'running' AND runner = ?", id):
        if turn not in known:
            _interrupt(tx, turn)


def retire(tx: Transaction, id: str, only_if_expired: bool = False, crashed: bool = True) -> None:
    """Remove a runner whose agents are gone, and end its turns. Chat turns are reported, never rerun."""
    sql = "DELETE FROM runners WHERE id = ? AND (? OR expires <= ?) RETURNING machine, seen"
    if not (gone := tx.rows(sql, id, not only_if_expired, tx.now)):
        return
    machine, seen = gone[0]
    for turn in tx.all(Turn, "state = 'running' AND runner = ?", id):
        if crashed:
            spending.charge_lost_response(tx, turn, seen)
        _interrupt(tx, turn.id, at=seen if crashed else None)
    tx.run("UPDATE conversations SET runner = NULL WHERE runner = ?", id)
    tx.run("UPDATE goals SET runner = NULL WHERE state IN ('active', 'paused') AND runner = ?", id)
    tx.emit(EventKind.RUNNER_ENDED, runner=id, machine=machine, crashed=crashed)


def hold_goal(tx: Transaction, runner_id: str, goal_id: str) -> Goal:
    """Keep a goal's next turns for this runner, whose terminal and environment the owner chose."""
    goal, runner = readiness.unfinished_goal(tx, goal_id), present(tx, runner_id)
    if goal.manual:
        message = "goal {} is manual; work it with `longwatch todo claim {}`"
        raise Conflict(Code.MANUAL, message, goal.id, goal.id)
    if goal.machine not in (None, runner.machine):
        message = (
            "goal {}'s files are on {}; run it there, or if that machine is gone, `longwatch goal restart {}`"
        )
        raise Conflict(Code.OTHER_MACHINE, message, goal.id, goal.machine, goal.id)
    if goal.dir is None and not workspaces.folder_on(tx, goal.workspace, runner.machine):
        message = "this machine lacks workspace {}; add it here first"
        raise Conflict(Code.OTHER_MACHINE, message, goal.workspace)
    if goal.runner not in (None, runner.id):
        message = "another `run` has goal {}; watch it with `longwatch log {} --follow`"
        raise Conflict(Code.RUNNING, message, goal.id, goal.id)
    return tx.update(goal, runner=runner.id)


def hold_conversation(tx: Transaction, runner: str, conversation: str) -> None:
    """Keep a chat's turns for this runner, unless another runner or machine has it."""
    free = "id = ? AND runner IS NULL AND (machine IS NULL OR machine = ?)"
    tx.run(
        f"UPDATE conversations SET runner = ? WHERE {free}", runner, conversation, present(tx, runner).machine
    )


def release_conversation(tx: Transaction, runner: str, conversation: str) -> None:
    idle = "NOT EXISTS (SELECT 1 FROM turns WHERE conversation = conversations.id AND state = 'running')"
    if tx.run(
        f"UPDATE conversations SET runner = NULL WHERE id = ? AND runner = ? AND {idle}", conversation, runner
    ):
        tx.emit(EventKind.CONVERSATION_RELEASED, conversation=conversation)


def list_runners(tx: Transaction) -> list[Runner]:
    return tx.all(Runner, "TRUE ORDER BY machine, born")


def _interrupt(tx: Transaction, turn: str, at: float | None = None) -> None:
    from longwatch.core.goals import attempts  # a dozen modules that `status` never needs

    attempts.end_goal_turn(tx, turn, turns.Ending(error=turns.INTERRUPTED, at=at), None)


def _retired() -> Conflict:
    message = "another runner took over this one's work while it was out of reach; start again"
    return Conflict(Code.RUNNER_RETIRED, message)
