"""Sleeping until the next schedule is due, and trying the commands that schedules depend on."""

import asyncio
import time
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from longwatch.core.base import workspaces
from longwatch.core.goals.monitors import PROBE_SECONDS
from longwatch.core.schedules import firings
from longwatch.core.schedules.firings import Probe
from longwatch.errors import Code, Conflict, LongwatchError, NotFound, Unavailable
from longwatch.operations.confining import confine, describe
from longwatch.runner.context import Context
from longwatch.runner.loop import Runner
from longwatch.sandbox.commands import run_command
from longwatch.store.kinds import EventKind
from longwatch.tasks import background, retrying, wait_at_most
from longwatch.workspace.layers.hiding import Hiding

_MATTERS = (EventKind.SCHEDULE_ADDED, EventKind.SCHEDULE_CHANGED, "workspace.", EventKind.RUNNER_ENDED)
_NAP = 30  # the loop's clock stands still while the machine sleeps, so a long wait looks at the wall clock


async def keep_schedules(runner: Runner) -> None:
    await _Scheduler(runner.context).run()


class _Scheduler:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._changed = asyncio.Event()
        self._slots = asyncio.Semaphore(8)

    async def run(self) -> None:
        def passes(error: Exception) -> bool:
            return isinstance(error, Unavailable | Conflict)  # the runner mends these, or ends the service

        async with background(self._listen(self._context.feed.last)) as tasks:
            while True:
                for probe in await retrying("keeping schedules", self._fire_when_due, passes):
                    tasks.create_task(self._probe(probe))

    async def _fire_when_due(self) -> list[Probe]:
        """Wait for the next due time and fire it. Gives the commands that must be tried first."""
        context = self._context
        while True:
            self._changed.clear()
            wait = await context.store.aread(firings.seconds_to_next, context.id)
            if wait is not None and wait <= 0:
                return await context.persist(firings.take_due, context.id)
            await self._sleep(until=time.time() + (wait or float("inf")))

    async def _listen(self, after: int) -> None:
        async for events in self._context.feed.follow(after):
            if any(event.kind.startswith(_MATTERS) for event in events):
                self._changed.set()

    async def _sleep(self, until: float) -> None:
        while not self._changed.is_set() and (left := until - time.time()) > 0:
            await wait_at_most(min(left, _NAP), self._changed)

    async def _probe(self, probe: Probe) -> None:
        try:
            async with self._slots:
                verdict, output = await self._try(probe)
        except (LongwatchError, OSError) as error:
            verdict, output = "failed", str(error)
        await self._context.persist(firings.report, probe, verdict, output)
        self._changed.set()

    async def _try(self, probe: Probe) -> tuple[Literal["met", "unmet", "failed"], str]:
        """Run a schedule's command in the owner's folder. It may write there only if the run itself may."""
        home, spec = self._context.home, probe.schedule.spec
        goal, dir, path = spec.goal, spec.goal.dir, spec.goal.path
        if dir is None:
            folder = await self._context.store.aread(workspaces.folder_on, goal.workspace, home.machine)
            if folder is None:
                raise NotFound(Code.NO_WORKSPACE, "workspace {} was removed; add it again", goal.workspace)
            dir, path = folder.dir, folder.path
        confinement = confine(home, probe.schedule.id, Path(dir), path, goal.access, write=True)
        confinement = replace(
            confinement, write=not goal.worktree, hide=Hiding(Path(dir), goal.hide).with_caches()
        )
        ran = await run_command(spec.when or "", confinement, timeout=PROBE_SECONDS)
        verdict: Literal["met", "unmet"] = "met" if ran.passed else "unmet"
        return verdict if ran.started and not ran.timed_out else "failed", describe(ran, PROBE_SECONDS)
