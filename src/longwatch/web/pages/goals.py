"""The list of goals, and the pages of one goal."""

from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate
from typing import Annotated

from litestar import get
from litestar.params import QueryParameter

from longwatch.core.base.lookup import PAGE
from longwatch.core.base.lookup import get as find
from longwatch.core.base.model import Budget, Evidence, Goal, GoalState, TodoState
from longwatch.core.goals import evidence, goals, handover, notes, spans, todos
from longwatch.core.steward import delegations
from longwatch.core.views import overview, status, transcripts
from longwatch.errors import LongwatchError
from longwatch.home import Home
from longwatch.operations import changes
from longwatch.store.database import Store
from longwatch.store.transaction import Transaction
from longwatch.web.api.routes import Id, Offset
from longwatch.web.caller import Caller, Calling
from longwatch.web.pages import forms
from longwatch.web.pages.charts import Amount, bar_chart
from longwatch.web.pages.graph import lay_out
from longwatch.web.pages.patches import split_patch
from longwatch.web.pages.rendering import Html, Values, page

_LONGEST_PATCH = 300_000


@get("/goals")
async def goal_list(
    caller: Calling,
    only: Annotated[GoalState | None, QueryParameter(name="state")] = None,
    offset: Offset = 0,
) -> Html:
    def read(tx: Transaction) -> Values:
        found = goals.list_goals(tx, only, PAGE, offset)
        busy = overview.busy_goals(tx, [goal.id for goal in found.items])
        return {"found": found, "busy": busy, "only": only, "offset": offset}

    return await page(caller, "goals", read)


@get("/goals/new")
async def new_goal(caller: Calling) -> Html:
    return await page(caller, "goal/new", lambda tx: forms.choices(tx, caller.context) | {"budget": Budget()})


@get("/goals/{id:str}")
async def board(caller: Calling, id: Id) -> Html:
    def read(tx: Transaction, goal: Goal) -> Values:
        running = [each for each in status.status(tx, 0).running if each.goal == goal.id]
        needs = overview.needs_of(tx, goal.id, 12)
        return {
            "needs": needs,
            "running": running,
            "steps": {each.turn: transcripts.last_step(tx, each.turn) for each in running},
            "why": None if running or needs or goal.ended else status.why_waiting(tx, goal),
            "delegation": delegations.progress(tx, goal) if goal.origin else None,
            "board": overview.board(tx, goal, 8),
            "graph": lay_out(overview.plan(tx, goal, 60)),
            "proofs": overview.proofs(tx, goal),
            "notes": notes.list_notes(tx, goal.id, 5),
        }

    return await _tab(caller, id, "board", read)


@get("/goals/{id:str}/todos")
async def todo_list(
    caller: Calling,
    id: Id,
    only: Annotated[TodoState | None, QueryParameter(name="state")] = None,
    offset: Offset = 0,
) -> Html:
    def read(tx: Transaction, goal: Goal) -> Values:
        found = todos.list_todos(tx, goal.id, only, PAGE, offset)
        return {"found": found, "cards": overview.cards(tx, found.items), "only": only, "offset": offset}

    return await _tab(caller, id, "todos", read)


@get("/goals/{id:str}/timeline")
async def timeline(caller: Calling, id: Id, before: Offset = 0) -> Html:
    def read(tx: Transaction, goal: Goal) -> Values:
        events = overview.milestones(tx, goal.id, before, PAGE + 1)
        titles = overview.titles(tx, (event.todo for event in events))
        return {"events": events[:PAGE], "more": len(events) > PAGE, "titles": titles}

    return await _tab(caller, id, "timeline", read)


@get("/goals/{id:str}/checks")
async def checks(caller: Calling, id: Id, offset: Offset = 0) -> Html:
    def read(tx: Transaction, goal: Goal) -> Values:
        return {"found": evidence.list_evidence(tx, goal.id, 20, offset), "offset": offset}

    return await _tab(caller, id, "checks", read)


@get("/goals/{id:str}/diff")
async def diff(caller: Calling, id: Id) -> Html:
    def compare() -> Values:
        try:
            patch, problem = _patch(caller.home, caller.store, id), None
        except LongwatchError as error:
            patch, problem = "", error.message
        return {"files": split_patch(patch), "cut": len(patch.encode()) > _LONGEST_PATCH, "problem": problem}

    def read(tx: Transaction) -> Values:
        goal = find(tx, Goal, id)
        return {"goal": goal, "undone": spans.is_undone(spans.list_spans(tx, goal.id, goal.folder))}

    return await page(caller, "goal/diff", read, compare)


@get("/goals/{id:str}/spending")
async def goal_spending(caller: Calling, id: Id) -> Html:
    def read(tx: Transaction, goal: Goal) -> Values:
        charges = overview.charges(tx, goal.id, 60)
        tokens = [charge.tokens for charge in charges]
        bases = accumulate(tokens, initial=max(goal.spent.tokens - sum(tokens), 0))
        amounts = [Amount(each.turn, each.tokens, base) for each, base in zip(charges, bases, strict=False)]
        titles = overview.titles(tx, (charge.todo for charge in charges))
        return {"charges": charges, "titles": titles, "chart": bar_chart(amounts, goal.budget.tokens)}

    return await _tab(caller, id, "spending", read)


@get("/goals/{id:str}/notes")
async def note_list(caller: Calling, id: Id, offset: Offset = 0) -> Html:
    def read(tx: Transaction, goal: Goal) -> Values:
        return {"found": notes.list_notes(tx, goal.id, PAGE, offset), "offset": offset}

    return await _tab(caller, id, "notes", read)


@get("/goals/{id:str}/edit")
async def edit(caller: Calling, id: Id) -> Html:
    return await _tab(caller, id, "edit", lambda tx, goal: {})


@get("/todos/{id:str}")
async def todo(caller: Calling, id: Id) -> Html:
    def read(tx: Transaction) -> Values:
        todo = handover.show_todo(tx, id)
        titles = overview.titles(tx, todo.after[:PAGE])
        goal, needs = find(tx, Goal, todo.goal), overview.questions_of(tx, todo.id, 12)
        return {"todo": todo, "goal": goal, "titles": titles, "needs": needs}

    return await page(caller, "goal/todo", read)


@get("/evidence/{id:str}")
async def one_check(caller: Calling, id: Id) -> Html:
    def read(tx: Transaction) -> Values:
        found = find(tx, Evidence, id)
        return {"evidence": found, "goal": find(tx, Goal, found.goal)}

    return await page(caller, "goal/evidence", read)


def _patch(home: Home, store: Store, id: str) -> str:
    goal = store.read(find, Goal, id)
    ends = tuple(span.last for span in store.read(spans.list_spans, goal.id, goal.folder))
    if goal.manual or None in ends:  # the files may be changing
        return changes.goal_diff(home, store, goal.id, _LONGEST_PATCH)
    return _settled_patch(home, store, goal.id, ends)


@lru_cache(maxsize=4)
def _settled_patch(home: Home, store: Store, id: str, ends: tuple[str, ...]) -> str:
    return changes.goal_diff(home, store, id, _LONGEST_PATCH)


async def _tab(caller: Caller, id: str, tab: str, read: Callable[[Transaction, Goal], Values]) -> Html:
    def read_goal(tx: Transaction) -> Values:
        goal = find(tx, Goal, id)
        return {"goal": goal, **read(tx, goal)}

    return await page(caller, f"goal/{tab}", read_goal)
