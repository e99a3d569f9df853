"""Goals, and what belongs to them but their todos."""

import asyncio
from functools import partial
from typing import Annotated

from litestar import Router
from litestar.params import FromQuery, JSONBody, QueryParameter
from msgspec.structs import asdict, replace

from longwatch.core.base import lookup
from longwatch.core.base.lookup import PAGE
from longwatch.core.base.model import Evidence, Goal, GoalState, Todo, Turn
from longwatch.core.base.values import Page
from longwatch.core.goals import evidence, goals, notes
from longwatch.core.goals.notes import Note
from longwatch.core.goals.owners import hidden
from longwatch.core.goals.owners.hidden import Hidden
from longwatch.core.goals.report.facts import Report, gather
from longwatch.core.goals.steering import rounds
from longwatch.core.measures import tries
from longwatch.core.measures.tries import Try
from longwatch.core.turns import turns
from longwatch.operations import add_goal as adding
from longwatch.operations import apply, changes, discard, finish, undo
from longwatch.operations import edit_goal as editing
from longwatch.operations.add_goal import GoalRequest
from longwatch.operations.apply import Applied
from longwatch.operations.discard import Discarded
from longwatch.operations.edit_goal import GoalChange
from longwatch.operations.rounds.asking import fresh_start
from longwatch.operations.undo import Undone
from longwatch.operations.upkeep import relocate
from longwatch.operations.upkeep.make_room import drop_scratch
from longwatch.web.api.diffs import Diff, diff_of
from longwatch.web.api.folders import require_absolute
from longwatch.web.api.routes import (
    Body,
    Id,
    Limit,
    Offset,
    Text,
    add,
    get,
    handlers_in,
    owner_only,
    patch,
    post,
)
from longwatch.web.caller import Caller, Calling


class NewGoal(GoalRequest, frozen=True, kw_only=True):
    """`worktree` is true unless the goal is manual; false edits the folder itself."""

    worktree: bool | None = None  # type: ignore[assignment]
    paused: bool = False


class Apply(Body, frozen=True):
    unfinished: bool = False
    squash: bool = False  # make it one commit
    unchecked: bool = False
    overwrite: bool = False  # let outputs replace files that the owner changed meanwhile


class Continue(Body, frozen=True):
    text: str
    checks: tuple[str, ...] = ()
    merge: bool = False


class Restart(Body, frozen=True):
    dir: str | None = None
    keep_done: bool = False


_WHEN_DONE = Apply()
_AFRESH = Restart()


@get("/goals")
async def list_goals(
    caller: Calling,
    only: Annotated[GoalState | None, QueryParameter(name="state")] = None,
    limit: Limit = PAGE,
    offset: Offset = 0,
    search: FromQuery[str] = "",
) -> Page[Goal]:
    """Newest first. `search` looks in ids, objectives, workspaces, folders and branches."""
    return await caller.read(goals.list_goals, only, limit, offset, search)


@add("/goals")
async def add_goal(caller: Calling, data: JSONBody[NewGoal]) -> Goal:
    """Name a `dir` or a `workspace`. A runner takes the goal at once, unless it is `manual` or `paused`."""
    require_absolute(data.dir, *data.allow_write)
    request = replace(data, worktree=not data.manual) if data.worktree is None else data
    if request.needs_github:
        from longwatch.github.asking import prepare_with_github, with_site

        prepared = await with_site(caller, prepare_with_github, caller.actor, request)
    else:
        prepared = await asyncio.to_thread(
            adding.prepare_goal, caller.home, caller.store, caller.settings, caller.actor, request
        )
    return await caller.write(adding.add_goal, prepared, data.paused)


@get("/goals/{id:str}")
async def show_goal(caller: Calling, id: Id) -> Goal:
    return await caller.read(lookup.get, Goal, id)


@patch("/goals/{id:str}")
async def edit_goal(caller: Calling, id: Id, data: JSONBody[GoalChange]) -> Goal:
    require_absolute(*data.allow_write)
    return await caller.write(editing.edit_goal, caller.home, caller.settings, id, data)


async def _once_stopped(caller: Caller, goal: Goal) -> Goal:
    await caller.wait_for_stops(goal.id, saved=True)
    return await caller.read(lookup.get, Goal, goal.id)


@post("/goals/{id:str}/pause")
async def pause_goal(caller: Calling, id: Id) -> Goal:
    return await _once_stopped(caller, await caller.write(goals.pause_goal, id))


@post("/goals/{id:str}/resume")
async def resume_goal(caller: Calling, id: Id) -> Goal:
    return await caller.write(goals.resume_goal, id)


@post("/goals/{id:str}/cancel")
async def cancel_goal(caller: Calling, id: Id) -> Goal:
    cancelled = await _once_stopped(caller, await caller.write(goals.cancel_goal, id))
    await asyncio.to_thread(drop_scratch, caller.home, caller.store, cancelled.id)
    return cancelled


@post("/goals/{id:str}/continue")
async def continue_goal(caller: Calling, id: Id, data: JSONBody[Continue]) -> Goal:
    """Give a goal that has ended another round. `checks` join its own; `merge` takes in your commits."""
    start = await asyncio.to_thread(fresh_start, caller.home, caller.store, caller.actor, id, data.checks)
    return await caller.write(rounds.continue_goal, id, data.text, data.checks, data.merge, start=start)


@post("/goals/{id:str}/mend")
async def mend_goal(caller: Calling, id: Id) -> Goal:
    """After a refused apply: another round, which merges your commits in and makes the checks pass."""
    return await caller.write(rounds.mend_goal, id)


@post("/goals/{id:str}/raise-budget")
async def raise_budget(caller: Calling, id: Id) -> Goal:
    """Double each part of the budget that is more than half used."""
    return await caller.write(goals.raise_budget, id)


@post("/goals/{id:str}/finish")
async def finish_goal(caller: Calling, id: Id) -> Goal:
    """Run the checks of a manual goal that has no todo left, and end it if they pass."""
    return await caller.perform(
        Goal, partial(finish.finish_goal, caller.home, caller.store, caller.actor, id)
    )


@get("/goals/{id:str}/report")
async def show_report(caller: Calling, id: Id) -> Report:
    """What was asked, done and refused, the evidence and the cost. Long lists are cut, with their counts."""
    return await caller.read(lambda tx: gather(tx, lookup.get(tx, Goal, id)))


@get("/goals/{id:str}/diff")
async def show_diff(caller: Calling, id: Id) -> Diff:
    """What the goal changed. `diff` is cut at 8 MB."""
    return await diff_of(caller, changes.goal_diff, changes.changed_files, id)


@get("/todos/{id:str}/diff")
async def show_todo_diff(caller: Calling, id: Id) -> Diff:
    """What one todo changed, even if that has been undone. `diff` is cut at 8 MB."""
    return await diff_of(
        caller, changes.part_diff, changes.part_files, (await caller.read(lookup.get, Todo, id)).id
    )


@get("/turns/{id:str}/diff", guards=[owner_only])
async def show_turn_diff(caller: Calling, id: Id) -> Diff:
    """What one turn of a goal changed, whether or not that was kept. `diff` is cut at 8 MB."""
    return await diff_of(
        caller, changes.part_diff, changes.part_files, (await caller.read(lookup.get, Turn, id)).id
    )


@post("/goals/{id:str}/undo")
async def undo_goal(caller: Calling, id: Id) -> Undone:
    """Revert the turns' own changes. A repeat is refused."""
    return await caller.perform_in_thread(undo.undo_goal, id, redo=False)


@post("/goals/{id:str}/redo")
async def redo_goal(caller: Calling, id: Id) -> Undone:
    """Take an undo back."""
    return await caller.perform_in_thread(undo.undo_goal, id, redo=True)


@post("/todos/{id:str}/undo")
async def undo_todo(caller: Calling, id: Id) -> Undone:
    """Revert one todo's changes. A repeat is refused."""
    return await caller.perform_in_thread(undo.undo_todo, id, redo=False)


@post("/todos/{id:str}/redo")
async def redo_todo(caller: Calling, id: Id) -> Undone:
    return await caller.perform_in_thread(undo.undo_todo, id, redo=True)


@post("/goals/{id:str}/discard")
async def discard_goal(caller: Calling, id: Id) -> Discarded:
    """Delete the branch of a goal that has ended."""
    return await caller.perform_in_thread(discard.discard_goal, id)


@post("/goals/{id:str}/apply")
async def apply_goal(caller: Calling, id: Id, data: JSONBody[Apply] = _WHEN_DONE) -> Applied:
    """Merge the goal's branch into the owner's checkout, if its checks pass there."""
    return await caller.perform(
        Applied, partial(apply.apply_goal, caller.home, caller.store, caller.actor, id, **asdict(data))
    )


@post("/goals/{id:str}/restart")
async def restart_goal(caller: Calling, id: Id, data: JSONBody[Restart] = _AFRESH) -> Goal:
    """Move a goal off a machine that is gone."""
    require_absolute(data.dir)
    return await caller.perform_in_thread(relocate.restart_goal, id, data.dir, data.keep_done)


@get("/goals/{id:str}/notes")
async def list_notes(caller: Calling, id: Id, limit: Limit = PAGE, offset: Offset = 0) -> Page[Note]:
    return await caller.read(notes.list_notes, id, limit, offset)


@add("/goals/{id:str}/notes")
async def add_goal_note(caller: Calling, id: Id, data: JSONBody[Text]) -> Note:
    return await caller.write(notes.add_note, id, data.text)


@get("/goals/{id:str}/evidence")
async def list_evidence(caller: Calling, id: Id, limit: Limit = PAGE, offset: Offset = 0) -> Page[Evidence]:
    return await caller.read(evidence.list_evidence, id, limit, offset)


@get("/goals/{id:str}/tries")
async def list_tries(caller: Calling, id: Id, limit: Limit = PAGE, offset: Offset = 0) -> Page[Try]:
    """The tries at its measure, newest first."""
    return await caller.read(tries.list_tries, id, limit, offset)


@get("/goals/{id:str}/hidden")
async def show_hidden(caller: Calling, id: Id, limit: Limit = PAGE, offset: Offset = 0) -> Hidden:
    """The goal's hidden checks, and their runs with what they printed. For the owner only."""
    return await caller.read(hidden.show, caller.actor, id, limit, offset)


@get("/evidence/{id:str}")
async def show_evidence(caller: Calling, id: Id) -> Evidence:
    return await caller.read(lookup.get, Evidence, id)


@get("/goals/{id:str}/turns")
async def list_goal_turns(caller: Calling, id: Id, limit: Limit = PAGE, offset: Offset = 0) -> Page[Turn]:
    return await caller.read(lambda tx: turns.list_turns(tx, lookup.get(tx, Goal, id).id, limit, offset))


router = Router("/", tags=["goals"], route_handlers=handlers_in(globals()))
