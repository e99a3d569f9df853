"""What a reviewer is told."""

from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal, Todo
from longwatch.core.goals import evidence
from longwatch.core.goals.brief_parts import ONE_TOO_MANY, commands, fit, from_owner, sections
from longwatch.store.transaction import Transaction
from longwatch.text import clip, one_line


def review_brief(tx: Transaction, goal_id: str, diff: str) -> str:
    goal = get(tx, Goal, goal_id)
    dropped = tx.all(
        Todo, f"goal = ? AND state = 'dropped' ORDER BY priority, number {ONE_TOO_MANY}", goal.id
    )
    return sections(
        ("Objective", goal.objective),
        ("From the owner, newest first", from_owner(tx, goal)),
        ("Why this needs a review", fit(goal.closing.doubts, 1000, "reasons")),
        ("Checks that pass on these files", commands(evidence.goal_checks(goal))),
        (
            "Tests and test configuration changed",
            fit([f"{f.path} ({f.status})" for f in goal.files.tests], 1500, "files"),
        ),
        ("Outputs, which the change below leaves out: read them", fit(goal.files.outputs, 1000, "files")),
        ("Todos dropped", fit([one_line(todo.title, 200) for todo in dropped], 1000, "todos")),
        ("The worker's own account, unverified", goal.summary and clip(goal.summary, 1500)),
        (f"The change ({goal.files.total} files)", diff or "No file was changed."),
    )
