"""Turning a schedule that was asked for, at any door, into what is stored."""

import os

from msgspec.structs import replace

from longwatch.core.schedules.schedules import ScheduleSpec
from longwatch.home import Home
from longwatch.operations.intake import GoalRequest, goal_spec, local_folder, require_repository
from longwatch.settings import Settings
from longwatch.store.transaction import Transaction


class ScheduleRequest(GoalRequest, frozen=True, kw_only=True):
    cron: str | None = None
    zone: str | None = None
    every: float | None = None
    when: str | None = None
    skip_missed: bool = False


def schedule_spec(tx: Transaction, home: Home, settings: Settings, request: ScheduleRequest) -> ScheduleSpec:
    """Each run gets a worktree. Only a folder without git, which can have none, is worked in place."""
    from longwatch.workspace.repository import Repository  # git is slow to load, and a listing needs none

    goal = goal_spec(tx, home, settings, replace(request, worktree=not request.manual))
    if (folder := local_folder(tx, home, goal)) and Repository.find(folder) is None:
        goal = goal_spec(tx, home, settings, request)
    if goal.worktree or goal.workers > 1:
        require_repository(tx, home, goal)
    return ScheduleSpec(
        goal=goal,
        cron=request.cron,
        zone=_local_zone() if request.zone is None else request.zone,
        every=request.every,
        when=request.when,
        skip_missed=request.skip_missed,
    )


def _local_zone() -> str:
    name = os.environ.get("TZ", "").lstrip(":") or "/etc/localtime"
    if name.startswith("/"):
        return os.path.realpath(name).partition("/zoneinfo/")[2] or "UTC"
    return name
