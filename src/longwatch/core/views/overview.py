"""Reads that put several subjects side by side, for a person. Each is bounded, whatever the history."""

from collections.abc import Iterable, Sequence
from graphlib import TopologicalSorter
from typing import Literal

from msgspec import Struct

from longwatch.core.base import attention
from longwatch.core.base.attention import Attention
from longwatch.core.base.lookup import get
from longwatch.core.base.model import UNATTENDED, Conversation, Evidence, Goal, Todo, TodoState, TurnKind
from longwatch.core.base.money import Cost
from longwatch.core.base.values import Page
from longwatch.core.goals import decision, dependencies, evidence, readiness, todos
from longwatch.core.turns import approvals, turns
from longwatch.core.turns.approvals import Approval
from longwatch.store.transaction import Event, Transaction, marks
from longwatch.text import one_line

_SORTED = 60  # of a goal's waiting todos, those that the board puts in order
# Word for word the condition of the index `milestones`, or SQLite would not use it.
_MILESTONE = """kind NOT IN (
    'turn.text', 'turn.activity', 'turn.activity.ended', 'turn.usage', 'turn.prompted', 'turn.steering',
    'check.started', 'todo.claimed', 'todo.renewed', 'todo.released', 'attention.raised', 'attention.cleared'
)"""


class Need(Struct, frozen=True):
    item: Attention
    approval: Approval | None
    raisable: bool  # a binding's cap; the other one is set in config.toml


class Proof(Struct, frozen=True):
    """One of a goal's checks, and its result on the files that were last checked."""

    command: str
    evidence: Evidence | None


class DoneGoal(Struct, frozen=True):
    goal: Goal
    proofs: list[Proof]


class Card(Struct, frozen=True):
    todo: Todo
    waits_for: str | None


class Plan(Struct, frozen=True):
    todos: list[Todo]  # each after those that it needs
    links: list[tuple[str, str]]  # (todo, needs)


class Charge(Struct, frozen=True):
    turn: str
    kind: TurnKind
    cost: Cost
    state: str
    todo: str | None
    model: str | None
    tokens: int
    estimated: int
    seconds: float
    started: float
    agent: str | None
    refused: bool


def needs(tx: Transaction, items: Sequence[Attention]) -> list[Need]:
    pending = {approval.id: approval for approval in approvals.list_pending(tx)}
    return [
        Need(
            item,
            pending.get(item.subject) if item.kind == "approval" else None,
            item.kind == "daily_cap" and item.subject != UNATTENDED,
        )
        for item in items
    ]


def needs_of(tx: Transaction, goal: str, limit: int) -> list[Need]:
    return needs(tx, attention.current(tx, "goal = ?", goal, limit=limit).items)


def questions_of(tx: Transaction, todo: str, limit: int) -> list[Need]:
    where = "subject IN (SELECT gate FROM gated_todos WHERE todo = ?) ORDER BY created, id LIMIT ?"
    return needs(tx, tx.all(Attention, where, todo, limit))


def titles(tx: Transaction, ids: Iterable[str | None]) -> dict[str, str]:
    """One line for each of these goals, todos and conversations."""
    wanted, found = {id for id in ids if id}, {}
    for prefix, kind, column in (
        ("g", Goal, "objective"),
        ("t", Todo, "title"),
        ("c", Conversation, "title"),
    ):
        if some := [id for id in wanted if id.startswith(prefix)]:
            sql = f"SELECT id, SUBSTR({column}, 1, 1000) FROM {kind.table} WHERE id IN ({marks(some)})"
            found.update({id: one_line(text, 120) for id, text in tx.rows(sql, *some)})
    return found


def proofs(tx: Transaction, goal: Goal) -> list[Proof]:
    checks = evidence.goal_checks(goal)
    if goal.closing.snapshot:
        found = evidence.latest(tx, goal.id, goal.closing.snapshot, checks)
    else:
        recent = tx.rows(
            "SELECT command, id FROM evidence WHERE goal = ? ORDER BY number DESC LIMIT 200", goal.id
        )
        newest = dict(reversed(recent))
        found = [get(tx, Evidence, newest[check]) if check in newest else None for check in checks]
    return [Proof(*pair) for pair in zip(checks, found, strict=True)]


def recently_done(tx: Transaction, limit: int) -> list[DoneGoal]:
    done = tx.all(Goal, "state = 'done' ORDER BY ended DESC LIMIT ?", limit)
    return [DoneGoal(goal, proofs(tx, goal)) for goal in done]


def board(tx: Transaction, goal: Goal, limit: int) -> dict[str, Page[Card]]:
    """The first todos of each column: in the order that they can be taken, or the last ones finished."""
    waiting = todos.list_todos(tx, goal.id, TodoState.OPEN, _SORTED, ready=False)
    columns = {
        "waiting": Page(_as_they_come_free(tx, waiting.items)[:limit], waiting.total),
        "ready": todos.list_todos(tx, goal.id, TodoState.OPEN, limit, ready=True),
        "claimed": todos.list_todos(tx, goal.id, TodoState.CLAIMED, limit),
        "done": Page(readiness.last_done(tx, goal.id, limit), goal.todos.done),
        "dropped": todos.list_todos(tx, goal.id, TodoState.DROPPED, limit),
    }
    return {name: Page(cards(tx, found.items), found.total) for name, found in columns.items()}


def _as_they_come_free(tx: Transaction, waiting: list[Todo]) -> list[Todo]:
    """Put each todo after those that it needs, and otherwise keep their order."""
    needs: dict[str, set[str]] = {todo.id: set() for todo in waiting}
    for todo, needed in dependencies.links_between(tx, list(needs)) if waiting else ():
        if needed in needs:
            needs[todo].add(needed)
    placed: dict[str, Todo] = {}
    while free := next((t for t in waiting if t.id not in placed and needs[t.id] <= placed.keys()), None):
        placed[free.id] = free
    return list(placed.values())


def cards(tx: Transaction, some: Sequence[Todo]) -> list[Card]:
    return [Card(todo, decision.explain_wait(tx, todo)) for todo in some]


def plan(tx: Transaction, goal: Goal, limit: int) -> Plan:
    """The todos for the graph: all if they fit, else the next ones and what those need."""
    if goal.todos.total <= limit or not goal.todos.unfinished:
        shown = todos.list_todos(tx, goal.id, limit=limit).items
    else:
        unfinished = (TodoState.CLAIMED, TodoState.OPEN)
        shown = [
            todo for state in unfinished for todo in todos.list_todos(tx, goal.id, state, limit // 2).items
        ]
        ids = [todo.id for todo in shown]
        needed = f"SELECT needs FROM dependencies WHERE todo IN ({marks(ids)})"
        where = f"id IN ({needed} AND needs NOT IN ({marks(ids)}) LIMIT ?)"
        shown += tx.all(Todo, where, *ids, *ids, limit - len(ids))
    by_id = {todo.id: todo for todo in sorted(shown, key=lambda todo: todo.number)}
    links = [(todo, needs) for todo, needs in dependencies.links_between(tx, list(by_id)) if needs in by_id]
    order = TopologicalSorter[str](dict.fromkeys(by_id, ()))
    for link in links:
        order.add(*link)
    return Plan([by_id[id] for id in order.static_order()], links)


def milestones(tx: Transaction, goal: str, before: int | None, limit: int) -> list[Event]:
    """A goal's events without the running commentary, newest first."""
    where = f"goal = ? AND id < ? AND {_MILESTONE} ORDER BY id DESC LIMIT ?"
    return tx.all(Event, where, goal, before or 2**62, limit)


def charges(tx: Transaction, goal: str, limit: int) -> list[Charge]:
    """What the goal's last turns cost, oldest first."""
    rows = tx.rows(
        "SELECT id, kind, cost, state, todo, model, tokens, estimated, seconds, started, agent, refused "
        "FROM turns WHERE goal = ? AND kind <> 'check' AND started IS NOT NULL ORDER BY number DESC LIMIT ?",
        goal,
        limit,
    )
    return [Charge(id, TurnKind(kind), Cost(**cost), *rest) for id, kind, cost, *rest in reversed(rows)]


def busy_conversations(tx: Transaction) -> dict[str, Literal["queued", "running", "needed"]]:
    queued = tx.column("SELECT conversation FROM turns WHERE state = 'queued'")
    running = tx.column("SELECT conversation FROM turns WHERE state = 'running'")
    needed = [approval.conversation for approval in approvals.list_pending(tx) if approval.conversation]
    return {
        **dict.fromkeys(queued, "queued"),
        **dict.fromkeys(running, "running"),
        **dict.fromkeys(needed, "needed"),
    }


def recent_folders(tx: Transaction, machine: str) -> list[str]:
    """Where the last goals on this machine worked, if that was no workspace."""
    last = tx.rows("SELECT dir, machine, workspace FROM goals ORDER BY number DESC LIMIT 20")
    return list(dict.fromkeys(dir for dir, on, workspace in last if dir and on == machine and not workspace))


def busy_goals(tx: Transaction, ids: Sequence[str]) -> dict[str, Literal["running", "needed", "stalled"]]:
    """Which of these goals have stalled, need the owner otherwise, or else have a turn at work."""
    if not ids:
        return {}
    running = tx.column(turns.GOALS_AT_WORK)
    items = tx.rows(f"SELECT DISTINCT goal, kind FROM attention WHERE goal IN ({marks(ids)})", *ids)
    return {
        **dict.fromkeys(running, "running"),
        **dict.fromkeys((goal for goal, _ in items), "needed"),
        **dict.fromkeys((goal for goal, kind in items if kind == "stall"), "stalled"),
    }
