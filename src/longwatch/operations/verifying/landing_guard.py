"""With several workers, a landing may not turn a passing check of the goal's red."""

from msgspec.structs import replace

from longwatch.core.goals import evidence
from longwatch.core.goals.final.checks import listed_checks
from longwatch.operations.checking import Checker, Verdict
from longwatch.operations.clean_run import run_clean
from longwatch.operations.goal_folder import GoalFolder
from longwatch.operations.trials import passes_with
from longwatch.tasks import on_thread
from longwatch.texts import Phrase, joined
from longwatch.workspace.layers.result import Result

_TURNED_RED = Phrase(
    "It passes on the goal's branch without your change, so your change can't land as it is."
)


async def guard_landing(folder: GoalFolder, checker: Checker, result: Result, landed: str) -> Verdict:
    """`result` has the goal's branch, whose snapshot is `landed`, merged in."""
    goal, store, checks = checker.goal, checker.store, listed_checks(checker.goal)
    if result.present == landed:
        return Verdict(result.snapshot)
    await run_clean(folder, replace(checker, survey=True), checks, result)
    now = await store.aread(evidence.latest, goal.id, result.snapshot, checks)
    before = await store.aread(evidence.latest, goal.id, landed, checks)

    async def passed_before(index: int) -> bool:
        if seen := before[index]:  # as a rule, by the landing that made it
            return seen.passed
        differences = await on_thread(folder.snapshots.trees.compare, result.present, landed)
        edits = {path: file for path, _, file in differences}
        return await passes_with(folder, checks[: index + 1], result, edits)

    for index, found in enumerate(now):
        if found and not found.passed and await passed_before(index):
            return Verdict(
                result.snapshot, joined("\n\n", [evidence.describe_failure(found), _TURNED_RED]), found
            )
    return Verdict(result.snapshot)
