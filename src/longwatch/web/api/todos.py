"""Todos, their leases, and the gates that block them."""

import asyncio
import hashlib
from functools import partial
from typing import Annotated

from litestar import Router
from litestar.params import FromQuery, JSONBody, QueryParameter

from longwatch.core.base import lookup
from longwatch.core.base.lookup import PAGE
from longwatch.core.base.model import DEFAULT_PRIORITY, Gate, Todo, TodoState
from longwatch.core.base.values import Page
from longwatch.core.goals import assignments, decision, gates, leases, monitors, notes, todos
from longwatch.core.goals.assignments import BriefedClaim, ShownTodo
from longwatch.core.goals.decision import Decision
from longwatch.core.goals.leases import Claim
from longwatch.core.goals.notes import Note
from longwatch.core.imports import batches, todo_files
from longwatch.core.imports.batches import Imported
from longwatch.operations import finish
from longwatch.operations.outside_work import claim_watched
from longwatch.web.api.openapi import RawBody
from longwatch.web.api.routes import Answer, Body, Id, Limit, Offset, Text, add, get, handlers_in, patch, post
from longwatch.web.caller import AnyRequest, Calling


class NewTodo(Body, frozen=True):
    title: str
    details: str = ""
    checks: tuple[str, ...] = ()
    check_once: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    priority: int = DEFAULT_PRIORITY


class TodoChange(Body, frozen=True):
    title: str | None = None
    details: str | None = None
    checks: tuple[str, ...] | None = None
    check_once: tuple[str, ...] | None = None
    after: tuple[str, ...] | None = None
    priority: int | None = None


class Claimant(Body, frozen=True):
    """`name` is shown as the holder; by default it is the token's."""

    name: str | None = None
    seconds: float = leases.DEFAULT_SECONDS


class Held(Body, frozen=True):
    lease: str


class Renewal(Held, frozen=True):
    seconds: float | None = None


class Finish(Held, frozen=True):
    summary: str | None = None


class NewGate(Body, frozen=True):
    """With no `todos` it blocks the whole goal."""

    question: str
    todos: tuple[str, ...] = ()
    options: tuple[str, ...] = ()


_AS_THE_TOKEN = Claimant()


@get("/goals/{id:str}/todos")
async def list_todos(
    caller: Calling,
    id: Id,
    only: Annotated[TodoState | None, QueryParameter(name="state")] = None,
    limit: Limit = PAGE,
    offset: Offset = 0,
) -> Page[Todo]:
    """Oldest first; of one state, in the order that they are taken."""
    return await caller.read(todos.list_todos, id, only, limit, offset)


@add("/goals/{id:str}/todos")
async def add_todo(caller: Calling, id: Id, data: JSONBody[NewTodo]) -> Todo:
    return await caller.write(
        todos.add_todo,
        id,
        data.title,
        data.checks,
        data.after,
        data.priority,
        details=data.details,
        check_once=data.check_once,
    )


@add("/goals/{id:str}/import", request_max_body_size=None, operation_class=RawBody)
async def import_todos(
    caller: Calling, request: AnyRequest, id: Id, tag: FromQuery[str | None] = None
) -> Imported:
    """The body is a Markdown checklist or JSON, of at most 100 MB. All are added, or none.

    `tag` picks one list of a Task Master file.
    """
    caller.actor.require("import todos")  # before the file is read
    file = bytearray()
    async for chunk in request.stream():
        file += chunk
        if len(file) > todo_files.FILE_LIMIT:
            break
    caller.identify_by(hashlib.sha256(file).hexdigest())
    found = await asyncio.to_thread(todo_files.read_todos, bytes(file), tag)
    return await caller.write(batches.import_todos, id, found.drafts, remarks=found.remarks)


@get("/goals/{id:str}/next")
async def next_todo(caller: Calling, id: Id) -> Decision:
    """The todo that a claim would get, or the reason to wait."""
    return await caller.read(decision.next_todo, id)


@post("/goals/{id:str}/claim")
async def claim_todo(caller: Calling, id: Id, data: JSONBody[Claimant] = _AS_THE_TOKEN) -> BriefedClaim:
    """Take the next ready todo, with its `brief`. If there is none, `todo` is null and `reason` says why."""
    claim = await caller.change(assignments.claim, id, data.seconds, data.name)
    return await asyncio.to_thread(claim_watched, caller.home, caller.store, claim)


@get("/todos/{id:str}")
async def show_todo(caller: Calling, id: Id) -> ShownTodo:
    return await caller.read(assignments.show_todo, id)


@patch("/todos/{id:str}")
async def edit_todo(caller: Calling, id: Id, data: JSONBody[TodoChange]) -> Todo:
    return await caller.write(
        todos.edit_todo,
        id,
        data.title,
        data.checks,
        data.after,
        data.priority,
        details=data.details,
        check_once=data.check_once,
    )


@post("/todos/{id:str}/renew")
async def renew_todo(caller: Calling, id: Id, data: JSONBody[Renewal]) -> Claim:
    return await caller.write(leases.renew, id, data.lease, data.seconds)


@post("/todos/{id:str}/release")
async def release_todo(caller: Calling, id: Id, data: JSONBody[Held]) -> Todo:
    return await caller.write(leases.release, id, data.lease)


@post("/todos/{id:str}/done")
async def finish_todo(caller: Calling, id: Id, data: JSONBody[Finish]) -> Todo:
    """Runs the checks before it answers. If one fails: 409 with its `output`, and the lease still stands."""
    home, store = caller.home, caller.store
    work = partial(finish.finish_todo, home, store, caller.actor, id, data.lease, data.summary)
    return await caller.perform(Todo, work)


@post("/todos/{id:str}/drop")
async def drop_todo(caller: Calling, id: Id) -> Todo:
    return await caller.write(todos.drop_todo, id)


@post("/todos/{id:str}/reopen")
async def reopen_todo(caller: Calling, id: Id) -> Todo:
    return await caller.write(todos.reopen_todo, id)


@post("/todos/{id:str}/wake")
async def wake_todo(caller: Calling, id: Id) -> Todo:
    """End its wait for a time or a command now."""
    return await caller.write(monitors.wake_todo, id)


@add("/todos/{id:str}/notes")
async def add_todo_note(caller: Calling, id: Id, data: JSONBody[Text]) -> Note:
    return await caller.write(notes.add_note, id, data.text)


@get("/gates")
async def list_gates(
    caller: Calling,
    goal: FromQuery[str | None] = None,
    closed: FromQuery[bool] = False,
    limit: Limit = PAGE,
    offset: Offset = 0,
) -> Page[Gate]:
    """The open gates, and with `closed` the others too."""
    return await caller.read(gates.list_gates, goal, closed, limit, offset)


@add("/goals/{id:str}/gates")
async def open_gate(caller: Calling, id: Id, data: JSONBody[NewGate]) -> Gate:
    return await caller.write(gates.open_gate, id, data.question, data.todos, data.options)


@get("/gates/{id:str}")
async def show_gate(caller: Calling, id: Id) -> Gate:
    return await caller.read(lookup.get, Gate, id)


@post("/gates/{id:str}/answer")
async def answer_gate(caller: Calling, id: Id, data: JSONBody[Answer]) -> Gate:
    return await caller.write(gates.answer_gate, id, data.answer, numbered=False)


router = Router("/", tags=["todos"], route_handlers=handlers_in(globals()))
