"""Recording how a goal's folder stands before any work."""

from pathlib import Path

import msgspec

from longwatch.core.base.model import GoalSpec, Start
from longwatch.errors import Invalid
from longwatch.home import Home
from longwatch.workspace.patterns import matching
from longwatch.workspace.project import Project, read_project
from longwatch.workspace.repository import Repository
from longwatch.workspace.snapshots import Snapshots
from longwatch.workspace.worktrees import current_branch


def observe_start(home: Home, spec: GoalSpec, folder: Path, snapshot: str | None = None) -> Start:
    matching([*spec.protect, *spec.outputs], [])  # a malformed pattern is refused now, not after the work
    return Start(
        snapshot=snapshot or Snapshots(home, folder).take(),
        checks_passed=False,
        branch=current_branch(folder) or "",
        commit=Repository.require(folder).tip() if spec.premerge else None,
        project=msgspec.to_builtins(_project(spec, folder)),
    )


def _project(spec: GoalSpec, folder: Path) -> Project:
    """A fault in the file stops only a goal that needs it. On a branch, `setup` is read from the owner's."""
    try:
        return read_project(folder)
    except Invalid:
        if spec.premerge:
            raise
        return Project()
