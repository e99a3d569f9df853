"""A goal's final checks, with the repeats that tell a pass from luck."""

import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence

from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal, Todo
from longwatch.core.goals import finishing
from longwatch.core.goals.evidence import HIDDEN
from longwatch.core.goals.final import luck, passes
from longwatch.core.goals.final.checks import final_checks, in_order, with_preceding
from longwatch.core.goals.review import baselines
from longwatch.operations.checking import Checker, Verdict
from longwatch.operations.clean_run import run_on_still_files
from longwatch.operations.goal_folder import GoalFolder
from longwatch.operations.verifying.baseline_run import take_baselines
from longwatch.store.transaction import Transaction
from longwatch.workspace.layers.result import Result

Run = Callable[[Sequence[str]], Awaitable[Verdict]]


async def run_final(
    folder: GoalFolder, checker: Checker, result: Result, last: Todo | None = None
) -> Verdict:
    """Each repeat is a clean run of its own, so that no run can leave anything for the next."""
    await take_baselines(folder, result, last)
    return await run_repeating(
        checker, lambda commands: run_on_still_files(folder, checker, commands, result), result.snapshot, last
    )


async def run_repeating(checker: Checker, run: Run, snapshot: str, last: Todo | None = None) -> Verdict:
    """`last` is the todo whose finish this is.

    What its other checks write, such as the agent's, must not help a final one to pass. So they come after
    those or, since nothing may follow the hidden ones, in a run of their own.
    """
    store, goal = checker.store, checker.goal
    final = await store.aread(final_checks, goal, last)
    ordered = await store.aread(in_order, goal, final, last)
    own = finishing.todo_checks(goal, last) if last else ()
    others = [check for check in own if check not in final]
    if others and HIDDEN in final:
        if (verdict := await run(own)).failure or verdict.snapshot != snapshot:
            return verdict
        others = []

    def plan(tx: Transaction) -> tuple[dict[str, bool], dict[str, Sequence[str]]]:
        if passes.all_hold(tx, goal.id, snapshot, last):  # an earlier run had the repeats
            return {}, {}
        owed = luck.unproven(tx, get(tx, Goal, goal.id), final, baselines.failed_among(tx, goal, final))
        return owed, {check: with_preceding(tx, goal, check, last) for check in owed}

    began = time.monotonic()
    first = verdict = await run([*ordered, *others])
    preparing = time.monotonic() - began - sum(first.seconds.values())  # such as installing dependencies
    owed, preceded = ({}, {}) if verdict.failure else await store.aread(plan)
    seconds, repeated, runs, spent = defaultdict[str, float](float), list(owed), 1, 0.0
    while not verdict.failure and verdict.snapshot == snapshot:
        seconds.update(verdict.seconds)
        repeated = luck.next_repeat(
            {check: owed[check] for check in repeated}, preceded, seconds, runs, spent + preparing
        )
        if not repeated:
            if final:
                await store.awrite(passes.record, goal, snapshot, ordered, last)
            return first
        wanted = {each for check in repeated for each in preceded[check]}
        verdict = await run([command for command in ordered if command in wanted])
        runs, spent = runs + 1, spent + preparing + sum(verdict.seconds.values())
    return verdict
