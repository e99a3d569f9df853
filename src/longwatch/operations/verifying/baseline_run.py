"""Running the checks that the goal's start did not, on the files without its work."""

from msgspec.structs import replace

from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal, Todo
from longwatch.core.goals.evidence import HIDDEN, CheckResult
from longwatch.core.goals.final.checks import for_other_files
from longwatch.core.goals.review import baselines
from longwatch.operations.confining import describe
from longwatch.operations.goal_folder import GoalFolder
from longwatch.operations.hidden_run import survey_hidden
from longwatch.operations.trials import confine_trial
from longwatch.sandbox.commands import run_command
from longwatch.sandbox.confinement import Confinement
from longwatch.tasks import on_thread
from longwatch.workspace.layers.layer import entries_for
from longwatch.workspace.layers.result import Result
from longwatch.workspace.layers.trial import trial_of
from longwatch.workspace.trees import File


async def take_baselines(folder: GoalFolder, result: Result, last: Todo | None = None) -> None:
    """Once for each command, and not before the goal's end, so that no todo waits for its own.

    `last` is the todo whose finish this is. A check that is to hold once gets none: it may publish something.
    """
    store = folder.store
    goal = await store.aread(get, Goal, folder.goal.id)
    checks = await store.aread(for_other_files, goal, last)
    lacking = await store.aread(baselines.to_run, goal, checks)
    # A result that changes nothing is reviewed anyway.
    if not (lacking and (earlier := await on_thread(_without_work, folder, result))):
        return
    async with trial_of(folder.layer, private=HIDDEN in lacking) as trial:
        confinement = await confine_trial(folder, trial, await on_thread(trial.show, entries_for(earlier)))
        # Files from before the work must not be installed or deployed. Such access calls a review anyway.
        confinement, late = replace(confinement, allow_write=(), ports=(), network=False), False
        for check, lacks in lacking.items():
            runs: list[CheckResult] = []
            if not late:  # or else what it needs may not have been built
                limit = await store.aread(baselines.time_limit, goal, check)
                if check == HIDDEN:
                    runs = await survey_hidden(folder, trial, confinement, limit)
                else:
                    runs = await _survey(check, confinement, limit)
                late = any(run.seconds >= limit for run in runs)
            if lacks and (runs or late):
                await store.awrite(baselines.keep, goal, check, [] if late else runs)


async def _survey(check: str, confinement: Confinement, limit: float) -> list[CheckResult]:
    """Nothing if its sandbox could not be had, which says nothing of the check."""
    ran = await run_command(check, confinement, timeout=limit)
    return [] if ran.refusal else [CheckResult(check, ran.passed, None, describe(ran, limit), ran.seconds)]


def _without_work(folder: GoalFolder, result: Result) -> dict[bytes, File]:
    """What to show over the folder. The owner's edits to other files stay, such as a test for a new todo."""
    goal, trees = folder.goal, folder.snapshots.trees
    earlier = {path: old for path, (old, _) in result.net.items()}
    if goal.worktree and goal.start:  # a worker's own change is not all of the goal's
        earlier |= {path: old for path, old, _ in trees.compare(goal.start.snapshot, result.present)}
    return earlier
