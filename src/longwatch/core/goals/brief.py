"""What a worker is told. It is enough to take over cold, and its size has a cap."""

from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal, Todo, TodoState, Turn
from longwatch.core.base.money import dollars
from longwatch.core.goals import evidence, finishing, readiness, setbacks, spans
from longwatch.core.goals.agents import handovers
from longwatch.core.goals.brief_parts import (
    commands,
    fit,
    from_owner,
    list_notes,
    may_read,
    objective,
    readable,
    sections,
)
from longwatch.core.goals.trying.briefs import for_worker
from longwatch.core.goals.trying.lanes import is_lane
from longwatch.store.transaction import Transaction
from longwatch.text import clip, format_duration, one_line

_WORKERS = ("agent", "worker", "service")
_REPLAN = (
    "The last three turns got nowhere, so don't try the same thing again. Work out why. Then change the "
    "approach: split, reorder or drop todos with longwatch_plan, and note what failed. If only the owner can "
    "unblock this, ask. If nothing changes in this turn, the work halts."
)
_LAST = (
    "This is the last todo, so you also answer for the whole objective. Before you finish, do or plan "
    "whatever it still lacks."
)
_PARALLEL = (
    "Up to {} agents work at once, each on a copy that is merged as it finishes; keep to your own files."
)
_FOUND = {
    "applied": "The owner took the earlier work in, and this round starts from their newest commit.",
    "undone": "The owner undid the earlier work, so the files no longer hold it.",
    "deleted": "The owner deleted the branch, so the files may no longer hold the earlier work.",
}
_ANSWER = "If something needs no change, finish and say why. Your summary is published on the pull request."
_CONFLICTS = (
    "{} newer commits were merged in, with conflicts. Resolve these first, keeping both intents; "
    "a file with no markers was deleted or renamed on one side, or is binary:"
)


def work_brief(tx: Transaction, todo_id: str, replan: bool = False) -> str:
    todo = get(tx, Todo, todo_id)
    goal = get(tx, Goal, todo.goal)
    checks = () if goal.planning else finishing.required_checks(tx, goal, todo)
    opens = goal.round.todo == todo.id if goal.round else goal.todos.done <= goal.plan.approved
    before = goal.start.failure if goal.start and opens and may_read(goal, goal.created) else None
    return sections(
        ("Objective", objective(goal)),
        (f"Your todo ({todo.id})", _task(goal, todo)),
        ("Details", None if goal.round and todo.details == goal.round.text else todo.details),
        ("Since the last round", _since_last_round(goal)),
        ("Taking over", handovers.briefing(goal, todo)),
        *for_worker(tx, goal, todo),
        ("Replan now", _REPLAN if replan and not goal.measure else None),
        ("Checks that must pass when you finish", commands(checks)),
        (
            "Checks for the end of the goal",
            commands([c for c in evidence.goal_checks(goal) if c not in checks]),
        ),
        ("Protected: a finish that changed these is refused", fit(goal.protect, 600, "patterns")),
        ("Outputs: ignored files that are part of the result", fit(goal.outputs, 600, "patterns")),
        (
            "Without their real content (empty submodules, pointers to large files); leave them alone",
            fit(goal.start.unfilled if goal.start else (), 600, "paths"),
        ),
        ("Last failure", todo.failure and clip(todo.failure, 4500)),
        ("What cut the last turn short", None if is_lane(goal, todo.id) else _last_error(tx, todo)),
        ("Before any work", clip(before, 2000) if before and not todo.failure else None),
        ("From the owner, newest first", from_owner(tx, goal, todo.id)),
        ("Notes from earlier turns, newest first", list_notes(tx, goal, todo.id, _WORKERS, 1500)),
        (
            "The approach that the owner approved",
            clip(goal.plan.approach, 1500) if goal.plan.approved else None,
        ),
        ("The rest of the plan", None if goal.measure else _plan(tx, goal, todo)),
        (
            "Files that earlier turns changed, newest first",
            fit(spans.lately_changed(tx, goal.id), 800, "files"),
        ),
        ("Limits", _limits(goal)),
    )


def _last_error(tx: Transaction, todo: Todo) -> str | None:
    """Unless it was not the agent's doing, or the last failure says it."""
    last = tx.first(Turn, "todo = ? AND ended IS NOT NULL ORDER BY number DESC", todo.id)
    if last is None or last.stop or setbacks.is_excused(last.error):
        return None
    said = setbacks.describe_error(last)
    return clip(said, 500) if said and said != todo.failure else None


def _since_last_round(goal: Goal) -> str | None:
    if goal.round is None:
        return None
    conflicts = fit(goal.round.conflicts, 1000, "files")
    whose = "Other people's" if goal.round.footing else "The owner's"
    merge = conflicts and f"{_CONFLICTS.format(whose)}\n{conflicts}"
    answer = _ANSWER if goal.round.outside else None
    return "\n".join(filter(None, [_FOUND.get(goal.round.found), merge, answer]))


def _task(goal: Goal, todo: Todo) -> str:
    if todo.title == goal.objective:
        return "The whole objective."
    is_last = goal.todos.unfinished == 1 and not (goal.planning or goal.measure)
    return f"{todo.title}\n{_LAST}" if is_last else todo.title


def _plan(tx: Transaction, goal: Goal, todo: Todo) -> str:
    done = readable(goal, readiness.last_done(tx, goal.id, 3))
    lines = [_finished(goal, step) for step in done if step.id != goal.plan.todo]
    if goal.todos.done > len(done):
        lines.insert(0, f"({goal.todos.done - len(done):,} more finished todos were left out.)")
    own = todo.id if todo.state in (TodoState.OPEN, TodoState.CLAIMED) else ""
    if others := finishing.name_unfinished(tx, goal, own, 30 if goal.planning else 5, 160):
        lines.append(f"{'Planned so far' if goal.planning else 'For other turns, not this one'}: {others}")
    return "\n".join(lines)


def _finished(goal: Goal, todo: Todo) -> str:
    """A todo with the objective for its title may only have planned it, so that is not called done."""
    what = "An earlier turn" if todo.title == goal.objective else f"Done: {one_line(todo.title, 160)}"
    return f"{what}: {one_line(todo.summary or '', 200)}"


def _limits(goal: Goal) -> str:
    spent, budget = goal.spent, goal.budget
    left = [
        f"{max(budget.turns - spent.turns, 0):,} more turns",
        f"{max(budget.tokens - spent.tokens, 0):,} tokens",
        format_duration(max(budget.seconds - spent.seconds, 0)),
        *([dollars(max(budget.dollars - spent.cost.dollars, 0))] if budget.dollars else []),
    ]
    limits = (
        f"This turn ends after {format_duration(budget.turn_seconds)}. The goal has {', '.join(left)} left."
    )
    return f"{limits} {_PARALLEL.format(goal.workers)}" if goal.workers > 1 and not goal.measure else limits
