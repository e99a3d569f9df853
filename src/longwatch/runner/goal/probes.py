"""Trying the commands that parked todos wait on."""

import asyncio
from pathlib import Path

from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Goal
from longwatch.core.goals import monitors
from longwatch.core.goals.monitors import PROBE_SECONDS, Monitor
from longwatch.errors import LongwatchError
from longwatch.operations.goal_folder import confine, describe
from longwatch.runner.context import Context
from longwatch.sandbox.commands import run_command
from longwatch.workspace.worktrees import Worktree


async def probe(context: Context, monitor: Monitor, slots: asyncio.Semaphore) -> None:
    """The command is confined like the turn that left it, but can't write.

    It is the agent's, and runs outside any turn: nothing would see it change a test or a protected file.
    """
    passed, output = False, monitor.output or ""
    try:
        async with slots:
            goal = await context.store.aread(get, Goal, monitor.goal)
            folder = Path(known(goal.folder))
            if goal.workers > 1:
                folder = Worktree(context.home, Path(known(goal.dir)), monitor.id).folder
            confinement = confine(context.home, goal.id, folder, goal.path, goal.access, write=False)
            result = await run_command(known(monitor.command), confinement, timeout=PROBE_SECONDS)
            passed, output = result.passed, describe(result, PROBE_SECONDS)
    except LongwatchError as error:
        output = error.message
    finally:
        await context.persist(monitors.report, monitor, passed, output)
