"""What a worker or a reviewer is told. It is enough to take over cold, and its size has a cap."""

from collections.abc import Sequence

from longwatch.core.base.lookup import get
from longwatch.core.base.model import Gate, Goal, Todo, TodoState
from longwatch.core.goals import evidence, finishing, granting
from longwatch.core.goals.notes import Note
from longwatch.store.transaction import Transaction
from longwatch.text import clip, one_line

_LONGEST_LIST = 20
_ONE_TOO_MANY = f"LIMIT {_LONGEST_LIST + 1}"  # so that a list knows when it is cut
_WORKERS = ("agent", "worker", "service")
_REPLAN = (
    "The last three turns got nowhere, so don't try the same thing again. Work out why. Then change the "
    "approach: split, reorder or drop todos with longwatch_plan, and note what failed. If only the owner can "
    "unblock this, ask. If nothing changes in this turn, the work halts."
)


def work_brief(tx: Transaction, todo_id: str, replan: bool = False) -> str:
    todo = get(tx, Todo, todo_id)
    goal = get(tx, Goal, todo.goal)
    checks = finishing.required_checks(goal, todo)
    before = goal.start.failure if goal.start and not goal.todos.done else None
    return _sections(
        ("Objective", goal.objective),
        (f"Your todo ({todo.id})", "The whole objective." if todo.title == goal.objective else todo.title),
        ("Replan now", _REPLAN if replan else None),
        ("Checks that must pass when you finish", _commands(checks)),
        (
            "Checks for the end of the goal",
            _commands([c for c in evidence.goal_checks(goal) if c not in checks]),
        ),
        ("Protected: a finish that changed these is refused", _fit(goal.protect, 600, "patterns")),
        ("Outputs: ignored files that are part of the result", _fit(goal.outputs, 600, "patterns")),
        (
            "Without their real content (empty submodules, pointers to large files); leave them alone",
            _fit(goal.start.unfilled if goal.start else (), 600, "paths"),
        ),
        ("Last failure", todo.failure and clip(todo.failure, 4500)),
        ("Before any work", clip(before, 2000) if before and not todo.failure else None),
        ("From the owner, newest first", _from_owner(tx, goal, todo.id)),
        ("Notes from earlier turns, newest first", _notes(tx, goal, todo.id, _WORKERS, 1500)),
        ("The rest of the plan", _plan(tx, goal, todo)),
    )


def review_brief(tx: Transaction, goal_id: str, diff: str) -> str:
    goal = get(tx, Goal, goal_id)
    dropped = tx.all(
        Todo, f"goal = ? AND state = 'dropped' ORDER BY priority, number {_ONE_TOO_MANY}", goal.id
    )
    return _sections(
        ("Objective", goal.objective),
        ("From the owner, newest first", _from_owner(tx, goal)),
        ("Why this needs a review", _fit(goal.closing.doubts, 1000, "reasons")),
        ("Checks that pass on these files", _commands(evidence.goal_checks(goal))),
        (
            "Tests and test configuration changed",
            _fit([f"{f.path} ({f.status})" for f in goal.files.tests], 1500, "files"),
        ),
        ("Outputs, which the change below leaves out: read them", _fit(goal.files.outputs, 1000, "files")),
        ("Todos dropped", _fit([one_line(todo.title, 200) for todo in dropped], 1000, "todos")),
        ("The worker's own account, unverified", goal.summary and clip(goal.summary, 1500)),
        (f"The change ({goal.files.total} files)", diff or "No file was changed."),
    )


def _sections(*sections: tuple[str, str | None]) -> str:
    return "\n\n".join(f"# {title}\n{body}" for title, body in sections if body)


def _fit(lines: Sequence[str], size: int, noun: str) -> str:
    """List the lines in at most about `size` bytes, and say so if some are left out."""
    kept: list[str] = []
    for line in lines:
        if len(kept) == _LONGEST_LIST or (kept and len(line.encode()) > size):
            return "\n".join([*kept, f"(More {noun} were left out to keep this short.)"])
        kept.append("- " + clip(line, size))
        size -= len(kept[-1].encode())
    return "\n".join(kept)


def _commands(checks: Sequence[str]) -> str:
    named = [
        "`longwatch premerge`, which the service runs" if c == evidence.PREMERGE else f"`{c}`" for c in checks
    ]
    return _fit(named, 1500, "checks")


def _from_owner(tx: Transaction, goal: Goal, todo: str | None = None) -> str:
    """List the owner's words, those about this todo first, so that no others can crowd them out."""
    newest = f"ORDER BY ended DESC, number DESC {_ONE_TOO_MANY}"
    own = "id IN (SELECT gate FROM gated_todos WHERE todo = ?) AND answer IS NOT NULL"
    gates = tx.all(Gate, f"{own} {newest}", todo)
    gates += tx.all(Gate, f"goal = ? AND state = 'answered' {newest}", goal.id)
    answers = [
        f'Asked "{one_line(gate.question, 200)}", the owner answered{_effect(gate)}: {gate.answer}'
        for gate in dict.fromkeys(gates)
    ]
    notes = _notes(tx, goal, todo, ("owner", "steward"), 4000)
    return "\n".join(filter(None, [_fit(answers, 4000, "answers"), notes]))


def _effect(gate: Gate) -> str:
    return "" if not gate.grants else " (allowed)" if granting.is_granted(gate) else " (not allowed)"


def _notes(tx: Transaction, goal: Goal, todo: str | None, authors: Sequence[str], size: int) -> str:
    newest = f"author = ? ORDER BY number DESC {_ONE_TOO_MANY}"
    found = {
        note
        for author in authors
        for column, id in (("todo", todo), ("goal", goal.id))
        for note in tx.all(Note, f"{column} = ? AND {newest}", id, author)
    }
    ordered = sorted(found, key=lambda note: (todo is None or note.todo != todo, -note.number))
    lines = [note.text if note.todo in (None, todo) else f"On {note.todo}: {note.text}" for note in ordered]
    return _fit(lines, size, "notes")


def _plan(tx: Transaction, goal: Goal, todo: Todo) -> str:
    done = tx.all(Todo, "goal = ? AND state = 'done' ORDER BY ended DESC, number DESC LIMIT 3", goal.id)
    lines = [
        f"Done: {one_line(step.title, 60)}: {one_line(step.summary or '', 140)}" for step in reversed(done)
    ]
    if goal.todos.done > len(done):
        lines.insert(0, f"({goal.todos.done - len(done):,} more finished todos were left out.)")
    if others := finishing.name_unfinished(
        tx, goal, todo.id if todo.state in (TodoState.OPEN, TodoState.CLAIMED) else "", 5
    ):
        lines.append(f"For other turns, not this one: {others}")
    return "\n".join(lines)
