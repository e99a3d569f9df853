"""A plan that the owner approves before any file changes. Its steps are the goal's todos."""

from msgspec.structs import replace

from longwatch.core.base.actors import SERVICE
from longwatch.core.base.goal_parts import Plan
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Gate, Goal, Todo, TodoState
from longwatch.core.goals import dependencies, gates, granting, readiness, todos
from longwatch.core.goals.report.markdown import code
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.text import clip, one_line
from longwatch.texts import Action, Phrase, joined, literal, quote
from longwatch.texts.actions import Do

_APPROVE = "approve"
_ALSO_YES = {_APPROVE, "approved", "go", "go ahead", "lgtm", "looks good", "批准", "通过"}
_SHOWN = 30


def begin(tx: Transaction, goal: Goal) -> Goal:
    todo = todos.add_todo(tx, SERVICE, goal.id, "Plan the work", priority=-(10**9))
    return tx.update(get(tx, Goal, goal.id), plan=Plan(todo.id))


def show(tx: Transaction, goal: Goal, planner: Todo, approach: str) -> None:
    """Put the plan to the owner. Its planner's todo stays open, for a comment."""
    readiness.move(tx, planner, TodoState.OPEN, EventKind.TODO_RELEASED, idle_turns=0, same_failures=0)
    goal = get(tx, Goal, goal.id)
    steps = [t for t in todos.list_todos(tx, goal.id, TodoState.OPEN, _SHOWN + 1).items if t.id != planner.id]
    more = goal.todos.open - 1 - len(steps)
    question = joined(
        "\n\n",
        [
            Phrase("Here is the plan. No file has changed yet."),
            approach and quote(literal(clip(approach, 3000))),
            joined("\n", [_step(tx, step) for step in steps])
            or Phrase("It is one step: the whole objective."),
            Phrase("And {:,} more todos.", more) if more > 0 else None,
            Phrase(
                'Answer "approve" to start. Any other answer is a comment, for a revised plan. '
                "You can also change the todos first: {}",
                Action(Do.EDIT_PLAN, "`longwatch todo list {}`, then `todo edit`, `add` or `drop`", goal.id),
            ),
        ],
    )
    gate = gates.open_gate(tx, SERVICE, goal.id, question, options=[_APPROVE])
    tx.update(goal, plan=replace(goal.plan, approach=approach, gate=gate.id))


def hear_answer(tx: Transaction, goal: Goal) -> Goal:
    """Let the work begin if the owner has approved the plan, or has dropped the planning."""
    plan = goal.plan
    planner, gate = get(tx, Todo, known(plan.todo)), tx.first(Gate, "id = ?", plan.gate)
    if planner.ended is None:
        if not (gate and granting.says_yes(gate, _ALSO_YES)):
            return goal
        readiness.move(tx, planner, TodoState.DONE, EventKind.TODO_DONE, summary=plan.approach or None)
    if not get(tx, Goal, goal.id).todos.unfinished:
        todos.add_todo(tx, SERVICE, goal.id, goal.objective)
    tx.emit(EventKind.GOAL_EDITED, goal=goal.id, changed=["plan"])
    return tx.update(get(tx, Goal, goal.id), plan=replace(plan, approved=True))


def _step(tx: Transaction, todo: Todo) -> str:
    after, checks = dependencies.needs(tx, todo.id), (*todo.checks, *todo.agent_checks)
    asides = [
        Phrase("after {}", joined(", ", after[:10])) if after else None,
        Phrase("checked by {}", joined(", ", [code(check, 200) for check in checks[:3]])) if checks else None,
    ]
    line = Phrase("- {}: {}", todo.id, literal(one_line(todo.title, 200)))
    line = Phrase("{} ({})", line, joined("; ", asides)) if any(asides) else line
    return joined("\n", [line, todo.details and f"  > {literal(one_line(todo.details, 400))}"])
