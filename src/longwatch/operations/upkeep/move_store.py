"""Restoring, moving and joining a store, with the rules that keep work and secrets safe meanwhile."""

import asyncio
import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from longwatch.core.turns import turns
from longwatch.core.upkeep import after_restore
from longwatch.errors import Code, Conflict, Invalid, Unavailable
from longwatch.home import Home
from longwatch.operations.upkeep.recover import recover_dead, retire_silent
from longwatch.store import backup
from longwatch.store import move as moving
from longwatch.store.backup_writer import Backup
from longwatch.store.database import URL_VARIABLE, Store, backend_at, home_url
from longwatch.store.sqlite import Sqlite
from longwatch.store.tables import Progress
from longwatch.store.transaction import Transaction
from longwatch.store.withdrawals import withdrawals
from longwatch.texts import Phrase
from longwatch.workspace.git import locked

_LOCAL = re.compile(r"|[/@].*|localhost|127[.\d]+|::1")  # a Unix socket, or loopback


def restore(home: Home, store: Store, file: Path, progress: Progress | None) -> tuple[Backup, list[str]]:
    """Fill an empty store from a backup. Also gives the other machines that its work is tied to."""
    names = [path.name for path in (*home.work.glob("*/*"), *home.state.glob("checkouts/*"))]
    settle = partial(
        after_restore.settle, here=home.machine, names_on_disk=names, withdrawn=withdrawals(home)
    )
    return backup.restore(store, file, settle, progress)


def move(home: Home, source: Store, url: str, progress: Progress | None) -> moving.Moved:
    require_tls_choice(url)
    if source.backend.name == backend_at(url).name and _has_own_store(home):
        # The variable was set ahead of the move. What is to be moved is the store that it now hides.
        source = Store(backend_at(home_url(home)), home=home)
    with closing(source), locked(home.state / "move.lock"):
        if source.backend.name != backend_at(url).name:
            asyncio.run(_recover(home, source))
        return moving.move(home, source, url, _require_idle, progress)


def join(home: Home, url: str) -> str:
    require_tls_choice(url)
    if _has_own_store(home) and not (own := backend_at(home_url(home))).shared:
        with closing(Store(own, home=home)) as store, _unless_moved():
            work = "SELECT id FROM goals UNION ALL SELECT id FROM conversations LIMIT 1"
            if own.name != backend_at(url).name and store.read(lambda tx: tx.value(work)):
                cause = Phrase(
                    "this machine has goals or chats of its own in {}, which it would lose sight of", own.name
                )
                message = "{}; join from a new LONGWATCH_HOME, or move that file aside"
                raise Conflict(Code.NOT_EMPTY, message, cause)
    return moving.join(home, url)


def notes_on(url: str) -> list[str]:
    """What the owner must still do, now that the home points at `url`."""
    if (given := os.environ.get(URL_VARIABLE)) and given != url:
        return [f"{URL_VARIABLE} is set, and overrides this: unset it, here and in the service."]
    return []


def require_tls_choice(url: str) -> None:
    """Refuse a remote URL with no `sslmode`: whoever poses as the store can run commands here."""
    given = {"host": os.getenv("PGHOST", "")} | getattr(backend_at(url), "parameters", {})
    hosts = (given.get("hostaddr") or given["host"]).split(",")
    chosen = "sslmode" in given or given.get("sslrootcert") == "system" or "PGSSLMODE" in os.environ
    if backend_at(url).shared and not chosen and not all(map(_LOCAL.fullmatch, hosts)):
        raise Invalid(
            Code.NO_SSLMODE,
            "the URL would trust any server that answers; add ?sslmode=verify-full, "
            "or sslmode=disable on a network that you trust",
        )


def _has_own_store(home: Home) -> bool:
    own = backend_at(home_url(home))
    return not isinstance(own, Sqlite) or own.path.exists()


async def _recover(home: Home, store: Store) -> None:
    """Retire dead runners, so that their turns don't stand in the way of the move."""
    with _unless_moved():
        for runner in await recover_dead(home, store):
            if runner.machine != home.machine:
                await retire_silent(home, store, runner)


@contextmanager
def _unless_moved() -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        if error.code != Code.STORE_MOVED:
            raise


def _require_idle(tx: Transaction) -> None:
    for turn in turns.running_turns(tx):
        subject = turn.goal or turn.id
        message = "turn {} is running; wait for it, or run `longwatch stop {}`"
        raise Conflict(Code.RUNNING, message, turn.id, subject)
