"""Changing a schedule, from any door."""

from msgspec.structs import replace

from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get
from longwatch.core.schedules import schedules
from longwatch.core.schedules.schedules import Listed, Schedule
from longwatch.home import Home
from longwatch.operations.agent_options import with_given
from longwatch.operations.edit_goal import GoalChange, changed_fields
from longwatch.settings import Settings
from longwatch.store.transaction import Transaction


class ScheduleChange(GoalChange, frozen=True, kw_only=True):
    """Only what is given changes. `cron` and `every` replace each other, and an empty `when` removes it."""

    cron: str | None = None
    zone: str | None = None
    every: float | None = None
    when: str | None = None
    skip_missed: bool | None = None


def edit_schedule(
    tx: Transaction, actor: Actor, home: Home, settings: Settings, id: str, change: ScheduleChange
) -> Listed:
    actor.require("change a schedule")
    spec = get(tx, Schedule, id).spec
    fields, unmatched = changed_fields(tx, home, settings, spec.goal, change)
    spec = with_given(
        spec, goal=replace(spec.goal, **fields), zone=change.zone, skip_missed=change.skip_missed
    )
    if change.protect is not None:
        spec = replace(spec, unmatched=unmatched)
    if change.cron is not None or change.every is not None:
        spec = replace(spec, cron=change.cron or None, every=change.every)
    if change.when is not None:
        spec = replace(spec, when=change.when or None)
    return schedules.edit_schedule(tx, actor, id, spec)
