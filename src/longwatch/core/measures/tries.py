"""Each try at a goal's measure, and the best that they leave.

The store decides and the files follow. A try that is kept or taken back is `pending` until the folder shows
it, so whoever comes after a crash knows what is left to do.
"""

from collections.abc import Sequence
from statistics import median
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

from longwatch.core.base.goal_parts import Measure, Search
from longwatch.core.base.lookup import PAGE, get, known, window
from longwatch.core.base.model import Goal, Turn
from longwatch.core.base.values import Page
from longwatch.core.measures import noise
from longwatch.core.measures.noise import Known
from longwatch.core.turns import turns
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Row, Transaction
from longwatch.text import one_line

# `failed` is of the checks, `cut` of the turn, and `refused` of a kept try that the reviewer took back.
Outcome = Literal[
    "kept", "no_better", "worse", "failed", "no_number", "unchanged", "conflict", "cut", "refused"
]


class Finding(Row, frozen=True, kw_only=True):
    """What the runner saw of a try."""

    outcome: Outcome
    gain: bool = False  # it beat the best. The owner's todo, or a cure for the checks, is kept without that
    summary: str = ""  # the agent's
    reason: str | None = None  # more about the outcome
    scores: tuple[float, ...] = ()
    best_scores: tuple[float, ...] = ()  # measured in turn with those
    first: str | None = None  # its change, as two snapshots
    last: str | None = None
    snapshot: str | None = None  # the result that was measured
    outputs: str | None = None  # a snapshot of them, if it was kept


class Try(Finding, frozen=True, kw_only=True):
    table = "tries"
    id: str  # its turn's
    goal: str
    number: int  # from 1 in each goal
    todo: str
    pending: bool = False
    score: float | None = None  # the median of `scores`
    against: float | None = None  # and of `best_scores`
    created: float


class Measured(Struct, frozen=True):
    """Measurements of the best files."""

    snapshot: str
    scores: Sequence[float]


def costs(measure: Measure, scores: Sequence[float]) -> list[float]:
    """The scores with the sign that makes lower better."""
    return [score if measure.direction == "minimize" else -score for score in scores]


def known_of(measure: Measure, snapshot: str | None) -> Known:
    """Earlier measurements say nothing of the level of files that the owner has edited since."""
    search = measure.search
    return Known(search.samples if snapshot == search.snapshot else (), search.noisy)


def meets_target(measure: Measure) -> bool:
    """Whether it looks so, by the best's score or by its later measurements."""
    if measure.target is None or measure.best is None:
        return False
    best, target = costs(measure, [measure.best, measure.target])
    return min(best, median(measure.search.samples or [best])) <= target


def is_at_target(measure: Measure, scores: Sequence[float]) -> bool:
    if measure.target is None or not scores:
        return False
    score, target = costs(measure, [median(scores), measure.target])
    return score <= target


def beats(measure: Measure, score: float | None, other: float | None) -> bool:
    """For scores that were not measured in turn, so the gap must be well over the noise."""
    mine, theirs = costs(measure, [known(score), known(other)])
    return theirs - mine > 2 * measure.noise


def is_merging(goal: Goal) -> bool:
    """Whether its files hold conflicts with the owner's commits, which the next kept try resolves."""
    return bool(goal.round and goal.round.conflicts)


def save(tx: Transaction, goal: Goal, **changes: Any) -> Goal:
    """Change these fields of the goal's measure, or of its search."""
    measure = known(goal.measure)
    own = {name: changes.pop(name) for name in Search.__struct_fields__ if name in changes}
    return tx.update(goal, measure=replace(measure, search=replace(measure.search, **own), **changes))


def begin_again(tx: Transaction, goal_id: str) -> None:
    """Forget the start and the best. Earlier tries, as on another machine or undone, are only history."""
    goal = get(tx, Goal, goal_id)
    if goal.measure:
        tx.run("UPDATE tries SET pending = FALSE WHERE goal = ? AND pending", goal.id)
        tx.update(goal, measure=unmeasured(goal.measure))


def unmeasured(old: Measure) -> Measure:
    search = Search(lanes=old.search.lanes, since=old.tries, gate=old.search.gate)
    return Measure(old.command, old.direction, old.target, tries=old.tries, search=search)


def announce_measuring(tx: Transaction, turn: str) -> None:
    """Refuses a turn that has been stopped."""
    turns.emit(tx, EventKind.MEASURE_TAKING, turns.live(tx, turn))


def record_start(tx: Transaction, turn: str, seen: Measured, unit: str) -> None:
    goal, start = _hear(tx, turns.goal_of(tx, turn), seen), median(seen.scores)
    goal = save(tx, goal, start=start, best=start, unit=unit)
    _announce(tx, EventKind.MEASURE_STARTED, goal, noise=known(goal.measure).noise)


def record_confirmation(tx: Transaction, turn: str, seen: Measured, reached: bool) -> None:
    before, best = turns.goal_of(tx, turn), median(seen.scores)
    measure = known((goal := _hear(tx, before, seen)).measure)
    # The owner agreed to end at the number that they were shown.
    enough = measure.search.enough and not beats(measure, known(before.measure).best, best)
    goal = save(tx, goal, best=best, reached=reached, confirmed=measure.tries, enough=enough)
    _announce(tx, EventKind.MEASURE_CONFIRMED, goal, reached=reached)


def record(tx: Transaction, turn: Turn, finding: Finding, best: str | None = None, miss: bool = True) -> Try:
    """`best` is the snapshot that it was measured against. One that is no `miss` is not the agent's fault."""
    goal = get(tx, Goal, known(turn.goal))
    if best and finding.best_scores:
        goal = _hear(tx, goal, Measured(best, finding.best_scores))
    measure, kept = known(goal.measure), finding.outcome == "kept"
    found = Try(
        **asdict(finding),
        id=turn.id,
        goal=goal.id,
        number=measure.tries + 1,
        todo=known(turn.todo),
        pending=kept,
        score=median(finding.scores) if finding.scores else None,
        against=median(finding.best_scores) if finding.best_scores else None,
        created=tx.now,
    )
    noisy = measure.search.noisy or len(set(finding.scores)) > 1
    goal = save(tx, goal, tries=found.number, misses=measure.search.misses + (miss and not kept), noisy=noisy)
    if not kept:
        _tell(tx, goal, found)
    elif not finding.best_scores:  # it mended files that had no number, and may have lost a gain
        save(tx, goal, merges=measure.search.merges + (found.number,) * is_merging(goal), edited=True)
    return tx.insert(found)


def attach_change(tx: Transaction, turn: str, first: str, last: str) -> None:
    """Keep what a try had written when its runner died."""
    if (found := of_turn(tx, turn)) and found.last is None:
        tx.update(found, first=first, last=last)
        tx.emit(EventKind.TRY_SAVED, goal=found.goal, turn=turn)


def refuse(tx: Transaction, goal: Goal, reasons: str, first: int | None) -> list[Try]:
    """Take back the kept tries from number `first` on, since later ones build on earlier.

    Only a `first` of 0 spares the newest, so that a reviewer who names no try leaves no trick in place.
    A try that resolved a merge stays, or the conflict markers would come back.
    """
    if first == 0 or (newest := newest_kept(tx, goal)) is None:
        return []
    search = known(goal.measure).search
    since = max(min(first or newest.number, newest.number) - 1, search.since)
    found = tx.all(Try, "goal = ? AND outcome = 'kept' AND number > ? ORDER BY number", goal.id, since)
    taken = [each for each in found if each.number not in search.merges]
    return [tx.update(each, outcome="refused", pending=True, reason=reasons) for each in taken]


def next_pending(tx: Transaction, goal: str) -> Try | None:
    """The newest first, which is the order for taking back."""
    return tx.first(Try, "goal = ? AND pending ORDER BY number DESC", goal)


def not_taken_back(tx: Transaction, goal: str, most: int) -> list[int]:
    """The numbers of the refused tries that the files still hold."""
    where = f"goal = ? AND pending AND outcome = 'refused' ORDER BY number {window(most)}"
    return [each.number for each in tx.all(Try, where, goal)]


def settled(tx: Transaction, turn: str, conflict: str | None = None) -> None:
    """The folder now shows what became of this try, unless a `conflict` kept it from landing."""
    if not (found := known(of_turn(tx, turn))).pending:
        return
    found, goal = tx.update(found, pending=False), get(tx, Goal, found.goal)
    if conflict:
        _tell(tx, goal, tx.update(found, outcome="conflict", gain=False, reason=conflict))
        return
    measure, newest, step = known(goal.measure), newest_kept(tx, goal), 1 if found.outcome == "kept" else -1
    samples = tuple(costs(measure, newest.scores)) if newest else ()
    goal = save(
        tx,
        goal,
        best=newest.score if newest else measure.start,
        kept=measure.kept + step,
        gains=measure.search.gains + step * found.gain,
        reached=False,
        samples=samples,
        snapshot=newest.snapshot if newest else None,
        misses=0,
        confirmed=None,
        closed=None,
        enough=False,
    )
    _tell(tx, tx.update(goal, summary=newest and newest.summary), found)


def of_turn(tx: Transaction, turn: str) -> Try | None:
    return tx.first(Try, "id = ?", turn)


def newest_kept(tx: Transaction, goal: Goal) -> Try | None:
    return next(iter(newest(tx, goal, 1, "kept")), None)


def newest(tx: Transaction, goal: Goal, most: int, outcome: Outcome | None = None) -> list[Try]:
    """The latest tries since the start was measured, newest first."""
    only, values = ("AND outcome = ?", [outcome]) if outcome else ("", [])
    where = f"goal = ? {only} AND number > ? ORDER BY number DESC {window(most)}"
    return tx.all(Try, where, goal.id, *values, known(goal.measure).search.since)


def list_tries(tx: Transaction, goal_id: str, limit: int | None = PAGE, offset: int = 0) -> Page[Try]:
    """List a goal's tries, newest first."""
    goal = get(tx, Goal, goal_id)
    items = tx.all(Try, f"goal = ? ORDER BY number DESC {window(limit, offset)}", goal.id)
    return Page(items, goal.measure.tries if goal.measure else 0)


def _hear(tx: Transaction, goal: Goal, seen: Measured) -> Goal:
    measure = known(goal.measure)
    edited = measure.start is not None and measure.search.snapshot != seen.snapshot
    now = known_of(measure, seen.snapshot).add(costs(measure, seen.scores))
    return save(
        tx,
        goal,
        best=median(seen.scores) if edited else measure.best,
        noise=noise.spread(now.samples) or (measure.noise if now.noisy else 0.0),
        samples=now.samples,
        noisy=now.noisy,
        snapshot=seen.snapshot,
        edited=edited or measure.search.edited,
    )


def _announce(tx: Transaction, kind: EventKind, goal: Goal, **more: Any) -> None:
    measure = known(goal.measure)
    tx.emit(kind, goal=goal.id, best=measure.best, unit=measure.unit, target=measure.target, **more)


def _tell(tx: Transaction, goal: Goal, found: Try) -> None:
    kind = EventKind.TRY_KEPT if found.outcome == "kept" else EventKind.TRY_DROPPED
    scores = {"score": found.score, "against": found.against}
    said = {"number": found.number, "result": found.outcome, "summary": one_line(found.summary, 200)}
    _announce(tx, kind, goal, todo=found.todo, turn=found.id, **scores, **said)
