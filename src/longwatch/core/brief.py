"""What a worker or a reviewer is told. It is enough to take over cold, and its size has a cap."""

from collections.abc import Sequence

from longwatch.core import evidence, finishing
from longwatch.core.lookup import get
from longwatch.core.model import Gate, Goal, Todo, TodoState
from longwatch.core.notes import Note
from longwatch.store.transaction import Transaction
from longwatch.text import clip, one_line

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
        ("Last failure", todo.failure and clip(todo.failure, 4500)),
        ("Before any work", clip(before, 2000) if before and not todo.failure else None),
        ("From the owner, newest first", _from_owner(tx, goal)),
        ("Notes from earlier turns, newest first", _notes(tx, goal, ("agent", "worker", "service"), 1500)),
        ("The rest of the plan", _plan(tx, goal, todo)),
    )


def review_brief(tx: Transaction, goal_id: str, diff: str) -> str:
    goal = get(tx, Goal, goal_id)
    dropped = tx.all(Todo, "goal = ? AND state = 'dropped' ORDER BY priority, number LIMIT 21", goal.id)
    return _sections(
        ("Objective", goal.objective),
        ("From the owner, newest first", _from_owner(tx, goal)),
        ("Why this needs a review", _fit(goal.closing.doubts, 1000, "reasons")),
        ("Checks that pass on these files", _commands(evidence.goal_checks(goal))),
        (
            "Tests and test configuration changed",
            _fit([f"{f.path} ({f.status})" for f in goal.files.tests], 1500, "files"),
        ),
        ("Todos dropped", _fit([one_line(todo.title, 200) for todo in dropped], 1000, "todos")),
        ("The worker's own account, unverified", goal.summary and clip(goal.summary, 1500)),
        (f"The change ({goal.files.total} files)", diff or "No file was changed."),
    )


def _sections(*sections: tuple[str, str | None]) -> str:
    return "\n\n".join(f"# {title}\n{body}" for title, body in sections if body)


def _fit(lines: Sequence[str], size: int, noun: str) -> str:
    """A list of at most about `size` bytes, which says so if it is cut."""
    kept: list[str] = []
    for line in lines:
        if kept and len(line.encode()) > size:
            return "\n".join([*kept, f"(More {noun} were left out to keep this short.)"])
        kept.append("- " + clip(line, size))
        size -= len(kept[-1].encode())
    return "\n".join(kept)


def _commands(checks: Sequence[str]) -> str:
    named = [
        "`longwatch premerge`, which the service runs" if c == evidence.PREMERGE else f"`{c}`" for c in checks
    ]
    return _fit(named, 1500, "checks")


def _from_owner(tx: Transaction, goal: Goal) -> str:
    gates = tx.all(
        Gate, "goal = ? AND state = 'answered' ORDER BY ended DESC, number DESC LIMIT 200", goal.id
    )
    answers = [f'Asked "{one_line(gate.question, 200)}", the owner answered: {gate.answer}' for gate in gates]
    return "\n".join(
        filter(None, [_fit(answers, 4000, "answers"), _notes(tx, goal, ("owner", "steward"), 4000)])
    )


def _notes(tx: Transaction, goal: Goal, authors: Sequence[str], size: int) -> str:
    newest = "goal = ? AND author = ? ORDER BY number DESC LIMIT ?"
    found = [note for author in authors for note in tx.all(Note, newest, goal.id, author, size // 3 + 2)]
    return _fit([note.text for note in sorted(found, key=lambda note: -note.number)], size, "notes")


def _plan(tx: Transaction, goal: Goal, todo: Todo) -> str:
    done = tx.all(Todo, "goal = ? AND state = 'done' ORDER BY priority DESC, number DESC LIMIT 3", goal.id)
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
