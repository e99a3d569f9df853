"""An agent that is down, or needs its owner. It sits out, longer each time, and is then tried again."""

from collections.abc import Iterator
from itertools import takewhile

from msgspec.structs import replace

from longwatch.core.base import attention
from longwatch.core.base.goal_parts import Bench
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Goal, GoalState, Turn
from longwatch.errors import Code
from longwatch.store.transaction import Transaction
from longwatch.texts import Phrase, joined

_CODES = (Code.RATE_LIMIT, Code.MODEL_UNAVAILABLE)
_GAPS = (5, 15, 45, 135, 405, 1200, 1800)  # about an hour in all; the last is then kept to
_SPELL = 600  # seconds of work after which a failure is a new outage, and not the last one going on


def met_one(turn: Turn) -> bool:
    return turn.error is not None and turn.error.code in _CODES


def passes(bench: Bench) -> bool:
    """Whether it can end with nobody doing anything."""
    return bench.problem.code in _CODES


def bench_of(goal: Goal, agent: str | None) -> Bench | None:
    return next((bench for bench in goal.roster.benched if bench.agent == agent), None)


def sit_out(tx: Transaction, goal: Goal, turn: Turn) -> Goal:
    """Bench the agent of a turn that failed."""
    last = bench_of(goal, turn.agent)
    if last and (passes(last) != met_one(turn) or (turn.tokens and turn.seconds > _SPELL)):
        last = None
    failures = last.failures + 1 if last else 1
    gap = _GAPS[min((failures - 1) // goal.workers, len(_GAPS) - 1) if met_one(turn) else -1]
    # A turn with no model failed on the way to the account, before its set-up could matter.
    wrongly = bool(turn.model) and (last is None or last.set_up_wrongly)
    bench = Bench(known(turn.agent), known(turn.error), failures, tx.now + gap, wrongly)
    return _set(tx, goal, (*_others(goal, turn.agent), bench))


def come_back(tx: Transaction, goal: Goal, agent: str | None) -> Goal:
    return _set(tx, goal, _others(goal, agent)) if bench_of(goal, agent) else goal


def forget(tx: Transaction, goal: Goal) -> Goal:
    """Give every agent a new try."""
    return _set(tx, goal, ()) if goal.roster.benched else goal


def is_hopeless(goal: Goal, agent: str) -> bool:
    """Whether waiting for it is no use. At a terminal, a model that has never answered is set up wrongly."""
    if (bench := bench_of(goal, agent)) is None:
        return False
    doubtful = bool(goal.runner) and not goal.spent.tokens and bench.set_up_wrongly
    return not passes(bench) or (doubtful and bench.failures >= 3 * goal.workers)


def tell_owner(tx: Transaction, goal: Goal) -> None:
    """Keep one item for the agents that have been down for an hour, or can't come back unaided."""
    causes = [
        Phrase(
            "{} has been down for over an hour ({})" if passes(bench) else "{} can't work ({})",
            bench.agent,
            Phrase(bench.problem.message),
        )
        for bench in goal.roster.benched
        if not passes(bench) or bench.failures > goal.workers * len(_GAPS)
    ]
    if causes and goal.state is GoalState.ACTIVE:
        text = Phrase(
            "{} goes on by itself, and tries again each half hour: {}", goal.id, joined("; ", causes)
        )
        attention.raise_item(tx, "agent", goal.id, text, goal=goal.id)
    else:
        attention.clear(tx, "agent", goal.id)


def ended_since_resume(tx: Transaction, goal: str, limit: int) -> Iterator[Turn]:
    """The goal's latest turns to end, the last first, back to when it was last resumed."""
    events = tx.column(
        "SELECT turn FROM events WHERE goal = ? AND kind IN ('turn.ended', 'goal.resumed') "
        "ORDER BY id DESC LIMIT ?",
        goal,
        limit,
    )
    return (get(tx, Turn, id) for id in takewhile(bool, events))


def _others(goal: Goal, agent: str | None) -> tuple[Bench, ...]:
    return tuple(bench for bench in goal.roster.benched if bench.agent != agent)


def _set(tx: Transaction, goal: Goal, benched: tuple[Bench, ...]) -> Goal:
    shrinks = len(benched) < len(goal.roster.benched)
    goal = tx.update(goal, roster=replace(goal.roster, benched=benched))
    if shrinks:
        tell_owner(tx, goal)
    return goal
