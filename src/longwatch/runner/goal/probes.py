"""Trying the commands that parked todos wait on."""

import asyncio

from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Goal
from longwatch.core.goals import monitors
from longwatch.core.goals.monitors import PROBE_SECONDS, Monitor
from longwatch.core.goals.steering.rounds import workers_now
from longwatch.errors import LongwatchError
from longwatch.operations.confining import describe
from longwatch.operations.goal_folder import GoalFolder
from longwatch.runner.context import Context
from longwatch.sandbox.commands import run_command
from longwatch.tasks import on_thread
from longwatch.workspace.layers.trial import trial_of


async def probe(context: Context, monitor: Monitor, slots: asyncio.Semaphore) -> None:
    """The command sees the owner's folder live, under the layer of the turn that left it.

    It is the agent's, and runs outside any turn, so it can write only in the goal's scratch folder.
    """
    passed, output = False, monitor.output or ""
    try:
        async with slots:
            goal = await context.store.aread(get, Goal, monitor.goal)
            worker = monitor.id if workers_now(goal) > 1 else None
            folder = await on_thread(GoalFolder, context.home, context.store, goal, worker)
            async with trial_of(folder.layer) as trial:
                confinement = folder.confinement(await on_thread(trial.show_layer), write=False)
                result = await run_command(known(monitor.command), confinement, timeout=PROBE_SECONDS)
            passed, output = result.passed, describe(result, PROBE_SECONDS)
    except LongwatchError as error:
        output = error.message
    finally:
        await context.persist(monitors.report, monitor, passed, output)
