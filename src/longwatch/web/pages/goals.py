"""The list of goals, and the pages of one goal."""

from itertools import accumulate
from typing import Annotated

from litestar.params import FromQuery, QueryParameter

from longwatch.core.base.goal_parts import Move
from longwatch.core.base.lookup import PAGE
from longwatch.core.base.lookup import get as find
from longwatch.core.base.model import Conversation, Evidence, Goal, GoalState, TodoState
from longwatch.core.base.values import Budget
from longwatch.core.goals import assignments, evidence, goals, notes, todos
from longwatch.core.goals.owners import hidden, moves
from longwatch.core.goals.report import outline
from longwatch.core.goals.report.facts import gather
from longwatch.core.measures import tries
from longwatch.core.steward import delegations
from longwatch.core.turns import turns
from longwatch.core.views import overview, status, transcripts
from longwatch.store.transaction import Transaction
from longwatch.web.api.routes import Id, Offset
from longwatch.web.caller import Calling
from longwatch.web.pages import forms
from longwatch.web.pages.charts import Amount, bar_chart
from longwatch.web.pages.curves import Curve, draw_curve
from longwatch.web.pages.graph import lay_out
from longwatch.web.pages.rendering import Values, page


@page("/goals", "goals")
def goal_list(
    tx: Transaction,
    only: Annotated[GoalState | None, QueryParameter(name="state")] = None,
    offset: Offset = 0,
    search: FromQuery[str] = "",
) -> Values:
    found = goals.list_goals(tx, only, PAGE, offset, search)
    busy = overview.busy_goals(tx, [goal.id for goal in found.items])
    return {"found": found, "busy": busy}


@page("/goals/new", "goal/new")
def new_goal(tx: Transaction, caller: Calling) -> Values:
    return forms.choices(tx, caller.context) | {"budget": Budget(), "review": caller.context.settings.review}


@page("/goals/{id:str}", "goal/board")
def board(tx: Transaction, id: Id) -> Values:
    goal = find(tx, Goal, id)
    running = [each for each in status.status(tx, 0).running if each.goal == goal.id]
    needs = overview.needs_of(tx, goal.id, 12)
    return {
        "goal": goal,
        "told": told_of(tx, goal) if goal.ended else None,
        "needs": needs,
        "running": running,
        "steps": {each.turn: transcripts.last_step(tx, each.turn) for each in running},
        "why": None if running or needs or goal.ended else status.why_waiting(tx, goal),
        "delegation": delegations.progress(tx, goal) if goal.origin else None,
        "board": overview.board(tx, goal, 8),
        "graph": lay_out(overview.plan(tx, goal, 60)),
        "moves": last_moves(goal),
        "curve": _curve(tx, goal),
        "proofs": overview.proofs(tx, goal),
        "notes": notes.list_notes(tx, goal.id, 5),
    }


@page("/goals/{id:str}/report", "goal/report")
def report(tx: Transaction, id: Id) -> Values:
    goal = find(tx, Goal, id)
    return {"goal": goal, "told": told_of(tx, goal)}


def last_moves(of: Goal | Conversation) -> list[tuple[Move, str]]:
    return [(move, moves.describe(move)) for move in reversed(of.moves[-5:])]


def told_of(tx: Transaction, goal: Goal) -> Values:
    facts = gather(tx, goal)
    return {
        "goal": goal.id,
        "headline": outline.headline(facts),
        "tone": outline.tone(facts),
        "sections": outline.sections(facts),
    }


@page("/goals/{id:str}/tries", "goal/tries")
def try_list(tx: Transaction, id: Id, offset: Offset = 0) -> Values:
    goal = find(tx, Goal, id)
    return {"goal": goal, "curve": _curve(tx, goal), "found": tries.list_tries(tx, goal.id, PAGE, offset)}


def _curve(tx: Transaction, goal: Goal) -> Curve | None:
    if goal.measure is None or goal.measure.start is None:
        return None
    return draw_curve(goal.measure, tries.newest(tx, goal, 100)[::-1])


@page("/goals/{id:str}/todos", "goal/todos")
def todo_list(
    tx: Transaction,
    id: Id,
    only: Annotated[TodoState | None, QueryParameter(name="state")] = None,
    offset: Offset = 0,
    ready: FromQuery[bool | None] = None,
) -> Values:
    goal = find(tx, Goal, id)
    found = todos.list_todos(tx, goal.id, only, PAGE, offset, ready)
    return {"goal": goal, "found": found, "cards": overview.cards(tx, found.items)}


@page("/goals/{id:str}/timeline", "goal/timeline")
def timeline(tx: Transaction, id: Id, before: Offset = 0) -> Values:
    goal = find(tx, Goal, id)
    events = overview.milestones(tx, goal.id, before, PAGE + 1)
    titles = overview.titles(tx, (event.todo for event in events))
    return {"goal": goal, "events": events[:PAGE], "more": len(events) > PAGE, "titles": titles}


@page("/goals/{id:str}/checks", "goal/checks")
def checks(tx: Transaction, caller: Calling, id: Id, offset: Offset = 0) -> Values:
    goal = find(tx, Goal, id)
    return {
        "goal": goal,
        "found": evidence.list_evidence(tx, goal.id, 20, offset),
        "hidden": hidden.show(tx, caller.actor, goal.id, 5),
    }


@page("/goals/{id:str}/spending", "goal/spending")
def goal_spending(tx: Transaction, id: Id) -> Values:
    goal = find(tx, Goal, id)
    charges = overview.charges(tx, goal.id, 60)
    tokens = [charge.tokens for charge in charges]
    bases = accumulate(tokens, initial=max(goal.spent.tokens - sum(tokens), 0))
    amounts = [Amount(each.turn, each.tokens, base) for each, base in zip(charges, bases, strict=False)]
    titles = overview.titles(tx, (charge.todo for charge in charges))
    return {
        "goal": goal,
        "charges": charges,
        "titles": titles,
        "chart": bar_chart(amounts, goal.budget.tokens),
    }


@page("/goals/{id:str}/notes", "goal/notes")
def note_list(tx: Transaction, id: Id, offset: Offset = 0) -> Values:
    goal = find(tx, Goal, id)
    return {"goal": goal, "found": notes.list_notes(tx, goal.id, PAGE, offset)}


@page("/goals/{id:str}/edit", "goal/edit")
def edit(tx: Transaction, caller: Calling, id: Id) -> Values:
    return {"hidden": hidden.show(tx, caller.actor, id, 0), "goal": find(tx, Goal, id)}


@page("/todos/{id:str}", "goal/todo")
def todo(tx: Transaction, id: Id) -> Values:
    todo = assignments.show_todo(tx, id)
    titles = overview.titles(tx, todo.after[:PAGE])
    goal, needs = find(tx, Goal, todo.goal), overview.questions_of(tx, todo.id, 12)
    worked = turns.last_turns_on(tx, todo.id, 20)
    return {"todo": todo, "goal": goal, "titles": titles, "needs": needs, "worked": worked}


@page("/evidence/{id:str}", "goal/evidence")
def one_check(tx: Transaction, id: Id) -> Values:
    found = find(tx, Evidence, id)
    return {"evidence": found, "goal": find(tx, Goal, found.goal)}
