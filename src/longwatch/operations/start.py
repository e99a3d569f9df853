"""Recording how a goal's folder stands before any work."""

from pathlib import Path

import msgspec

from longwatch.core.base.goal_parts import Start
from longwatch.core.base.model import GoalSpec
from longwatch.home import Home
from longwatch.workspace.patterns import matching
from longwatch.workspace.project import read_project, read_project_if_sound
from longwatch.workspace.repository import Repository
from longwatch.workspace.snapshots import Snapshots
from longwatch.workspace.worktrees import current_branch


def observe_start(home: Home, spec: GoalSpec, folder: Path, snapshot: str | None = None) -> Start:
    matching([*spec.protect, *spec.outputs], [])  # a malformed pattern is refused now, not after the work
    return Start(
        snapshot=snapshot or Snapshots(home, folder).take(),
        checks_passed=False,
        branch=current_branch(folder) or "",
        commit=Repository.require(folder).tip() if spec.premerge or spec.base else None,
        project=msgspec.to_builtins(read_project(folder) if spec.premerge else read_project_if_sound(folder)),
    )
