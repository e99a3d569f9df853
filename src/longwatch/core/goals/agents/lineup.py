"""The agents that the owner named for a goal, in order, and why one of them can't take a turn now."""

from typing import Literal

from msgspec import Struct

from longwatch.core.base.model import Goal, GoalSpec
from longwatch.core.base.values import Agent
from longwatch.core.goals.agents import outages
from longwatch.core.turns import budgets
from longwatch.store.transaction import Transaction
from longwatch.texts import Phrase


class Absence(Struct, frozen=True):
    agent: Agent
    kind: Literal["usage_limit", "outage", "fault"]
    until: float
    why: Phrase


def lineup(goal: GoalSpec, reviewing: bool = False) -> list[Agent]:
    """The first choice, then each fallback that is not the same as an earlier one."""
    distinct: dict[str, Agent] = {}
    for agent in (goal.reviewer if reviewing and goal.reviewer else goal.agent, *goal.fallback):
        distinct.setdefault(agent.setup, agent)
    return list(distinct.values())


def everyone(goal: GoalSpec) -> list[Agent]:
    return list(dict.fromkeys((*lineup(goal), *lineup(goal, reviewing=True))))


def absence(tx: Transaction, goal: Goal, agent: Agent) -> Absence | None:
    name, bench = agent.label, outages.bench_of(goal, agent.label)
    if resets := budgets.usage_limited_until(tx, agent):
        return Absence(agent, "usage_limit", resets, Phrase("{} is at its usage limit", name))
    if bench is None or bench.until <= tx.now:
        return None
    if outages.passes(bench):
        return Absence(agent, "outage", bench.until, Phrase("{} is down", name))
    why = Phrase("{} can't work ({})", name, Phrase(bench.problem.message))
    return Absence(agent, "fault", bench.until, why)


def all_absent(tx: Transaction, goal: Goal, reviewing: bool) -> list[Absence]:
    """Why each agent is out, the first to come back first. Empty if any can take a turn."""
    absences = []
    for agent in lineup(goal, reviewing):
        if (away := absence(tx, goal, agent)) is None:
            return []
        absences.append(away)
    return sorted(absences, key=lambda away: away.until)
