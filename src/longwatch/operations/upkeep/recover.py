"""Taking over from runners that have died or gone silent."""

import os

import psutil

from longwatch.core.base.model import Runner, Turn
from longwatch.core.dispatch import runners
from longwatch.home import Home
from longwatch.sandbox.keeper import end_leftovers
from longwatch.sandbox.process_tree import is_running
from longwatch.store.database import Store
from longwatch.store.transaction import Transaction
from longwatch.tasks import on_thread


def born(pid: int) -> float:
    """When a process started, counted from boot: setting the clock does not change it."""
    return float(psutil.Process(pid).create_time() - psutil.boot_time())


async def recover_dead(home: Home, store: Store) -> list[Runner]:
    """Retire this machine's dead runners, their agents first. Gives the others whose leases have lapsed."""
    lapsed = []
    present, now = await store.aread(_runners_now)
    for runner in present:
        if runner.machine == home.machine and not _alive(runner):
            from longwatch.operations.tabs import settle_tabs  # crashes are rare

            await end_leftovers(home.state, runner.pid, runner.born)
            cut_short = await store.aread(_running_turns, runner.id)
            await on_thread(settle_tabs, home, store, cut_short, runner.seen)
            await store.awrite(runners.retire, runner.id)
            await on_thread(_land_abandoned, home, store, cut_short)
        elif runner.expires <= now:
            lapsed.append(runner)
    return lapsed


async def retire_silent(home: Home, store: Store, runner: Runner) -> None:
    """Retire a runner whose lease has lapsed. If it is frozen on this machine, end its agents first."""
    if runner.machine == home.machine and runner.pid != os.getpid():
        await end_leftovers(home.state, runner.pid, runner.born)
    await store.awrite(runners.retire, runner.id, only_if_expired=True)


def _running_turns(tx: Transaction, runner: str) -> set[str]:
    return {turn.id for turn in tx.all(Turn, "state = 'running' AND runner = ?", runner)}


def _land_abandoned(home: Home, store: Store, turns: set[str]) -> None:
    from longwatch.operations.upkeep.abandoned import land_abandoned  # slow to load, and seldom needed

    land_abandoned(home, store, lambda turn: turn.id in turns)


def _runners_now(tx: Transaction) -> tuple[list[Runner], float]:
    return runners.list_runners(tx), tx.now


def _alive(runner: Runner) -> bool:
    try:
        return is_running(runner.pid) and abs(born(runner.pid) - runner.born) < 2
    except psutil.NoSuchProcess:
        return False
