"""Giving a turn to the first agent that can take it, and recording why that is another one than before."""

from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from longwatch.core.base.goal_parts import Handover, Share
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Goal, Todo, Turn, TurnState
from longwatch.core.base.values import Agent
from longwatch.core.goals.agents.lineup import absence, lineup
from longwatch.core.goals.progress import stalls
from longwatch.core.goals.progress.patience import PATIENCE
from longwatch.core.goals.report.history import describe_handover
from longwatch.core.turns import turns
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.texts import Phrase, joined

_KEPT = 5


class Choice(Struct, frozen=True):
    agent: Agent
    passed_over: tuple[Phrase, ...]  # why each that is named before it did not get the turn


def relieve(tx: Transaction, goal: Goal, todo: Todo) -> Todo:
    """Take a stalled todo from its agent, if one that has not stalled on it is free. That one starts anew."""
    if stalls.is_stalled(todo) and pass_on(tx, goal, [todo], todo.agent):
        return stalls.forgive(tx, get(tx, Todo, todo.id))
    return todo


def pass_on(tx: Transaction, goal: Goal, todos: Sequence[Todo], stuck: str | None) -> bool:
    """Note that this agent has stalled on the todos. False if no other could take them."""
    if stuck is None:
        return False
    stalled = (*todos[0].stalled, stuck)
    if all(agent.label in stalled or absence(tx, goal, agent) for agent in lineup(goal)):
        return False
    for todo in todos:
        tx.update(todo, stalled=stalled)
    return True


def choose(tx: Transaction, goal: Goal, todo: Todo | None) -> Choice:
    """For a todo, or else for a review. Call it only when nothing holds the goal up."""
    agents = lineup(goal, reviewing=todo is None)
    silent = [agent.label for agent in agents[: goal.closing.failed_reviews // PATIENCE]]
    stalled: Collection[str] = todo.stalled if todo else silent
    away = {agent: absence(tx, goal, agent) for agent in agents}
    chosen = min(agents, key=lambda agent: (away[agent] is not None, agent.label in stalled))

    def why(agent: Agent) -> Phrase:
        if agent.label not in stalled:
            return known(away[agent]).why
        if todo:
            return Phrase("{} stalled on {}", agent.label, todo.id)
        return Phrase("{} gave no verdict", agent.label)

    return Choice(chosen, tuple(map(why, agents[: agents.index(chosen)])))


def record(tx: Transaction, turn: Turn, choice: Choice) -> None:
    """Note who has this turn, and say so if another had the last one of its kind."""
    goal, name, reviewing = get(tx, Goal, known(turn.goal)), choice.agent.label, turn.todo is None
    roster, named = goal.roster, [agent.label for agent in lineup(goal, reviewing)]
    before = (roster.reviewer if reviewing else roster.worker) or named[0]
    roster = replace(roster, reviewer=name) if reviewing else replace(roster, worker=name)
    if name != before:
        if before not in named:
            why = Phrase("you changed the agent")
        elif named.index(name) < named.index(before):
            why = Phrase("it is named earlier, and gets another try")
        else:
            why = joined("; ", choice.passed_over)
        handover = Handover(at=tx.now, turn=turn.id, todo=turn.todo, agent=name, before=before, why=why)
        kept = (*roster.handovers, handover)[-_KEPT:]
        roster = replace(roster, handovers=kept, handover_count=roster.handover_count + 1)
        turns.emit(
            tx, EventKind.AGENT_CHANGED, turn, agent=name, before=before, message=describe_handover(handover)
        )
    if roster != goal.roster:
        tx.update(goal, roster=roster)


def credit(tx: Transaction, goal: Goal, turn: Turn) -> Goal:
    """Count an ended turn towards its agent's share, unless it failed before its model had answered."""
    if turn.agent is None or not (turn.tokens or turn.state is TurnState.COMPLETED):
        return goal
    shares = {share.agent: share for share in goal.roster.shares}
    was = shares.get(turn.agent, Share(turn.agent))
    shares[turn.agent] = Share(turn.agent, was.turns + bool(turn.todo), was.reviews + (not turn.todo))
    return tx.update(goal, roster=replace(goal.roster, shares=tuple(shares.values())))


def briefing(goal: Goal, todo: Todo) -> str | None:
    """What a worker needs to know if it has just taken over."""
    last = goal.roster.handovers[-1] if goal.roster.handovers else None
    if last is None or (last.todo, last.agent) != (todo.id, todo.agent):
        return None
    stuck = " It stalled, so try another way." if last.before in todo.stalled else ""
    left = "Only its kept tries are" if goal.measure else "What it changed is"
    return f"Another agent had this goal before you. {left} in the files; look there first.{stuck}"
