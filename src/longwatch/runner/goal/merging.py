"""Bringing parallel workers' results into the goal's branch, one at a time, and only once checked there."""

import asyncio
from collections.abc import Awaitable, Callable
from weakref import WeakValueDictionary

from longwatch.core.base.lookup import known
from longwatch.core.goals import spans
from longwatch.core.turns import turns
from longwatch.errors import Code, Conflict
from longwatch.operations.goal_folder import GoalFolder
from longwatch.tasks import on_thread
from longwatch.text import one_line
from longwatch.texts import Phrase
from longwatch.workspace.layers import places
from longwatch.workspace.layers.writes import save

_queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
_moves: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


class Merger:
    """Between one todo's worktree and the goal's."""

    def __init__(self, folder: GoalFolder, target: GoalFolder, turn: str) -> None:
        self.target, self._folder, self._turn = target, folder, turn
        self._mine, self._goals = folder.worktree, target.worktree
        self._queue = _queues.setdefault(target.goal.id, asyncio.Lock())
        self._still = _moves.setdefault(target.goal.id, asyncio.Lock())  # holds the goal's branch still
        self.landed: str | None = None  # the snapshot of the goal's branch as it was last merged in

    async def catch_up(self, todo: str, summary: str) -> str | None:
        """Commit this todo's work and merge in what others have landed. Says what the worker must resolve."""
        try:
            await on_thread(self._folder.commit_turn, todo, summary)
            async with self._still:
                conflicts = await on_thread(self._mine.merge, self._goals.branch)
                goal = self.target.goal
                span = await self.target.store.aread(spans.newest_span, goal.id, goal.folder)
                self.landed = span.last if span else known(goal.start).snapshot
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

    async def land(self, passes_again: Callable[[], Awaitable[bool]]) -> bool:
        """The goal's branch only ever moves forward to a tree whose checks have passed."""
        async with self._queue:
            while True:
                async with self._still:
                    if await on_thread(self._fast_forward):
                        return True
                if not await passes_again():
                    return False

    def remove(self) -> None:
        self._mine.remove(self._goals.branch)
        places.shrink(self._folder.home, self.target.goal.id, self._folder.name)

    def _fast_forward(self) -> bool:
        target = self.target
        target.store.read(turns.live, self._turn)
        if not self._mine.holds(self._goals.branch):
            return False  # the usual case when others have landed, and it holds up the whole queue
        target.watch_branch()
        before = target.layer.ground.take()
        if not self._goals.fast_forward(self._mine.branch):
            target.keep_outside_work(self._turn, "Keep what was written in the goal's worktree")
            return False
        after = target.layer.ground.take()
        target.store.write(spans.record_span, target.goal.id, self._turn, str(target.path), before, after)
        self._hand_over_outputs()
        return True

    def _hand_over_outputs(self) -> None:
        layer = self._folder.layer
        outputs = self._folder.wanted().among(layer.sheet.path, layer.sheet.read().files)
        self._folder.shared_outputs().put(layer.store, save(layer.store, layer.sheet.path, outputs))
        layer.sheet.forget(outputs)
