"""Finishing a todo or a manual goal for an outside worker, by running its checks here and now."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal, Todo
from longwatch.core.goals import evidence, finishing, leases
from longwatch.core.goals.finishing import Unchecked
from longwatch.errors import Code, Conflict
from longwatch.home import Home
from longwatch.operations.goal_folder import GoalFolder, Verdict
from longwatch.store.database import Store
from longwatch.tasks import background
from longwatch.text import clip
from longwatch.texts import Phrase


class CheckFailed(Conflict):
    """A refused finish, with the failing check's `output`."""

    def __init__(self, subject: str, failure: str) -> None:
        cause = failure.partition("\n")[0].rstrip(":.")
        message = Phrase("{} is not done: {}; fix that and retry", subject, cause[0].lower() + cause[1:])
        super().__init__(Code.CHECK_FAILED, message)
        self.output = failure


async def finish_todo(
    home: Home, store: Store, actor: Actor, id: str, token: str, summary: str | None = None
) -> Todo:
    try:
        return await store.awrite(finishing.finish_todo, actor, id, token, summary)
    except Unchecked:
        goal, todo = await store.aread(finishing.claimed, actor, id, token)
    async with background(_keep_lease(store, actor, todo.id, token)):
        verdict = await _verify(home, store, goal, finishing.required_checks(goal, todo), todo.id)
    if verdict.failure:
        await store.awrite(finishing.refuse_todo, actor, id, token, clip(verdict.failure, 8000))
        raise CheckFailed(todo.id, verdict.failure)
    return await store.awrite(finishing.finish_todo, actor, id, token, summary, verdict.snapshot)


async def finish_goal(home: Home, store: Store, actor: Actor, id: str) -> Goal:
    try:
        return await store.awrite(finishing.finish_goal, actor, id)
    except Unchecked:
        goal = await store.aread(get, Goal, id)
    verdict = await _verify(home, store, goal, evidence.goal_checks(goal), None)
    if verdict.failure:
        raise CheckFailed(goal.id, verdict.failure)
    return await store.awrite(finishing.finish_goal, actor, id, verdict.snapshot)


async def _verify(home: Home, store: Store, goal: Goal, checks: Sequence[str], todo: str | None) -> Verdict:
    if goal.machine != home.machine or goal.folder is None:
        message = "goal {}'s files are not on this machine; finish it where they are"
        raise Conflict(Code.OTHER_MACHINE, message, goal.id)
    folder = GoalFolder(home, store, goal, Path(goal.folder))
    snapshot = await folder.snapshot()
    if goal.protect and goal.start:
        changes = await asyncio.to_thread(folder.snapshots.changes, [(goal.start.snapshot, snapshot)])
        if failure := folder.protection_failure(changes):
            return Verdict(snapshot, snapshot, failure)
    return await folder.check(checks, snapshot, todo, None)


async def _keep_lease(store: Store, actor: Actor, todo: str, token: str) -> None:
    """Keep renewing the lease while the checks run, since the worker is waiting for us."""
    while True:
        claim = await store.awrite(leases.renew, actor, todo, token)
        await asyncio.sleep(await store.aread(lambda tx, expires: (expires - tx.now) / 2, claim.expires or 0))
