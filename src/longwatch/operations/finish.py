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
from longwatch.operations.clean_run import run_on_still_files
from longwatch.operations.confining import confine
from longwatch.operations.goal_folder import GoalFolder, protection_failure
from longwatch.operations.project_file import trusted_project
from longwatch.operations.verifying.final_run import run_final, run_repeating
from longwatch.operations.verifying.owners_files import look_over_manual_work, run_hidden_in_place
from longwatch.store.database import Store
from longwatch.tasks import background, on_thread
from longwatch.text import clip, one_line
from longwatch.texts import Phrase
from longwatch.workspace.git import listed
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
    try:
        return await store.awrite(finishing.finish_todo, actor, id, token, summary, verdict.snapshot)
    except Unchecked:
        if goal.todos.unfinished == 1 or (await store.aread(get, Goal, goal.id)).todos.unfinished > 1:
            raise
    return await finish_todo(home, store, actor, id, token, summary)  # it has become the last meanwhile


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
    checker = Checker(home, store, goal, todo.id if todo else None, None)
    verdict = await (_verify_in_place if goal.manual else _verify_cleanly)(checker, todo)
    if verdict.failed and goal.todos.unfinished <= 1:
        return replace(verdict, failure=await store.aread(describe_failure, goal, verdict.failed))
    return verdict


async def _verify_cleanly(checker: Checker, todo: Todo | None) -> Verdict:
    """Without what an agent is writing meanwhile. On a branch, all that is in the worktree counts."""
    goal = checker.goal
    folder = await on_thread(GoalFolder, checker.home, checker.store, goal)
    result = await on_thread(folder.result, landed=True)
    if goal.worktree and not result.outputs:
        result = replace(result, snapshot=result.present)
    first = goal.start.snapshot if goal.start else result.present
    own = await on_thread(folder.without_owners, first, result.present)
    if breach := await on_thread(_breach, goal, folder.snapshots, own):
        return Verdict(result.present, breach)
    if todo and goal.todos.unfinished > 1:
        verdict = await run_on_still_files(folder, checker, finishing.todo_checks(goal, todo), result)
    else:
        verdict = await run_final(folder, checker, result, todo)
    if todo and goal.worktree and not (verdict.failure or verdict.touched):
        await on_thread(folder.keep_outside_work, todo.id, todo.title)
    if touched := verdict.touched or await on_thread(folder.moved_since, result):
        raise Conflict(Code.BUSY, "{} changed while the checks ran; finish again", listed(touched))
    return verdict


async def _verify_in_place(checker: Checker, todo: Todo | None) -> Verdict:
    """A manual goal has no layer: its checks see the folder as its worker left it, and may write there.

    A check's write can't be told from a person's. So after one, the last checks get one more run, and no
    third: a check may write the same file each time.
    """
    goal, snapshots = checker.goal, Snapshots(checker.home, Path(known(checker.goal.folder)))
    hidden = partial(run_hidden_in_place, checker.home, checker.store, goal, checker.todo)
    checker, is_last = replace(checker, hidden=hidden), goal.todos.unfinished <= 1

    async def check(present: str) -> Verdict:
        if breach := await on_thread(_breach, goal, snapshots, present):
            return Verdict(present, breach)
        run = partial(_run_in_place, checker, present)
        if todo and not is_last:
            return await run(finishing.todo_checks(goal, todo))
        return await run_repeating(checker, run, present, todo)

    verdict = await check(await on_thread(snapshots.take))
    if (
        is_last
        and not verdict.failure
        and (edited := await on_thread(_edited_since, snapshots, verdict.snapshot))
    ):
        verdict = await check(edited)
    if goal.protect and not verdict.failure:  # the checks ran the worker's code
        present = await on_thread(snapshots.take)
        verdict = replace(verdict, failure=await on_thread(_breach, goal, snapshots, present))
    if is_last and goal.start and not verdict.failure:
        return replace(verdict, failure=await look_over_manual_work(checker, todo))
    return verdict


async def _run_in_place(checker: Checker, present: str, checks: Sequence[str]) -> Verdict:
    if not checks:
        return Verdict(present)
    goal = checker.goal
    confinement = confine(checker.home, goal.id, Path(known(goal.folder)), goal.path, goal.access, write=True)
    project = await on_thread(trusted_project, goal, lambda: False)  # no turn works a manual goal
    return await checker.run(checks, present, replace(confinement, services=project.services))


def _breach(goal: Goal, snapshots: Snapshots, present: str) -> str | None:
    changes = snapshots.changes([(goal.start.snapshot, present)]) if goal.protect and goal.start else []
    return protection_failure(goal, (change.path for change in changes))


def _edited_since(snapshots: Snapshots, checked: str) -> str | None:
    """The files as they are now, if one that was checked has changed."""
    present = snapshots.take()
    edited = any(each.status != "added" for each in snapshots.changes([(checked, present)]))
    return present if edited else None


async def _keep_lease(store: Store, actor: Actor, todo: str, token: str) -> None:
    """Keep renewing the lease while the checks run, since the worker is waiting for us."""
    while True:
        claim = await store.awrite(leases.renew, actor, todo, token)
        await asyncio.sleep(await store.aread(lambda tx, expires: (expires - tx.now) / 2, claim.expires or 0))
