"""A valid premerge receipt as one of a goal's checks."""

import time
from functools import partial
from pathlib import Path

from longwatch.core.goals.evidence import PREMERGE, CheckResult
from longwatch.errors import LongwatchError
from longwatch.home import Home
from longwatch.premerge.render import as_text
from longwatch.premerge.run import premerge, time_limit
from longwatch.sandbox.commands import run_command
from longwatch.sandbox.confinement import Confinement
from longwatch.text import storable
from longwatch.workspace.project import Project
from longwatch.workspace.repository import Repository


async def premerge_check(
    home: Home, folder: Path, confinement: Confinement, base: str | None, project: Project
) -> CheckResult:
    """Run premerge as a goal's check, with the `base` and `project` of the goal's start."""
    began = time.monotonic()
    run = partial(run_command, confinement=confinement, timeout=time_limit(project))
    try:
        layered = confinement.stacks or confinement.folder != folder
        shown_at = Repository.require(confinement.folder).root if layered else None
        report = await premerge(home, folder, base, project, run, in_goal=True, shown_at=shown_at)
    except LongwatchError as error:  # such as a merge left half done, which the agent can put right
        return CheckResult(PREMERGE, False, None, storable(error.message), time.monotonic() - began)
    valid = report.receipt == "valid"
    output = f"Receipt {report.receipt}: {report.summary}.\n\n{as_text(report)}"
    return CheckResult(PREMERGE, valid, 0 if valid else 1, storable(output), time.monotonic() - began)
