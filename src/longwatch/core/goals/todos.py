"""Adding, changing and listing todos."""

from collections.abc import Sequence

from msgspec.structs import replace

from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import PAGE, get, window
from longwatch.core.base.model import DEFAULT_PRIORITY, Goal, Todo, TodoState
from longwatch.core.base.values import Page
from longwatch.core.goals import dependencies, evidence, gates, readiness, standing
from longwatch.core.goals.evidence import HIDDEN
from longwatch.core.turns import stops
from longwatch.errors import Code, Conflict, Forbidden, Invalid, Misused
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.text import one_line, require_text

TODO_LIMIT = 1_000_000
# Linux refuses to start a program with a longer argument.
_COMMAND_LIMIT = 100_000
_CHECK_EDITS = "check edit"


def require_checks(checks: Sequence[str]) -> tuple[str, ...]:
    for check in checks:
        if check == HIDDEN:
            raise Invalid(Code.BAD_HIDE, "{} is no command; give one that a shell can run", check)
        if len(require_text("check", check).encode()) > _COMMAND_LIMIT:
            message = "a check is over the limit of 100 KB; put it in a script and name that"
            raise Invalid(Code.TOO_LARGE, message)
    return tuple(dict.fromkeys(checks))


def require_both_kinds(checks: Sequence[str], once: Sequence[str]) -> tuple[str, ...]:
    """Give all of a todo's checks: those that must last, and then those that hold once."""
    if both := next((check for check in once if check in checks), None):
        message = "the check `{}` can't both hold once and be run again at the end; give it as one of the two"
        raise Misused(Code.BAD_VALUE, message, one_line(both, 200))
    return require_checks((*checks, *once))


def require_priority(priority: int) -> int:
    if abs(priority) > 10**9:
        raise Invalid(Code.BAD_PRIORITY, "a priority must be within a billion of 0; use a smaller number")
    return priority


def require_details(details: str) -> str:
    return require_text("todo", details) if details.strip() else ""


def require_room(goal: Goal, more: int) -> None:
    if goal.todos.total + more > TODO_LIMIT:
        raise Invalid(Code.TOO_MANY, "a goal holds at most {:,} todos; start another goal", TODO_LIMIT)


def add_todo(
    tx: Transaction,
    actor: Actor,
    goal_id: str,
    title: str,
    checks: Sequence[str] = (),
    after: Sequence[str] = (),
    priority: int = DEFAULT_PRIORITY,
    *,
    details: str = "",
    check_once: Sequence[str] = (),
) -> Todo:
    actor.require("add a todo", "worker", "agent", "service")
    goal = readiness.unfinished_goal(tx, goal_id)
    require_room(goal, 1)
    checks, number = require_both_kinds(checks, check_once), tx.number("t")
    todo = Todo(
        id=f"t{number}",
        number=number,
        goal=goal.id,
        title=require_text("todo", title),
        details=require_details(details),
        priority=require_priority(priority),
        checks=checks if actor.role == "owner" else (),
        check_once=require_checks(check_once) if actor.role == "owner" else (),
        agent_checks=() if actor.role == "owner" else checks,
        author=actor.role,
        created=tx.now,
    )
    tx.insert(todo)
    readiness.count(tx, goal.id, open=1)
    tx.emit(EventKind.TODO_ADDED, goal=goal.id, todo=todo.id, title=one_line(title), by=actor.name)
    if after:
        dependencies.set_needs(tx, todo, after)
        return get(tx, Todo, todo.id)
    return todo


def edit_todo(
    tx: Transaction,
    actor: Actor,
    id: str,
    title: str | None = None,
    checks: Sequence[str] | None = None,
    after: Sequence[str] | None = None,
    priority: int | None = None,
    *,
    details: str | None = None,
    check_once: Sequence[str] | None = None,
) -> Todo:
    """Change what is given. An agent's `checks` replace its own, never the owner's.

    The owner's `checks` replace all of the owner's, and `check_once` alone only those of its kind. Both can
    change after the todo is done, since it is held to them until the goal ends.
    """
    actor.require("change a todo", "agent")
    old = todo = get(tx, Todo, id)
    only_checks = actor.role == "owner" and (title, details, after, priority) == (None,) * 4
    if todo.state is TodoState.DONE and only_checks and (checks, check_once) != (None, None):
        readiness.unfinished_goal(tx, todo.goal)
    else:
        readiness.unfinished_todo(tx, id)
    title, details = todo.title if title is None else title, todo.details if details is None else details
    if (title, details) != (todo.title, todo.details):
        if actor.role != "owner" and todo.author != "agent":
            message = "only the owner can reword {}; add a todo or a note instead"
            raise Forbidden(Code.FORBIDDEN, message, todo.id)
        todo = tx.update(todo, title=require_text("todo", title), details=require_details(details))
    if actor.role == "owner" and (checks, check_once) != (None, None):
        once = check_once or ()
        kept = [check for check in todo.lasting_checks if check not in once]
        todo = _set_checks(tx, todo, kept if checks is None else checks, once)
        evidence.require_new_run(tx, get(tx, Goal, todo.goal))  # their order may have changed
    elif checks is not None:
        todo = tx.update(todo, agent_checks=require_checks(checks))
        _note_weakening(tx, old, checks)
    if priority is not None:
        todo = tx.update(todo, priority=require_priority(priority))
    relinked = after is not None and dependencies.set_needs(tx, todo, after)
    if relinked or todo != old:
        tx.emit(
            EventKind.TODO_EDITED, goal=todo.goal, todo=todo.id, by=actor.name, was=one_line(old.title, 400)
        )
    if actor.role == "owner" and todo.state is TodoState.CLAIMED and _wording(todo) != _wording(old):
        reopen_todo(tx, actor, todo.id)  # its worker was given another task, and must not finish this one
    return get(tx, Todo, todo.id)


def _wording(todo: Todo) -> tuple[object, ...]:
    return todo.title, todo.details, todo.checks


def check_edits(tx: Transaction) -> int:
    """How often the owner has changed the checks of a todo, in any goal."""
    return tx.value("SELECT last FROM counters WHERE prefix = ?", _CHECK_EDITS) or 0


def _set_checks(tx: Transaction, todo: Todo, checks: Sequence[str], once: Sequence[str]) -> Todo:
    tx.number(_CHECK_EDITS)
    edited = tx.update(todo, checks=require_both_kinds(checks, once), check_once=require_checks(once))
    if todo.state is TodoState.DONE:
        standing.remove(tx, todo)
        standing.add(tx, edited)
    return edited


def _note_weakening(tx: Transaction, todo: Todo, left: Sequence[str]) -> None:
    """An agent leaves a todo only these of its own checks. To add to a command with `&&` weakens nothing."""

    def is_kept(old: str) -> bool:
        return any(
            new == old or (new.startswith(f"{old} && ") and not {*"|;\n"} & {*new[len(old) :]})
            for new in left
        )

    if lost := [one_line(old, 200) for old in todo.agent_checks if not is_kept(old)]:
        goal = get(tx, Goal, todo.goal)
        weakened = tuple(dict.fromkeys([*goal.closing.weakened, *lost]))[-20:]
        tx.update(goal, closing=replace(goal.closing, weakened=weakened))


def drop_todo(tx: Transaction, actor: Actor, id: str) -> Todo:
    actor.require("drop a todo", "agent")
    todo = readiness.unfinished_todo(tx, id)
    if actor.role == "owner":
        stops.interrupt(tx, actor, todo.id, _running(tx, todo))
    elif todo.checks or todo.waits == "gate":
        message = "{} has a check or question for the owner, who alone can drop it"
        raise Forbidden(Code.FORBIDDEN, message, todo.id)
    elif todo.author not in ("agent", "service"):
        goal = get(tx, Goal, todo.goal)
        tx.update(goal, closing=replace(goal.closing, dropped=True))
    if actor.role != "owner":
        _note_weakening(tx, todo, ())
    tx.run("DELETE FROM monitors WHERE id = ?", todo.id)
    dropped = readiness.move(tx, todo, TodoState.DROPPED, EventKind.TODO_DROPPED)
    gates.withdraw_idle(tx, todo.id)
    return dropped


def reopen_todo(tx: Transaction, actor: Actor, id: str) -> Todo:
    """Open a finished todo again, or take a claimed one from its worker."""
    actor.require("reopen a todo")
    todo = get(tx, Todo, id)
    readiness.unfinished_goal(tx, todo.goal)
    if todo.state is TodoState.OPEN:
        raise Conflict(Code.TODO_OPEN, "todo {} is open already; there is nothing to do", todo.id)
    if running := _running(tx, todo):
        # It opens when that turn has ended, so that the next worker never overlaps this one.
        stops.interrupt(tx, actor, todo.id, running)
        if todo.state is TodoState.CLAIMED:
            return todo
        raise Conflict(Code.STILL_RUNNING, "a turn on {} is still ending; try again in a moment", todo.id)
    return readiness.move(
        tx, todo, TodoState.OPEN, EventKind.TODO_REOPENED, idle_turns=0, same_failures=0, mending=False
    )


def list_todos(
    tx: Transaction,
    goal_id: str,
    state: TodoState | None = None,
    limit: int | None = PAGE,
    offset: int = 0,
    ready: bool | None = None,
) -> Page[Todo]:
    """List todos oldest first, or those of one state by priority. A lapsed claim shows as open.

    `ready` keeps to the open ones that wait for nothing, which are taken in that order, or to the others.
    """
    goal = get(tx, Goal, goal_id)
    lapsed = {todo.id: todo for todo in readiness.lapsed(tx, goal)}
    if state is None:
        items = tx.all(Todo, f"goal = ? ORDER BY number {window(limit, offset)}", goal.id)
        return Page([lapsed.get(todo.id, todo) for todo in items], goal.todos.total)
    where, total = "goal = ? AND state = ? ORDER BY priority, number", getattr(goal.todos, state)
    if state is TodoState.OPEN and ready is not None:
        held = "SELECT COUNT(*) FROM todos WHERE goal = ? AND state = 'open' AND waits IS NOT NULL"
        waiting = tx.value(held, goal.id)  # SQLite counts these in an index, and the others row by row
        where = f"state = 'open' AND waits IS {'NULL' if ready else 'NOT NULL'} AND {where}"
        total = total - waiting if ready else waiting
        lapsed = {id: todo for id, todo in lapsed.items() if (todo.waits is None) == ready}
    if not lapsed or state not in (TodoState.OPEN, TodoState.CLAIMED):
        return Page(tx.all(Todo, f"{where} {window(limit, offset)}", goal.id, state), total)
    end = None if limit is None else offset + limit
    stored = tx.all(Todo, f"{where} {window(end and end + len(lapsed))}", goal.id, state)
    if state is TodoState.CLAIMED:
        return Page([todo for todo in stored if todo.id not in lapsed][offset:end], total - len(lapsed))
    return Page(sorted([*stored, *lapsed.values()], key=readiness.order)[offset:end], total + len(lapsed))


def _running(tx: Transaction, todo: Todo) -> list[str]:
    return tx.column("SELECT id FROM turns WHERE todo = ? AND state = 'running'", todo.id)
