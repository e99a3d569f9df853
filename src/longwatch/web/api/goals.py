"""Goals, and what belongs to them but their todos."""

import asyncio
from functools import partial
from typing import Annotated

from litestar import Router
from litestar.params import JSONBody, QueryParameter
from msgspec import Struct
from msgspec.structs import asdict

from longwatch.core import evidence, goals, lookup, notes, turns
from longwatch.core.actors import Actor
from longwatch.core.goals import GoalEdit
from longwatch.core.lookup import PAGE
from longwatch.core.model import Evidence, Goal, GoalState, Page, Turn
from longwatch.core.notes import Note
from longwatch.runner import changes, intake, outside
from longwatch.runner.intake import GoalRequest
from longwatch.settings import Settings
from longwatch.store.transaction import Transaction
from longwatch.text import storable
from longwatch.web.api.routes import Body, Id, Limit, Offset, Text, add, get, patch, post
from longwatch.web.api.worktrees import require_repository
from longwatch.web.caller import Calling
from longwatch.workspace.snapshots import FileChange

_DIFF_LIMIT = 8 * 2**20


class NewGoal(GoalRequest, frozen=True, kw_only=True):
    """`worktree` is true unless the goal is manual; false edits the folder itself."""

    worktree: bool | None = None  # type: ignore[assignment]
    paused: bool = False


class GoalChange(Body, frozen=True):
    """Only what is given changes. `allow_write` and `env` add to what the goal has."""

    objective: str | None = None
    checks: tuple[str, ...] | None = None
    protect: tuple[str, ...] | None = None
    review: bool | None = None
    review_host: str | None = None
    review_model: str | None = None
    host: str | None = None
    model: str | None = None
    provider: str | None = None
    network: bool | None = None
    allow_write: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    max_turns: int | None = None
    max_tokens: int | None = None
    max_seconds: float | None = None
    turn_seconds: float | None = None
    check_seconds: float | None = None


class Apply(Body, frozen=True):
    unfinished: bool = False


class Changes(Struct, frozen=True):
    files: list[FileChange]


class Diff(Changes, frozen=True):
    diff: str


class Applied(Struct, frozen=True):
    paths: list[str]


_WHEN_DONE = Apply()


@get("/goals")
async def list_goals(
    caller: Calling,
    only: Annotated[GoalState | None, QueryParameter(name="state")] = None,
    limit: Limit = PAGE,
    offset: Offset = 0,
) -> Page[Goal]:
    """Newest first."""
    return await caller.read(goals.list_goals, only, limit, offset)


@add("/goals")
async def add_goal(caller: Calling, data: JSONBody[NewGoal]) -> Goal:
    """Name a `dir` or a `workspace`. A runner takes the goal at once, unless it is `manual` or `paused`."""
    caller.actor.require("add a goal")  # before the folder is looked at
    context, fields = caller.context, asdict(data)
    del fields["paused"]
    worktree = not data.manual if data.worktree is None else data.worktree
    request = GoalRequest(**fields | {"worktree": worktree})
    spec = await caller.read(intake.goal_spec, context.home, context.settings, request)
    goals.require_spec(spec)
    if spec.worktree or spec.workers > 1:
        await asyncio.to_thread(require_repository, context, spec)
    start = await asyncio.to_thread(intake.manual_start, context.home, spec)
    return await caller.write(goals.add_goal, spec, data.paused, start=start)


@get("/goals/{id:str}")
async def show_goal(caller: Calling, id: Id) -> Goal:
    return await caller.read(lookup.get, Goal, id)


@patch("/goals/{id:str}")
async def edit_goal(caller: Calling, id: Id, data: JSONBody[GoalChange]) -> Goal:
    return await caller.write(_edit, caller.context.settings, id, data)


def _edit(tx: Transaction, actor: Actor, settings: Settings, id: str, change: GoalChange) -> Goal:
    goal = lookup.get(tx, Goal, id)
    kept = GoalRequest(objective=goal.objective, checks=goal.checks, protect=goal.protect, review=goal.review)
    request = intake.with_given(kept, **asdict(change))
    agent = goal.agent
    if change.host or change.model or change.provider:
        agent = intake.choose_agent(settings, agent, change.host, change.model, change.provider)
    reviewer = intake.choose_reviewer(settings, goal.reviewer or agent, request)
    edit = GoalEdit(
        objective=request.objective,
        checks=request.checks,
        protect=request.protect,
        agent=agent,
        reviewer=reviewer or goal.reviewer,
        access=intake.choose_access(goal.access, request),
        budget=intake.choose_budget(goal.budget, request),
        review=request.review or reviewer is not None,
    )
    return goals.edit_goal(tx, actor, id, edit)


@post("/goals/{id:str}/pause")
async def pause_goal(caller: Calling, id: Id) -> Goal:
    return await caller.write(goals.pause_goal, id)


@post("/goals/{id:str}/resume")
async def resume_goal(caller: Calling, id: Id) -> Goal:
    return await caller.write(goals.resume_goal, id)


@post("/goals/{id:str}/cancel")
async def cancel_goal(caller: Calling, id: Id) -> Goal:
    return await caller.write(goals.cancel_goal, id)


@post("/goals/{id:str}/raise-budget")
async def raise_budget(caller: Calling, id: Id) -> Goal:
    """Double each part of the budget that is more than half used."""
    return await caller.write(goals.raise_budget, id)


@post("/goals/{id:str}/finish")
async def finish_goal(caller: Calling, id: Id) -> Goal:
    """Run the checks of a manual goal that has no todo left, and end it if they pass."""
    context = caller.context
    return await caller.perform(
        Goal, partial(outside.finish_goal, context.home, context.store, caller.actor, id)
    )


@get("/goals/{id:str}/diff")
async def show_diff(caller: Calling, id: Id) -> Diff:
    """What the goal changed. `diff` is cut at 8 MB."""
    home, store = caller.context.home, caller.context.store
    files = await asyncio.to_thread(changes.changed_files, home, store, id)
    return Diff(files, storable(await asyncio.to_thread(changes.goal_diff, home, store, id, _DIFF_LIMIT)))


@post("/goals/{id:str}/undo")
async def undo_goal(caller: Calling, id: Id) -> Changes:
    """Revert the turns' own changes, or the last undo."""

    def undo() -> Changes:
        return Changes(changes.undo_goal(caller.context.home, caller.context.store, caller.actor, id))

    return await caller.perform(Changes, partial(asyncio.to_thread, undo))


@post("/goals/{id:str}/apply")
async def apply_goal(caller: Calling, id: Id, data: JSONBody[Apply] = _WHEN_DONE) -> Applied:
    """Merge the goal's branch into the owner's checkout."""

    def apply() -> Applied:
        context = caller.context
        return Applied(changes.apply_goal(context.home, context.store, caller.actor, id, data.unfinished))

    return await caller.perform(Applied, partial(asyncio.to_thread, apply))


@get("/goals/{id:str}/notes")
async def list_notes(caller: Calling, id: Id, limit: Limit = PAGE, offset: Offset = 0) -> Page[Note]:
    return await caller.read(notes.list_notes, id, limit, offset)


@add("/goals/{id:str}/notes")
async def add_goal_note(caller: Calling, id: Id, data: JSONBody[Text]) -> Note:
    return await caller.write(notes.add_note, id, data.text)


@get("/goals/{id:str}/evidence")
async def list_evidence(caller: Calling, id: Id, limit: Limit = PAGE, offset: Offset = 0) -> Page[Evidence]:
    return await caller.read(evidence.list_evidence, id, limit, offset)


@get("/evidence/{id:str}")
async def show_evidence(caller: Calling, id: Id) -> Evidence:
    return await caller.read(lookup.get, Evidence, id)


@get("/goals/{id:str}/turns")
async def list_goal_turns(caller: Calling, id: Id, limit: Limit = PAGE, offset: Offset = 0) -> Page[Turn]:
    return await caller.read(lambda tx: turns.list_turns(tx, lookup.get(tx, Goal, id).id, limit, offset))


router = Router(
    "/",
    tags=["goals"],
    route_handlers=[
        *(list_goals, add_goal, show_goal, edit_goal, pause_goal, resume_goal, cancel_goal, raise_budget),
        *(finish_goal, show_diff, undo_goal, apply_goal),
        *(list_notes, add_goal_note, list_evidence, show_evidence, list_goal_turns),
    ],
)
