"""The service: one runner for all work, and the doors onto it."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, NoReturn

from longwatch import __version__, deferred
from longwatch.channels.registry import serve_channels
from longwatch.channels.shared.alerts import run_alerts
from longwatch.cli import service_variables
from longwatch.cli.commands.serve.log import start_logging
from longwatch.cli.output import answer
from longwatch.cli.session import Session
from longwatch.cli.signals import signalled
from longwatch.github.service import follow_github
from longwatch.runner.loop import Runner, open_runner
from longwatch.runner.scheduler import keep_schedules
from longwatch.tasks import background, log

if TYPE_CHECKING:
    from longwatch.web.server import Ready

_PARTS = (serve_channels, run_alerts, keep_schedules, follow_github)
_LONGEST_PAUSE = 60.0


async def serve(
    session: Session, listen: str, port: int, allowed: Sequence[str] = (), installed: bool = False
) -> None:
    if installed:
        service_variables.restore(session.home)
    deferred.add("web")
    from longwatch.web.server import open_web

    logged = start_logging(session.home, to_terminal=not installed)
    stopping = signalled()
    async with (
        open_runner(session.home, session.settings, session.store, serving=True, held=True) as runner,
        open_web(runner, listen, port, allowed) as ready,
        background(*(keep_running(part, runner) for part in _PARTS)),
    ):
        runner.begin()  # only now: a `serve` that can't have its port must not take a turn and drop it
        log.info("longwatch %s is serving at %s as runner %s", __version__, ready.url, runner.context.id)
        answer(session, ready, f"{_welcome(ready)}\nThe log is {logged}.")
        await stopping.wait()
        log.info("shutting down")


def _welcome(ready: "Ready") -> str:
    serving = f"longwatch is serving at {ready.url}"
    if sys.stdout.isatty():
        return f"{serving}. Ctrl-C ends it.\n\nOpen this link to log in. It works once:\n  {ready.link}\n"
    return f"{serving}. To log in, run `longwatch token link`."  # this output is a log, and the link a secret


async def keep_running(part: Callable[[Runner], Awaitable[object]], runner: Runner) -> NoReturn:
    """Run one part of the service, and restart it if it fails, so that the turns and other parts go on."""
    clock, pause = asyncio.get_running_loop().time, 0.5
    while True:
        began = clock()
        try:
            await part(runner)
        except Exception:
            log.exception("%s failed, and starts again", part.__name__)
        pause = 1 if clock() - began > _LONGEST_PAUSE else min(pause * 2, _LONGEST_PAUSE)
        await asyncio.sleep(pause)
