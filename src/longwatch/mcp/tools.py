"""The tools. Each struct is a tool's arguments, and its docstring is what the agent reads."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import DEFAULT_PRIORITY, Gate, Goal, GoalState, Todo, TodoState
from longwatch.core.base.values import Page, Problem
from longwatch.core.goals import assignments, decision, gates, goals, leases, notes, todos
from longwatch.core.views import visibility
from longwatch.errors import LongwatchError
from longwatch.home import Home
from longwatch.hosts.protocol import ToolResult
from longwatch.operations import finish
from longwatch.operations.outside_work import claim_watched
from longwatch.runner.turn.toolbox import Offer
from longwatch.store.database import Store
from longwatch.store.transaction import Transaction
from longwatch.tasks import on_thread
from longwatch.text import clip, one_line, parse_duration
from longwatch.texts import english

A = TypeVar("A", bound=Struct)
READ_ONLY = ("status", "list_goals", "list_todos", "show_todo", "next_todo")
_PAGE = 20  # a model pays for every line that it is given


class Arguments(Struct, frozen=True, forbid_unknown_fields=True):
    """A tool's arguments. Unknown ones are refused, or a misspelt `checks` would add a todo with none."""


class Status(Arguments, frozen=True):
    """What needs the owner, what is running, and which goals wait and why."""


class ListGoals(Arguments, frozen=True):
    """List goals, the newest first."""

    state: Literal["active", "paused", "done", "cancelled"] | None = None
    offset: int = 0


class ListTodos(Arguments, frozen=True):
    """List a goal's todos."""

    goal: str
    state: Literal["open", "claimed", "done", "dropped"] | None = None
    offset: int = 0


class ShowTodo(Arguments, frozen=True):
    """A todo, what it waits for, and its brief."""

    todo: str


class NextTodo(Arguments, frozen=True):
    """The todo that a claim would get, or the reason to wait. Changes nothing."""

    goal: str


class AddTodo(Arguments, frozen=True):
    """Add a todo. `checks` are shell commands that must pass; `after` holds ids of todos to finish first;
    the lowest `priority` goes first (default 100)."""

    goal: str
    title: str
    details: str = ""
    checks: tuple[str, ...] = ()
    check_once: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    priority: int = DEFAULT_PRIORITY


class ClaimTodo(Arguments, frozen=True):
    """Take a goal's next ready todo, with its `brief` and a `lease` that lasts for `duration` (default 30m).
    If `todo` is null, `reason` says why: stop, don't poll."""

    goal: str
    duration: str = "30m"


class RenewTodo(Arguments, frozen=True):
    """Keep a claimed todo for longer. Call it before the lease runs out."""

    todo: str
    lease: str
    duration: str | None = None


class ReleaseTodo(Arguments, frozen=True):
    """Give a claimed todo back, unfinished."""

    todo: str
    lease: str


class FinishTodo(Arguments, frozen=True):
    """Ask for a claimed todo to be marked done. longwatch runs its checks on the files as they are now.
    If one fails you get its output and keep the lease: fix the cause and call again."""

    todo: str
    lease: str
    summary: str | None = None


class FinishGoal(Arguments, frozen=True):
    """Close a manual goal that is still active with no todo left. longwatch runs its checks."""

    goal: str


class AskOwner(Arguments, frozen=True):
    """Put one question to the owner. The todo waits for the answer, so release it and claim another."""

    todo: str
    question: str
    options: tuple[str, ...] = ()


class AddNote(Arguments, frozen=True):
    """Leave a short memory for whoever works next. `subject` is a goal's or a todo's id."""

    subject: str
    text: str


def offers(home: Home, store: Store, actor: Actor) -> list[Offer[Any]]:
    """The tools. Answers have the fields of `--json`; lists keep only those that an agent needs."""
    read, write = store.aread, store.awrite

    async def claim(asked: ClaimTodo) -> assignments.BriefedClaim:
        seconds = parse_duration(asked.duration)
        return await on_thread(
            claim_watched, home, store, lambda tx: assignments.claim(tx, actor, asked.goal, seconds)
        )

    return [
        _offer("status", Status, lambda _: read(visibility.show_status, actor, _PAGE)),
        _offer("list_goals", ListGoals, lambda a: read(_list_goals, a)),
        _offer("list_todos", ListTodos, lambda a: read(_list_todos, a)),
        _offer("show_todo", ShowTodo, lambda a: read(assignments.show_todo, a.todo)),
        _offer("next_todo", NextTodo, lambda a: read(decision.next_todo, a.goal)),
        _offer(
            "add_todo",
            AddTodo,
            lambda a: write(
                todos.add_todo,
                actor,
                a.goal,
                a.title,
                a.checks,
                a.after,
                a.priority,
                details=a.details,
                check_once=a.check_once,
            ),
        ),
        _offer("claim_todo", ClaimTodo, claim),
        _offer("renew_todo", RenewTodo, lambda a: write(_renew, actor, a)),
        _offer("release_todo", ReleaseTodo, lambda a: write(leases.release, actor, a.todo, a.lease)),
        _offer(
            "finish_todo",
            FinishTodo,
            lambda a: finish.finish_todo(home, store, actor, a.todo, a.lease, a.summary),
        ),
        _offer("finish_goal", FinishGoal, lambda a: finish.finish_goal(home, store, actor, a.goal)),
        _offer("ask_owner", AskOwner, lambda a: write(_ask, actor, a)),
        _offer("add_note", AddNote, lambda a: write(notes.add_note, actor, a.subject, a.text)),
    ]


def _offer(name: str, arguments: type[A], use: Callable[[A], Awaitable[object]]) -> Offer[A]:
    async def answer(given: A) -> ToolResult:
        try:
            return ToolResult(msgspec.json.encode(await use(given), enc_hook=english).decode())
        except LongwatchError as error:
            output = {"output": clip(error.output, 8000)} if error.output else {}
            failure = {"error": Problem(error.code, error.message), **output}
            return ToolResult(msgspec.json.encode(failure, enc_hook=english).decode(), ok=False)

    return Offer(name, arguments, answer)


def _list_goals(tx: Transaction, wanted: ListGoals) -> Page[dict[str, object]]:
    def line(goal: Goal) -> dict[str, object]:
        kept = ("id", "state", "outcome", "manual", "folder", "todos", "spent")
        return {name: getattr(goal, name) for name in kept} | {"objective": one_line(goal.objective, 300)}

    found = goals.list_goals(tx, GoalState(wanted.state) if wanted.state else None, _PAGE, wanted.offset)
    return Page([line(goal) for goal in found.items], found.total)


def _list_todos(tx: Transaction, wanted: ListTodos) -> Page[dict[str, object]]:
    found = todos.list_todos(
        tx, wanted.goal, TodoState(wanted.state) if wanted.state else None, 2 * _PAGE, wanted.offset
    )
    kept = ("id", "state", "waits", "priority", "holder")
    items = [
        {name: getattr(t, name) for name in kept} | {"title": one_line(t.title, 300)} for t in found.items
    ]
    return Page(items, found.total)


def _renew(tx: Transaction, actor: Actor, wanted: RenewTodo) -> leases.Claim:
    seconds = parse_duration(wanted.duration) if wanted.duration else None
    return leases.renew(tx, actor, wanted.todo, wanted.lease, seconds)


def _ask(tx: Transaction, actor: Actor, asked: AskOwner) -> Gate:
    return gates.open_gate(
        tx, actor, get(tx, Todo, asked.todo).goal, asked.question, [asked.todo], asked.options
    )
