"""What the runner finds out about a try, and about the best files between tries."""

from collections.abc import Sequence
from statistics import median

from msgspec.structs import replace

from longwatch.core.base.goal_parts import Measure
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Goal, Todo
from longwatch.core.goals import evidence
from longwatch.core.goals.final.checks import final_checks
from longwatch.core.goals.trying.lanes import is_lane
from longwatch.core.measures import course, noise, tries
from longwatch.core.measures.tries import Finding, Measured, Outcome, costs
from longwatch.errors import Code, Conflict
from longwatch.operations.checking import Checker
from longwatch.operations.goal_folder import GoalFolder
from longwatch.operations.measuring.keeping import best_outputs, clash
from longwatch.operations.measuring.meter import Meter, NoNumber
from longwatch.operations.verifying.final_run import run_final
from longwatch.store.transaction import Transaction
from longwatch.tasks import on_thread
from longwatch.text import one_line
from longwatch.texts import Action, Phrase
from longwatch.texts.actions import Do
from longwatch.workspace.layers.layer import Draft
from longwatch.workspace.layers.result import Result

_RUNS = 5  # in a row, while the owner's tracked files keep changing under them
_RESTLESS = Phrase("The folder kept changing while it was measured")


async def take_stock(folder: GoalFolder, turn: str) -> None:
    """Measure the start, or the best again, which also tests whether it is at the target."""
    goal = await folder.store.aread(get, Goal, folder.goal.id)
    measure, meter = known(goal.measure), Meter(folder, turn)
    if not await folder.store.aread(course.needs_service, goal):
        return None
    for _ in range(_RUNS):
        best, scores, reached = await _best(folder), list[float](), None
        while reached is None:
            scores.append(await _read_best(folder, meter, best))
            if measure.start is None or measure.target is None:
                reached = False if len(scores) == noise.AT_START else None
            else:
                target = costs(measure, [measure.target])[0]
                reached = noise.holds(costs(measure, scores), target, tries.known_of(measure, best.snapshot))
        if await _held_still(folder, best):
            seen = Measured(best.snapshot, scores)
            if measure.start is None:
                return await folder.store.awrite(tries.record_start, turn, seen, meter.unit or "")
            return await folder.store.awrite(tries.record_confirmation, turn, seen, reached)
    raise Conflict(Code.BUSY, "{}; leave it alone for one run", _RESTLESS)


class Match:
    """One try against the best. Both are the folder as it is now, so neither gains by the owner's edits."""

    def __init__(self, folder: GoalFolder, turn: str, todo: Todo, draft: Draft) -> None:
        self._folder, self._turn, self._todo, self._draft = folder, turn, todo, draft
        self._goal, self._meter = folder.goal, Meter(folder, turn)
        self._checker = Checker(folder.home, folder.store, folder.goal, todo.id, turn)
        self._must_gain = is_lane(folder.goal, todo.id)

    async def judge(self) -> tuple[Finding, str | None]:
        """Also gives the snapshot of the best."""
        for _ in range(_RUNS):
            best = await _best(self._folder)
            result = await on_thread(self._folder.result, draft=self._draft)
            finding = await self._compare(result, best)
            if await _held_still(self._folder, best, result):
                outputs = await on_thread(self._folder.snapshots.trees.describe, result.outputs)
                kept = outputs if result.outputs and finding.outcome == "kept" else None
                return replace(finding, snapshot=result.snapshot, outputs=kept), best.snapshot
        return Finding(outcome="conflict", reason=_RESTLESS), None

    async def _compare(self, result: Result, best: Result) -> Finding:
        folder = self._folder
        if result.conflicts:
            return Finding(outcome="conflict", reason=clash(list(result.conflicts)))
        if self._must_gain and (result.files, result.outputs) == (best.files, best.outputs):
            return Finding(outcome="unchanged")
        failure = await on_thread(folder.breach, result)
        if failure := failure or (await run_final(folder, self._checker, result, self._todo)).failure:
            return Finding(outcome="failed", reason=failure)
        if tries.is_merging(self._goal):  # the other side has conflict markers, so any number will do
            try:
                return Finding(outcome="kept", scores=(await self._meter.read(result),))
            except NoNumber as error:
                return Finding(outcome="no_number", reason=error.reason)
        measure, doubted = await folder.store.aread(self._standing, best.snapshot)
        contest = noise.Contest(tries.known_of(measure, best.snapshot), both_ways=not self._must_gain)
        # The same files are new on both sides, or only the try would pay for compiling them.
        renewed = {path: best.files[path] for path in result.unlanded.keys() & best.files.keys()}
        cures = False
        while contest.is_open and not cures:
            try:
                side = (result, {}) if contest.try_is_next else (best, renewed)
                contest.add(costs(measure, [await self._meter.read(*side)])[0])
            except NoNumber as error:
                if contest.try_is_next:
                    return Finding(outcome="no_number", reason=error.reason)
                if not (cures := await self._fails_checks(best)) and await _held_still(folder, best):
                    raise _unmeasurable(self._goal, error) from None
                break
        scores = costs(measure, contest.tried)
        too_costly = contest.worse and not tries.is_at_target(measure, scores)
        suffices = cures or not (self._must_gain or too_costly)
        keep = contest.better or suffices or (doubted and await self._fails_checks(best))
        return Finding(
            outcome="kept" if keep else _why_not(contest.tried, contest.best),
            gain=bool(contest.better),
            reason=None if keep or self._must_gain else _too_costly(self._goal),
            scores=tuple(scores),
            best_scores=tuple(costs(measure, contest.best)),
        )

    def _standing(self, tx: Transaction, best: str) -> tuple[Measure, bool]:
        """The measure, and whether the best files may be failing a check."""
        goal = get(tx, Goal, self._goal.id)
        measure, found = known(goal.measure), evidence.latest(tx, goal.id, best, final_checks(tx, goal))
        from_start = not measure.kept and not (goal.start and goal.start.checks_passed)
        return measure, from_start or any(not each.passed for each in found if each)

    async def _fails_checks(self, best: Result) -> bool:
        """Files that fail have no number worth beating, so a try that passes is kept at any."""
        return (await run_final(self._folder, replace(self._checker, survey=True), best)).failure is not None


def _why_not(tried: Sequence[float], best: Sequence[float]) -> Outcome:
    if not (tried and best):
        return "no_better"
    clearly = min(tried) > max(best) and median(tried) - median(best) > 2 * noise.spread(tried, best)
    return "worse" if clearly else "no_better"


def _too_costly(goal: Goal) -> str:
    return Phrase(
        "The last try made the number worse. A todo may do that only within the target, so the owner can {}.",
        Action(Do.EDIT_GOAL, "set one that allows it with `longwatch goal edit {} --target N`", goal.id),
    )


async def _best(folder: GoalFolder) -> Result:
    return await on_thread(lambda: folder.result(draft=Draft(outputs=best_outputs(folder))))


async def _held_still(folder: GoalFolder, best: Result, tried: Result | None = None) -> bool:
    """Commands see the folder live, so numbers from while the owner wrote to it are of no known files."""
    now = await _best(folder)
    watched = {*best.counted, *(best.files.keys() & tried.counted if tried else ())}
    return now.snapshot == best.snapshot and not await on_thread(
        folder.layer.ground.touched, watched, best.taken
    )


async def _read_best(folder: GoalFolder, meter: Meter, best: Result) -> float:
    try:
        return await meter.read(best)
    except NoNumber as error:
        raise _unmeasurable(folder.goal, error) from None


def _unmeasurable(goal: Goal, error: NoNumber) -> Conflict:
    direction = known(goal.measure).direction
    return Conflict(
        Code.NO_NUMBER,
        "{} on the files as they are ({}); it must exit with 0 and print a number, so mend that or {}",
        error.cause,
        one_line(error.printed[-300:], 300) or Phrase("no output"),
        Action(Do.EDIT_GOAL, "change it with `longwatch goal edit {} {} CMD`", goal.id, f"--{direction}"),
    )
