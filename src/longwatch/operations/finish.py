"""Finishing a todo or a manual goal for an outside worker, by running its checks here and now."""

import asyncio
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Goal, Todo
from longwatch.core.goals import evidence, finishing, leases
from longwatch.core.goals.final.checks import describe_failure
from longwatch.core.goals.finishing import Unchecked
from longwatch.errors import Code, Conflict
from longwatch.home import Home
from longwatch.operations.checking import Checker, Verdict
from longwatch.operations.clean_run import run_clean
from longwatch.operations.confining import confine
from longwatch.operations.goal_folder import GoalFolder, protection_failure
from longwatch.operations.project_file import trusted_project
from longwatch.operations.verifying.baseline_run import take_baselines
from longwatch.operations.verifying.final_run import Run, run_repeating
from longwatch.operations.verifying.owners_files import run_hidden_in_place
from longwatch.store.database import Store
from longwatch.tasks import background, on_thread
from longwatch.text import clip, one_line
from longwatch.texts import Phrase
from longwatch.workspace.layers.result import Result
from longwatch.workspace.snapshots import Snapshots


class CheckFailed(Conflict):
    """A refused finish, with the failing check's `output`."""

    def __init__(self, subject: str, verdict: Verdict) -> None:
        if failed := verdict.failed:
            cause = Phrase("the check `{}` {}", one_line(failed.command, 500), evidence.how_it_failed(failed))
            message = Phrase("{} is not done: {}; fix that and retry", subject, cause)
        else:
            message = Phrase("{} is not done. {}", subject, verdict.failure)
        super().__init__(Code.CHECK_FAILED, message)
        self.output = verdict.failure


async def finish_todo(
    home: Home, store: Store, actor: Actor, id: str, token: str, summary: str | None = None
) -> Todo:
    try:
        return await store.awrite(finishing.finish_todo, actor, id, token, summary)
    except Unchecked:
        goal, todo = await store.aread(finishing.claimed, actor, id, token)
    async with background(_keep_lease(store, actor, todo.id, token)):
        verdict = await _verify(home, store, goal, todo)
    if verdict.failure:
        await store.awrite(finishing.refuse_todo, actor, id, token, clip(verdict.failure, 8000))
        raise CheckFailed(todo.id, verdict)
    return await store.awrite(finishing.finish_todo, actor, id, token, summary, verdict.snapshot)


async def finish_goal(home: Home, store: Store, actor: Actor, id: str) -> Goal:
    try:
        return await store.awrite(finishing.finish_goal, actor, id)
    except Unchecked:
        goal = await store.aread(get, Goal, id)
    verdict = await _verify(home, store, goal, None)
    if verdict.failure:
        raise CheckFailed(goal.id, verdict)
    return await store.awrite(finishing.finish_goal, actor, id, verdict.snapshot)


async def _verify(home: Home, store: Store, goal: Goal, todo: Todo | None) -> Verdict:
    if goal.machine != home.machine or goal.folder is None:
        message = "goal {}'s files are not on this machine; finish it where they are"
        raise Conflict(Code.OTHER_MACHINE, message, goal.id)
    checker, snapshots = (
        Checker(home, store, goal, todo.id if todo else None, None),
        Snapshots(home, Path(goal.folder)),
    )
    folder = None if goal.manual else await on_thread(GoalFolder, home, store, goal)
    result = await on_thread(_landed_result, folder) if folder else None
    present = result.present if result else await on_thread(snapshots.take)
    if goal.protect and goal.start:
        changes = await on_thread(snapshots.changes, [(goal.start.snapshot, present)])
        if failure := protection_failure(goal, (change.path for change in changes)):
            return Verdict(present, failure)
    if folder and result:
        snapshot = result.snapshot
        if goal.todos.unfinished <= 1:
            await take_baselines(folder, result, todo)
        run: Run = partial(run_clean, folder, checker, result=result)
    else:
        checker = replace(checker, hidden=partial(run_hidden_in_place, home, store, goal, checker.todo))
        snapshot, run = present, partial(_run_in_place, checker, present)
    if todo and goal.todos.unfinished > 1:
        verdict = await run(finishing.todo_checks(goal, todo))
    else:
        verdict = await run_repeating(checker, run, snapshot, todo)
        if not (folder or verdict.failure) and (edited := await on_thread(_edited_since, snapshots, present)):
            verdict = await run_repeating(checker, partial(_run_in_place, checker, edited), edited, todo)
        if verdict.failed:
            verdict = replace(verdict, failure=await store.aread(describe_failure, goal, verdict.failed))
    if folder and todo and goal.worktree and not verdict.failure:
        await on_thread(folder.keep_outside_work, todo.id, todo.title)
    return verdict


async def _run_in_place(checker: Checker, present: str, checks: Sequence[str]) -> Verdict:
    """A manual goal has no layer: its checks see the folder as its worker left it."""
    if not checks:
        return Verdict(present)
    goal = checker.goal
    confinement = confine(checker.home, goal.id, Path(known(goal.folder)), goal.path, goal.access, write=True)
    project = await on_thread(trusted_project, goal, lambda: False)  # no turn works a manual goal
    return await checker.run(checks, present, replace(confinement, services=project.services))


def _edited_since(snapshots: Snapshots, checked: str) -> str | None:
    """The files as they are now, if one that was checked has changed.

    In place, a check's write can't be told from a person's. So the checks get one more run, and no third: a
    check may write the same file each time.
    """
    present = snapshots.take()
    return (
        present if any(each.status != "added" for each in snapshots.changes([(checked, present)])) else None
    )


def _landed_result(folder: GoalFolder) -> Result:
    """Without what an agent is writing meanwhile. On a branch, all that is in the worktree counts."""
    result = folder.result(landed=True)
    return replace(result, snapshot=result.present) if folder.goal.worktree and not result.outputs else result


async def _keep_lease(store: Store, actor: Actor, todo: str, token: str) -> None:
    """Keep renewing the lease while the checks run, since the worker is waiting for us."""
    while True:
        claim = await store.awrite(leases.renew, actor, todo, token)
        await asyncio.sleep(await store.aread(lambda tx, expires: (expires - tx.now) / 2, claim.expires or 0))
