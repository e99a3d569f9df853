"""Bringing parallel workers' results into the goal's branch, one at a time, and only once checked there."""

import asyncio
from collections.abc import Awaitable, Callable
from weakref import WeakValueDictionary

from longwatch.core.goals import spans
from longwatch.core.turns import turns
from longwatch.errors import Code, Conflict
from longwatch.operations.goal_folder import GoalFolder, Verdict
from longwatch.runner.goal.job import GoalJob
from longwatch.tasks import to_the_end
from longwatch.text import one_line
from longwatch.texts import Phrase

_queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


class Merger:
    """Between one todo's worktree and the goal's."""

    def __init__(self, job: GoalJob, target: GoalFolder, todo: str) -> None:
        self.target = target
        self._job, self._todo = job, todo
        self._mine, self._goals = job.worktree(todo), job.worktree(job.goal.id)
        self._queue = _queues.setdefault(job.goal.id, asyncio.Lock())

    async def catch_up(self, title: str) -> str | None:
        """Commit this todo's work and merge in what others have landed. Says what the worker must resolve."""
        try:
            await self._job.commit(self._todo, title)
            conflicts = await asyncio.to_thread(self._mine.merge, self._goals.branch)
        except Conflict as error:
            if error.code != Code.CONFLICT_MARKERS:
                raise
            return error.message
        if conflicts:
            names = ", ".join(one_line(path) for path in conflicts[:20])
            return Phrase(
                "Another worker changed the same lines of {}. Resolve the markers; keep both intents.", names
            )
        return None

    async def land(self, verdict: Verdict, verify: Callable[[str], Awaitable[Verdict]]) -> Verdict:
        """The goal's branch only ever moves forward to a tree whose checks have passed."""
        async with self._queue:
            while not verdict.failure and not await to_the_end(self._fast_forward()):
                verdict = await verify(verdict.settled)
        return verdict

    async def remove(self) -> None:
        await asyncio.to_thread(self._mine.remove, self._goals.branch)

    async def _fast_forward(self) -> bool:
        job = self._job
        await job.store.aread(turns.live, job.turn.id)
        if not await asyncio.to_thread(self._mine.holds, self._goals.branch):
            return False  # the usual case when others have landed, and it holds up the whole queue
        before = await self.target.snapshot()
        if not await asyncio.to_thread(self._goals.fast_forward, self._mine.branch):
            await job.commit(job.goal.id, "Keep the files that set-up wrote")
            return False
        after = await self.target.snapshot()
        await job.context.persist(
            spans.record_span, job.goal.id, job.turn.id, str(self.target.path), before, after
        )
        return True
