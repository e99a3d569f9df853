"""Telling whoever waits for a goal that it has ended, or can't go on."""

from longwatch.core import attention
from longwatch.core.attention import Attention
from longwatch.core.model import Goal, GoalState
from longwatch.store.transaction import Transaction
from longwatch.text import one_line


def report_end(tx: Transaction, goal: Goal) -> None:
    """The goal is done, cancelled or stopped, and its last turn has ended."""
    if goal.state is GoalState.DONE:
        text = f"{goal.id} is done ({goal.outcome or 'unchecked'}): {one_line(goal.objective, 200)}"
        item = Attention(
            id=f"finished:{goal.id}",
            kind="finished",
            subject=goal.id,
            goal=goal.id,
            text=text,
            created=tx.now,
        )
        attention.tell_owner(tx, item)


def halt(tx: Transaction, goal: Goal, kind: attention.Kind, subject: str, text: str) -> None:
    """The goal has stalled, spent its budget or failed, and only the owner can move it on."""
    attention.raise_item(tx, kind, subject, text, goal=goal.id)
