"""A goal's first and last turns: seeing how things stand, and verifying the result."""

from msgspec.structs import replace

from longwatch import deferred
from longwatch.core.base.goal_parts import Start
from longwatch.core.goals import evidence
from longwatch.core.goals.attempts import Attempt, Breached, Checked, Started
from longwatch.core.goals.final.checks import final_checks, listed_checks
from longwatch.core.goals.final.passes import all_hold
from longwatch.core.goals.review import baselines
from longwatch.core.measures import course
from longwatch.errors import Code, Conflict, Unavailable
from longwatch.hosts.failures import Failure
from longwatch.hosts.registry import problem
from longwatch.operations.as_committed import match_the_commit
from longwatch.operations.checking import Checker, Verdict
from longwatch.operations.clean_run import run_clean
from longwatch.operations.goal_folder import GoalFolder
from longwatch.operations.measuring.judging import take_stock
from longwatch.operations.rounds.files import begin_round
from longwatch.operations.start import observe_start
from longwatch.operations.verifying.baseline_run import take_baselines
from longwatch.operations.verifying.bisecting import trace_failure
from longwatch.operations.verifying.final_run import run_final
from longwatch.runner.goal.job import GoalJob
from longwatch.tasks import on_thread
from longwatch.text import one_line
from longwatch.texts import Action
from longwatch.texts.actions import Do
from longwatch.workspace.checkouts import delete
from longwatch.workspace.git import listed
from longwatch.workspace.layers.result import Result

_RUNS = 5  # of the final checks in a row, while the owner's tracked files keep changing under them


class CheckJob(GoalJob):
    """The service's own turn. Before any work it records the start; after all of it, it verifies."""

    _seen: Attempt | None = None

    def attempt(self) -> Attempt | None:
        return self._seen

    async def work(self) -> None:
        goal = await self.load_goal()
        if goal.start and not goal.round_unbegun:
            if await self.store.aread(course.needs_service, goal):
                await take_stock(await self.goal_folder(), self.turn.id)
                return
            await self.verify(await self.goal_folder())
            return
        for agent in filter(None, [goal.agent, goal.reviewer, *goal.fallback]):
            if missing := problem(agent.host, self.context.settings):
                raise Unavailable(Code(Failure.MISSING), missing)
        if goal.premerge:  # or its first commit would wait for the download, or fail with it
            await deferred.aadd("scanner")
        if not (goal.start or goal.branch):  # any layers under its id are those of an earlier store, or start
            await on_thread(delete, self.context.home.layers(goal.id))
        if goal.round_unbegun:
            await on_thread(begin_round, self.context.home, self.store, goal, self.turn.id)
            await self.load_goal()
        self._seen = Started(await self._start(await self.goal_folder()))

    async def verify(self, folder: GoalFolder, *, afresh: bool = False) -> tuple[Result, Verdict]:
        """Run the goal's checks until the files hold still for them. `afresh` even if they have passed."""
        await on_thread(match_the_commit, folder, self.turn.id)
        result = await on_thread(folder.result)
        await take_baselines(folder, result)  # the checks may have passed already, in no final run
        verdict, runs = Verdict(result.snapshot), 0
        afresh = afresh and bool(await self.store.aread(final_checks, self.goal))
        while afresh or not await self.store.aread(all_hold, self.goal.id, result.snapshot):
            checked = result
            verdict, runs = await run_final(folder, self._checker(), checked), runs + 1
            if verdict.failure or (result := await on_thread(folder.result)).snapshot == verdict.snapshot:
                break
            if runs == _RUNS:
                changed = folder.snapshots.trees.compare(checked.snapshot, result.snapshot)
                message = "{} kept changing while the checks ran; leave that alone for one run, or ignore it"
                raise Conflict(Code.BUSY, message, listed({*verdict.touched, *(p for p, *_ in changed)}))
        if verdict.failed:
            await trace_failure(folder, self.goal, result, verdict.failed)
        files, breach = await on_thread(folder.files, result), folder.breach(result)
        if not (verdict.failure or breach):  # after a crash, or with `premerge`, some may be uncommitted
            await on_thread(folder.commit_turn, None, "")
        ended_on = None if await on_thread(folder.moved_since, result) else result.snapshot
        self._seen = (
            Breached(files=files, failure=breach) if breach else Checked(snapshot=ended_on, files=files)
        )
        return result, verdict

    def _checker(self, *, survey: bool = False) -> Checker:
        return Checker(self.context.home, self.store, self.goal, None, self.turn.id, survey)

    async def _start(self, folder: GoalFolder) -> Start:
        goal, checks = self.goal, listed_checks(self.goal)
        checked = bool(goal.pull) and await self.store.awrite(baselines.keep_from_push, goal, checks)
        if goal.start and checked:
            start = replace(goal.start, checks_passed=True, failure=None)
        else:
            start = await self._survey(folder, checks)
        return replace(
            start, left_out=await on_thread(folder.left_out), unfilled=await on_thread(folder.unfilled)
        )

    async def _survey(self, folder: GoalFolder, checks: tuple[str, ...]) -> Start:
        goal, result = self.goal, await on_thread(folder.result)
        if start := goal.start:  # of an earlier round, so it has the settings that no turn wrote
            whole = result
        else:
            start = await on_thread(observe_start, self.context.home, goal, folder.path, result.present)
            whole = replace(result, snapshot=start.snapshot)
        verdict = await run_clean(folder, self._checker(survey=True), checks, whole)
        if check := verdict.unstartable:
            message = "the check `{}` can't start ({}); install what it needs, or {}"
            command, output = one_line(check.command), one_line(check.output, 300)
            option = "--always" if check.command in goal.always else "--check"
            raise Conflict(
                Code.CHECK_CANNOT_START,
                message,
                command,
                output,
                Action(Do.EDIT_GOAL, "change it with `longwatch goal edit {} {} CMD`", goal.id, option),
            )
        if goal.start or not result.net:  # or else an outside worker has begun, and this run had its work
            await self.store.awrite(baselines.keep_survey, goal, whole.snapshot, checks)
        if goal.always and verdict.failure:
            await self.store.awrite(evidence.warn_if_red, goal, whole.snapshot)
        return replace(start, checks_passed=verdict.failure is None, failure=verdict.failure)
