"""Where a goal with a measure stands: whether it needs measuring, more tries, its owner, or nothing more."""

import math
from typing import Literal

from msgspec.structs import replace

from longwatch.core.base.goal_parts import Measure
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Goal, GoalSpec, Todo
from longwatch.core.measures import tries
from longwatch.errors import Code, Conflict, Invalid, Misused
from longwatch.store.transaction import Transaction
from longwatch.text import require_text

PATIENCE = 5  # tries in a row that don't help
REFUSALS = 3  # by a reviewer, before the owner is asked
_LONGEST = 20_000  # bytes of a command, which is quoted once more to run it


def require_measure(spec: GoalSpec) -> None:
    if (measure := spec.measure) is None:
        return
    if len(require_text("command", measure.command).encode()) > _LONGEST:
        raise Invalid(Code.TOO_LARGE, "the measure is over 20 KB long; put it in a script and name that")
    if measure.target is not None and not math.isfinite(measure.target):
        raise Invalid(Code.BAD_MEASURE, "the target must be a finite number")
    if spec.manual or spec.premerge or spec.plan_first:
        message = "a goal with a measure works in tries, so it can't be manual, plan first or need a receipt"
        raise Misused(Code.BAD_MEASURE, message)


def choose(
    old: Measure | None, minimize: str | None, maximize: str | None, target: float | Literal[""] | None
) -> Measure | None:
    """The measure that these options ask for. One with another command has no start yet."""
    if minimize is not None and maximize is not None:
        raise Misused(Code.BAD_MEASURE, "a goal has one measure; either minimize or maximize it")
    if old and target is None:
        target = old.target
    aim = None if isinstance(target, str) else target
    if minimize is not None:
        return Measure(minimize, "minimize", aim)
    if maximize is not None:
        return Measure(maximize, "maximize", aim)
    if old is None and aim is not None:
        raise Misused(Code.BAD_MEASURE, "a target needs a measure; name a command to minimize or maximize")
    return old if old is None or aim == old.target else Measure(old.command, old.direction, aim)


def edited(goal: Goal, wanted: Measure) -> Measure:
    """The goal's measure after an edit that asks for this command and target."""
    if (old := goal.measure) is None:
        raise Conflict(Code.BAD_MEASURE, "goal {} began without a measure; add a new goal", goal.id)
    search = replace(old.search, confirmed=None, closed=None, misses=0, enough=False)
    if (wanted.command, wanted.direction) == (old.command, old.direction):
        same = wanted.target == old.target
        return old if same else replace(old, target=wanted.target, reached=False, search=search)
    if old.kept:
        message = "goal {} has kept tries by its present measure; add a new goal for another"
        raise Conflict(Code.BAD_MEASURE, message, goal.id)
    return tries.unmeasured(replace(wanted, tries=old.tries, search=search))


def is_over(measure: Measure) -> bool:
    search = measure.search
    # An edit of the owner's may have cost what the tries had gained.
    has_gained = search.gains > 0 and (not search.edited or tries.beats(measure, measure.best, measure.start))
    has_peaked = measure.target is None and has_gained and search.misses >= PATIENCE
    return measure.reached or search.enough or has_peaked


def is_stuck(measure: Measure) -> bool:
    search = measure.search
    return search.refusals >= REFUSALS or (search.misses >= PATIENCE and not is_over(measure))


def owes_measuring(measure: Measure) -> bool:
    """A best is picked for its good numbers, so only new ones can say that it is at the target."""
    if measure.start is None or measure.search.snapshot is None:
        return True
    return tries.meets_target(measure) and not measure.reached and measure.search.confirmed != measure.tries


def needs_service(tx: Transaction, goal: Goal) -> bool:
    """Whether the service must measure, or put files back, before any more tries."""
    if (measure := goal.measure) is None:
        return False
    owed = owes_measuring(measure) and not _awaits_mending(tx, goal)
    return owed or bool(tries.next_pending(tx, goal.id))


def _awaits_mending(tx: Transaction, goal: Goal) -> bool:
    """A merge that conflicts, or fails the checks, may give no number until a worker has been at it."""
    if tries.is_merging(goal):
        return bool(goal.todos.unfinished)
    if not (goal.round and goal.round.merge and goal.start) or known(goal.measure).start is None:
        return False
    return not goal.start.checks_passed and get(tx, Todo, goal.round.todo).ended is None


def may_end(tx: Transaction, goal: Goal, snapshot: str | None) -> bool:
    """A number that was measured on other files, as before an edit of the owner's, is measured again."""
    measure = known(goal.measure)
    if snapshot and snapshot != measure.search.snapshot:
        tries.save(tx, goal, snapshot=None, reached=False, confirmed=None, closed=None)
        return False
    return bool(snapshot) and is_over(measure) and not needs_service(tx, goal)
