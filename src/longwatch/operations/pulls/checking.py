"""The goal's checks on the very commit that is to be pushed."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from longwatch.core.base.lookup import known
from longwatch.core.base.model import Goal
from longwatch.core.github import pulls
from longwatch.core.goals.evidence import HIDDEN, UNKNOWN
from longwatch.core.goals.review import baselines
from longwatch.errors import Conflict
from longwatch.home import Home
from longwatch.operations.checking import Checker, Verdict
from longwatch.operations.clean_run import run_clean
from longwatch.operations.goal_folder import GoalFolder
from longwatch.operations.pulls.belongings import has_unshared
from longwatch.operations.pulls.changes import bench
from longwatch.operations.setup import set_up
from longwatch.operations.trials import confine_trial, show_result
from longwatch.sandbox.commands import CommandResult, run_command
from longwatch.store.database import Store
from longwatch.tasks import on_thread
from longwatch.texts import Phrase
from longwatch.workspace.checkouts import delete
from longwatch.workspace.git import readable
from longwatch.workspace.layers.outputs import Wanted
from longwatch.workspace.layers.result import Result, merge_result
from longwatch.workspace.layers.trial import trial_of
from longwatch.workspace.patterns import tests_among
from longwatch.workspace.repository import Repository
from longwatch.workspace.trees import NONE, File, Span


class Outcome(Struct, frozen=True):
    verdict: Verdict
    proof: str | None = None  # a check that passes without the change, and fails with only its tests
    lent: bool = False  # a pass needed more of the owner's than their tools


class _Commit(GoalFolder):
    """A commit's files with nothing that an agent left beside them. Its change counts from `fork`."""

    def __init__(self, home: Home, store: Store, goal: Goal, commit: str, fork: str) -> None:
        worktree = bench(home, goal)
        worktree.start_over(f"longwatch/{goal.id}-check", commit, fork)
        delete(home.layers(goal.id) / worktree.root.name)
        super().__init__(home, store, replace(goal, worktree=True, rounds=()), worktree.root.name)
        trees, present = self.snapshots.trees, self.layer.ground.take()
        self.span = trees.write(worktree.originals(trees.store, fork), present), present
        self.goal = replace(self.goal, start=goal.start and replace(goal.start, snapshot=self.span[0]))

    def spans(self) -> list[Span]:
        return [self.span]

    def wanted(self) -> Wanted:
        return Wanted(self.layer.ground.path, ())

    def whole(self) -> Result:
        """Of no snapshot, so that the evidence says nothing about the files that the goal ended on."""
        result = merge_result(self.layer, self.snapshots, self.spans(), self.wanted(), None, False)
        return replace(result, snapshot=UNKNOWN)


async def check_commit(
    home: Home, store: Store, goal: Goal, checks: Sequence[str], commit: str, fork: str, prove: bool
) -> Outcome:
    """The owner's ignored files are no part of a commit, so they are lent only if it fails without them."""
    owner = await on_thread(Repository.require, Path(known(goal.dir)))
    if goal.access.repository_only or not await on_thread(has_unshared, owner):
        return await _check(home, store, goal, checks, commit, fork, prove)
    bare = replace(goal, access=replace(goal.access, repository_only=True))
    with suppress(Conflict):  # `setup` or a service may need them too
        if not (outcome := await _check(home, store, bare, checks, commit, fork, prove)).verdict.failure:
            return outcome
    await on_thread(bench(home, goal).drop)
    await store.awrite(pulls.tell, goal.id, Phrase("trying the commit again, with your ignored files"))
    return replace(await _check(home, store, goal, checks, commit, fork, prove), lent=True)


async def _check(
    home: Home, store: Store, goal: Goal, checks: Sequence[str], commit: str, fork: str, prove: bool
) -> Outcome:
    folder = await on_thread(_Commit, home, store, goal, commit, fork)
    await set_up(home, goal.id, folder.layer, folder.setup, folder.confinement(()), folder.span[0])
    result = await on_thread(folder.whole)
    verdict = await run_clean(folder, Checker(home, store, folder.goal, None, None, True), checks, result)
    if verdict.failure or not prove:
        return Outcome(verdict)
    return Outcome(verdict, await _proof(folder, [each for each in checks if each != HIDDEN], result))


async def _proof(folder: GoalFolder, checks: Sequence[str], result: Result) -> str | None:
    """A check that fails without the tests too, or for want of a new dependency, says nothing of them."""
    tests = set(tests_among(map(readable, result.net)))
    without = {path: old for path, (old, _) in result.net.items()}
    only_tests = {path: old for path, old in without.items() if readable(path) not in tests}
    written = any(new != NONE for path, (_, new) in result.net.items() if path not in only_tests)
    installing = await on_thread(folder.install, result)
    if installing or not (written and only_tests):
        return None
    runs = await _runs(folder, checks, result, only_tests)
    failed = [
        at for at, ran in enumerate(runs) if ran.started and not (ran.passed or ran.timed_out or ran.refusal)
    ]
    earlier = await _runs(folder, checks[: failed[-1] + 1], result, without) if failed else []
    return next((checks[at] for at in failed if earlier[at].passed), None)


async def _runs(
    folder: GoalFolder, checks: Sequence[str], result: Result, instead: Mapping[bytes, File]
) -> list[CommandResult]:
    async with trial_of(folder.layer) as trial:
        stacks = await on_thread(show_result, folder, trial, result, instead)
        confinement, runs = await confine_trial(folder, trial, stacks), list[CommandResult]()
        # Files without the work must not be deployed, and a failure for want of access is none.
        if not (confinement.network or confinement.ports or confinement.allow_write):
            for check in checks:
                await on_thread(trial.outdate_builds)
                limit = await folder.store.aread(baselines.time_limit, folder.goal, check)
                runs.append(await run_command(check, confinement, timeout=limit))
        return runs
