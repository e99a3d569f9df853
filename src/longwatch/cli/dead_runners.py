"""Retiring dead runners before a command reads, so that it never shows their turns as running."""

import os

from longwatch.cli.session import Session
from longwatch.core.dispatch import runners
from longwatch.store.transaction import Transaction


def retire_dead_runners(session: Session) -> None:
    """Retire this machine's dead runners, since no other runner may be left to do it."""
    if session.store.read(_any_in_doubt, session.home.machine):
        import asyncio

        from longwatch.operations.upkeep.recover import recover_dead

        asyncio.run(recover_dead(session.home, session.store))


def _any_in_doubt(tx: Transaction, machine: str) -> bool:
    here = [runner for runner in runners.list_runners(tx) if runner.machine == machine]
    return any(runner.expires <= tx.now or not _exists(runner.pid) for runner in here)


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
