"""Bringing a LoopX goal over. Work that was held there stays held, and what has no place here is listed."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec import Struct

from longwatch.core.base.actors import SERVICE, Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal, GoalSpec, Todo
from longwatch.core.goals import gates, goals, monitors, notes
from longwatch.core.imports import batches
from longwatch.core.imports.drafts import Draft
from longwatch.store.transaction import Transaction
from longwatch.text import one_line

_PRIORITIES = {"P0": 80, "P1": 90, "P2": 100, "P3": 110, "P4": 120}


class Item(Struct, frozen=True):
    """What LoopX calls a todo, under its own names. One with the role `user` is a gate."""

    todo_id: str
    title: str
    role: str = "agent"
    status: str = "open"  # `done` beside it is true for a deferred one too, so that is not read
    priority: str | None = None
    task_class: str | None = None
    archive_state: str | None = None
    updated_at: str | None = None
    claimed_by: str | None = None
    note: str | None = None
    evidence: str | None = None
    reason: str | None = None
    resume_when: str | None = None
    unblocks_todo_id: str | None = None
    global_gate: bool | None = None
    decision_outcome: str | None = None
    superseded_by: str | None = None
    cadence: str | None = None
    completion_validation_required: bool | None = None
    check: str | None = None  # as a shell command

    @property
    def finished(self) -> bool:
        return self.status == "done" or self.archive_state == "archive"


class Source(Struct, frozen=True):
    id: str
    objective: str
    dir: str
    items: list[Item]
    skipped: list[str]


class Carried(Struct, frozen=True):
    source: str  # LoopX's id
    id: str
    objective: str
    added: bool  # false if an earlier import brought it
    todos: int = 0
    gates: int = 0
    skipped: tuple[str, ...] = ()


def carry(tx: Transaction, actor: Actor, source: Source, spec: GoalSpec) -> Carried:
    actor.require("import a goal")
    key = f"loopx:{spec.machine}:{source.dir}:{source.id}"
    if earlier := tx.value("SELECT goal FROM imported_goals WHERE source = ?", key):
        return Carried(source.id, earlier, get(tx, Goal, earlier).objective, added=False)
    goal = goals.add_goal(tx, actor, spec, paused=True)
    tx.run("INSERT INTO imported_goals (source, goal) VALUES (?, ?)", key, goal.id)
    # LoopX keeps no order of creation; the last change is the nearest thing to it.
    imported = _Import(tx, actor, goal.id, sorted(source.items, key=lambda item: item.updated_at or ""))
    imported.add_todos()
    imported.add_gates()
    imported.hold_the_rest()
    skipped = (*imported.skipped, *source.skipped)
    return Carried(source.id, goal.id, goal.objective, True, len(imported.todos), imported.gates, skipped)


class _Import:
    def __init__(self, tx: Transaction, actor: Actor, goal: str, items: Sequence[Item]) -> None:
        self._tx, self._actor, self._goal, self._items = tx, actor, goal, items
        self._steps = {
            item.todo_id: item
            for item in items
            if item.role != "user" and item.task_class != "continuous_monitor"
        }
        self._finished = {item.todo_id for item in items if item.finished}
        self._refused = {item.todo_id for item in items if item.decision_outcome in ("reject", "cancel")}
        self._blocks: dict[str, list[str]] = defaultdict(list)  # the unfinished steps that wait for an item
        for item in items:
            for first, then in ((_awaited(item), item.todo_id), (item.todo_id, item.unblocks_todo_id)):
                if first and then in self._steps and then not in self._finished and then != first:
                    self._blocks[first].append(then)
        self._waiting: set[str] = set()  # steps that something here holds back
        self.todos: dict[str, Todo] = {}
        self.gates = 0
        self.skipped: list[str] = []

    def add_todos(self) -> None:
        after: dict[str, list[str]] = defaultdict(list)
        for first in self._steps:
            for then in self._blocks[first]:
                after[then].append(first)
                if first not in self._finished:
                    self._waiting.add(then)
        drafts = [_draft(line, step, after[id]) for line, (id, step) in enumerate(self._steps.items(), 1)]
        if drafts:
            batches.import_todos(self._tx, self._actor, self._goal, drafts)
        added = self._tx.all(Todo, "goal = ? ORDER BY number", self._goal)
        self.todos = dict(zip(self._steps, added, strict=True))
        for id, step in self._steps.items():
            self._add_details(step, self.todos[id])

    def _add_details(self, step: Item, todo: Todo) -> None:
        if step.finished and (step.check or step.evidence):
            checks = (step.check,) if step.check else ()
            self._tx.update(todo, checks=checks, check_once=checks, summary=step.evidence)
        if step.note and step.note.strip():
            notes.add_note(self._tx, SERVICE, todo.id, f"On {todo.id}: {step.note}")
        if step.finished and step.check:
            self._skip(step, "the evidence for its check; it is done on LoopX's word")
        if step.claimed_by and not step.finished:
            self._skip(step, f"{step.claimed_by}'s claim; the todo is open")

    def add_gates(self) -> None:
        for item in self._items:
            blocked = self._blocks[item.todo_id]
            if item.todo_id in self._steps:
                continue
            if item.role != "user":
                every = f" --every {item.cadence}" if item.cadence else ""
                self._skip(item, f"a recurring monitor; use `longwatch schedule add{every}`")
            elif item.finished:
                said = "; ".join(filter(None, (item.decision_outcome, item.evidence, item.note, item.reason)))
                notes.add_note(self._tx, self._actor, self._goal, f'Settled "{item.title}": {said or "done"}')
            elif item.global_gate or blocked:
                self._ask(
                    "\n".join(filter(None, (item.title, item.note))), () if item.global_gate else blocked
                )
                self._waiting.update(blocked)
            elif item.task_class == "user_gate":
                self._ask(item.title, ())
                self._skip(item, "its scope; it names no todo, so it blocks the whole goal")
            else:
                self._skip(item, "a task for you that blocks no todo")

    def hold_the_rest(self) -> None:
        """Ask the owner about each todo that LoopX held for a cause that nothing here stands for."""
        for id, step in self._steps.items():
            if step.finished:
                continue
            awaited, todo = _awaited(step), self.todos[id]
            if moment := _moment(step):
                monitors.park(self._tx, todo, until=moment)
            elif (
                id not in self._waiting
                and (awaited not in self._finished or awaited in self._refused)
                and (step.status != "open" or step.resume_when or step.task_class == "blocker")
            ):
                cause = step.resume_when or step.reason or "no reason given"
                self._ask(f'LoopX held "{one_line(step.title)}" ({cause}). May it start, and how?', [id])
                self._skip(step, f"why it was held ({one_line(cause)}); a gate holds it instead")
            if step.completion_validation_required and not step.check:
                self._ask(f"{todo.id} had a check in LoopX that was not found. Add it, then answer.", [id])
                self._skip(step, f"its check; add it with `longwatch todo edit {todo.id} --check CMD`")

    def _ask(self, question: str, steps: Sequence[str]) -> None:
        gates.open_gate(self._tx, self._actor, self._goal, question, [self.todos[id].id for id in steps])
        self.gates += 1

    def _skip(self, item: Item, what: str) -> None:
        self.skipped.append(f'"{one_line(item.title, 60)}": {what}')


def _draft(line: int, step: Item, after: Sequence[str]) -> Draft:
    done = step.status == "done" and not step.superseded_by
    return Draft(
        line,
        step.title,
        step.todo_id,
        checks=(step.check,) if step.check and not step.finished else (),
        after=tuple(after),
        priority=_PRIORITIES.get((step.priority or "").upper(), _PRIORITIES["P2"]),
        state="done" if done else "dropped" if step.finished else "open",
    )


def _awaited(item: Item) -> str | None:
    kind, _, target = (item.resume_when or "").partition(":")
    return target if kind == "todo_done" else None


def _moment(item: Item) -> float | None:
    kind, _, target = (item.resume_when or "").partition(":")
    try:
        moment = datetime.fromisoformat(target.upper()) if kind == "resume_at" else None
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None
