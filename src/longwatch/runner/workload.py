"""What one runner has going: its turns' jobs, its probes and its idle hosts. It sees each to its end."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from longwatch.core.goals.monitors import Monitor
from longwatch.errors import LongwatchError
from longwatch.runner.chat.warm import WarmHosts
from longwatch.runner.context import Context, log
from longwatch.runner.goal.job import GoalJob
from longwatch.runner.goal.probes import probe
from longwatch.runner.turn.job import Job


class Crew:
    """`ended` hears of each task's goal, and whether the task failed to store its end."""

    def __init__(self, context: Context, capped: bool, ended: Callable[[str | None, bool], None]) -> None:
        self.jobs: dict[str, Job] = {}
        self.hosts = WarmHosts(context)
        self._context, self._capped, self._ended = context, capped, ended
        self._tasks: set[asyncio.Task[None]] = set()
        self._probes: dict[asyncio.Task[None], str] = {}
        self._probe_slots = asyncio.Semaphore(8)

    def has_room(self) -> bool:
        return not self._capped or len(self.jobs) < self._context.settings.max_hosts

    def has_room_for_goal(self) -> bool:
        """Goals leave a quarter of the hosts free, so that a chat never waits behind an hour of work."""
        cap = self._context.settings.max_hosts
        working = sum(isinstance(job, GoalJob) for job in self.jobs.values())
        return not self._capped or (self.has_room() and working < max(1, cap - max(1, cap // 4)))

    async def start(self, job: Job) -> None:
        self.jobs[job.turn.id] = job
        log.info("turn %s of %s started", job.turn.id, job.turn.goal or job.turn.conversation)
        cap = self._context.settings.max_hosts
        try:
            while self._capped and self.hosts and len(self.jobs) + len(self.hosts) > cap:
                await self.hosts.close_oldest()
        finally:
            self._spawn(job.run(), job.turn.goal).add_done_callback(lambda _: self.jobs.pop(job.turn.id))

    def start_probe(self, monitor: Monitor) -> None:
        task = self._spawn(probe(self._context, monitor, self._probe_slots), monitor.goal)
        self._probes[task] = monitor.goal

    def end_probes(self, goal: str | None = None) -> None:
        """One goal's, or all."""
        for task, whose in self._probes.items():
            if goal in (None, whose) and not task.cancelling():
                task.cancel()

    async def abandon(self) -> None:
        """End every process of ours. Their turns are reported as interrupted once the store can be told."""
        for job in self.jobs.values():
            job.abort()
        self.end_probes()
        await self.hosts.end_all()

    async def until_idle(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _spawn(self, work: Coroutine[Any, Any, None], goal: str | None) -> asyncio.Task[None]:
        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            self._probes.pop(task, None)
            if error := None if task.cancelled() else task.exception():
                ours = not isinstance(error, LongwatchError)
                log.error("a turn's end was not stored: %s", error, exc_info=ours and error)
            self._ended(goal, error is not None)

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(ended)
        return task
