"""Adding a schedule, from any door."""

import os

from msgspec.structs import replace

from longwatch.core.schedules.schedules import ScheduleSpec
from longwatch.home import Home
from longwatch.operations.add_goal import GoalRequest, spec_and_unmatched
from longwatch.operations.prepare_folder import find_place, local_folder
from longwatch.settings import Settings
from longwatch.store.transaction import Transaction


class ScheduleRequest(GoalRequest, frozen=True, kw_only=True):
    cron: str | None = None
    zone: str | None = None
    every: float | None = None
    when: str | None = None
    skip_missed: bool = False


def schedule_spec(tx: Transaction, home: Home, settings: Settings, request: ScheduleRequest) -> ScheduleSpec:
    """Fill in a request's defaults. Each run gets a branch, unless the folder is not in git.

    The door has put its issue's text, if it names one, in the objective.
    """
    from longwatch.workspace.repository import Repository  # git is slow to load, and a listing needs none

    place = find_place(tx, home, settings, request.dir, request.workspace, anywhere=True)
    folder = local_folder(tx, home, place)
    if not request.manual and (folder is None or Repository.find(folder)):
        request = replace(request, worktree=True)
    goal, unmatched = spec_and_unmatched(tx, home, settings, request, github_asked=request.repo is None)
    return ScheduleSpec(
        goal=goal,
        unmatched=unmatched,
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
