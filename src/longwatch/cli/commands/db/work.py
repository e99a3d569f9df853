"""What `longwatch db` does around the store's own backup and move."""

import asyncio
import os
import re
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from longwatch.cli.session import Session
from longwatch.core.turns import turns
from longwatch.core.upkeep import restoring
from longwatch.errors import Code, Conflict, Invalid, Unavailable
from longwatch.operations.recover import recover_dead, retire_silent
from longwatch.store import backup
from longwatch.store import move as moving
from longwatch.store.database import URL_VARIABLE, Store, backend_at, home_url
from longwatch.store.sqlite import Sqlite
from longwatch.store.tables import Progress
from longwatch.store.transaction import Transaction
from longwatch.workspace.git import locked

_LOCAL = re.compile(r"|[/@].*|localhost|127[.\d]+|::1")  # a Unix socket, or loopback


@contextmanager
def progress_bar(session: Session) -> Iterator[Progress | None]:
    if session.json or not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress as Bars

    with Bars(console=Console(stderr=True), transient=True) as bars:
        bar = bars.add_task("Connecting", total=None)
        yield lambda step, done, total: bars.update(bar, description=step, completed=done, total=total)


def restore(session: Session, file: Path) -> tuple[backup.Backup, list[str]]:
    home = session.home
    names = [path.name for path in (*home.work.glob("*/*"), *home.state.glob("checkouts/*"))]
    with progress_bar(session) as progress:
        return backup.restore(
            session.store, file, lambda tx: restoring.settle(tx, home.machine, names), progress
        )


def move(session: Session, url: str) -> moving.Moved:
    require_tls_choice(url)
    home, source = session.home, session.store
    if source.backend.name == backend_at(url).name and _has_own_store(session):
        # The variable was set ahead of the move. What is to be moved is the store that it now hides.
        source = Store(backend_at(home_url(home)), home=home)
    with closing(source), locked(home.state / "move.lock"), progress_bar(session) as progress:
        if source.backend.name != backend_at(url).name:
            asyncio.run(_recover(session, source))
        return moving.move(home, source, url, _require_idle, progress)


def join(session: Session, url: str) -> str:
    require_tls_choice(url)
    if _has_own_store(session) and not (own := backend_at(home_url(session.home))).shared:
        with closing(Store(own, home=session.home)) as store, _unless_moved():
            work = "SELECT id FROM goals UNION ALL SELECT id FROM conversations LIMIT 1"
            if own.name != backend_at(url).name and store.read(lambda tx: tx.value(work)):
                cause = (
                    f"this machine has goals or chats of its own in {own.name}, which it would lose sight of"
                )
                raise Conflict(
                    Code.NOT_EMPTY, f"{cause}; join from a new LONGWATCH_HOME, or move that file aside"
                )
    return moving.join(session.home, url)


def notes_on(url: str) -> list[str]:
    """What the owner must still do, now that the home points at `url`."""
    if (given := os.environ.get(URL_VARIABLE)) and given != url:
        return [f"{URL_VARIABLE} is set, and overrides this: unset it, here and in the service."]
    return []


def require_tls_choice(url: str) -> None:
    """By default libpq trusts whatever answers, and whoever poses as the store can run commands here."""
    given = {"host": os.getenv("PGHOST", "")} | getattr(backend_at(url), "parameters", {})
    hosts = (given.get("hostaddr") or given["host"]).split(",")
    chosen = "sslmode" in given or given.get("sslrootcert") == "system" or "PGSSLMODE" in os.environ
    if backend_at(url).shared and not chosen and not all(map(_LOCAL.fullmatch, hosts)):
        raise Invalid(
            Code.NO_SSLMODE,
            "the URL would trust any server that answers; add ?sslmode=verify-full, "
            "or sslmode=disable on a network that you trust",
        )


def _has_own_store(session: Session) -> bool:
    own = backend_at(home_url(session.home))
    return not isinstance(own, Sqlite) or own.path.exists()


async def _recover(session: Session, store: Store) -> None:
    """A turn whose runner has died must not stand in the way."""
    with _unless_moved():
        for runner in await recover_dead(session.home, store):
            if runner.machine != session.home.machine:
                await retire_silent(session.home, store, runner)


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
        raise Conflict(
            Code.RUNNING, f"turn {turn.id} is running; wait for it, or run `longwatch stop {subject}`"
        )
