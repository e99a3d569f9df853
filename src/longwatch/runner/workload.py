"""What one runner has going: its turns' jobs, its probes and its idle hosts."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from weakref import WeakKeyDictionary, WeakSet

from longwatch.core.goals.monitors import Monitor
from longwatch.runner.context import Context
from longwatch.runner.goal.job import GoalJob
from longwatch.runner.goal.probes import probe
from longwatch.runner.turn.job import Job
from longwatch.runner.warm import WarmHosts
from longwatch.tasks import log, log_failure


class Workload:
    """Runs jobs and probes in `tasks`. `ended` hears each one's goal, and whether storing its end failed."""

    def __init__(
        self,
        context: Context,
        capped: bool,
        tasks: asyncio.TaskGroup,
        ended: Callable[[str | None, bool], None],
    ) -> None:
        self.jobs: dict[str, Job] = {}
        self.hosts = WarmHosts(context)
        self._context, self._capped, self._tasks, self._ended = context, capped, tasks, ended
        self._running: WeakSet[asyncio.Task[None]] = WeakSet()
        self._probes: WeakKeyDictionary[asyncio.Task[None], str] = WeakKeyDictionary()
        self._probe_slots = asyncio.Semaphore(8)

    def has_room(self) -> bool:
        return not self._capped or len(self.jobs) < self._context.settings.max_hosts

    def has_room_for_goal(self) -> bool:
        """Whether a goal's turn may start. A quarter of the hosts stay free, so that chats need not wait."""
        cap = self._context.settings.max_hosts
        working = sum(isinstance(job, GoalJob) for job in self.jobs.values())
        return not self._capped or (self.has_room() and working < max(1, cap - max(1, cap // 4)))

    async def start(self, job: Job) -> None:
        self.jobs[job.turn.id] = job
        log.info("turn %s of %s started", job.turn.id, job.turn.goal or job.turn.conversation)
        cap = self._context.settings.max_hosts
        try:
            while self._capped and self.hosts and self._processes_with(job) > cap:
                await self.hosts.close_oldest()
        finally:
            self._spawn(partial(self._run_job, job), job.turn.goal)

    def _processes_with(self, job: Job) -> int:
        """The hosts that there will be, given that this job takes over its goal's idle one."""
        return len(self.jobs) + len(self.hosts) - bool(job.turn.goal and job.turn.goal in self.hosts)

    def start_probe(self, monitor: Monitor) -> None:
        task = self._spawn(partial(probe, self._context, monitor, self._probe_slots), monitor.goal)
        self._probes[task] = monitor.goal

    def end_probes(self, goal: str | None = None) -> None:
        """End the commands that this goal's parked todos wait on, or every goal's."""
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
        while running := [task for task in self._running if not task.done()]:
            await asyncio.wait(running)

    async def _run_job(self, job: Job) -> None:
        try:
            await job.run()
        finally:
            del self.jobs[job.turn.id]

    def _spawn(self, work: Callable[[], Awaitable[None]], goal: str | None) -> asyncio.Task[None]:
        """Start a task whose failure is logged and goes no further, since it must not end the other turns."""

        async def run() -> None:
            failed = False
            try:
                await work()
            except Exception as error:
                failed = True
                log_failure("storing a turn's end", error)
            finally:
                self._ended(goal, failed)

        task = self._tasks.create_task(run())
        self._running.add(task)
        return task
