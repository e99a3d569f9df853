"""A goal's life: active, paused, done or cancelled."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec.structs import asdict, replace

from longwatch.core.base import attention, workspaces
from longwatch.core.base.actors import SERVICE, Actor
from longwatch.core.base.goal_parts import Origin, Start
from longwatch.core.base.lookup import PAGE, containing, get, page
from longwatch.core.base.model import Goal, GoalSpec, GoalState, Workspace
from longwatch.core.base.pull_parts import Pull
from longwatch.core.base.values import Page, Problem, Route
from longwatch.core.goals import evidence, full_disks, gates, leases, readiness, returns, todos
from longwatch.core.goals.agents import outages
from longwatch.core.goals.agents.lineup import everyone
from longwatch.core.goals.steering import plans
from longwatch.core.measures import course
from longwatch.core.turns import budgets, stops, turns
from longwatch.errors import Code, Conflict, Invalid
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.text import one_line, require_text
from longwatch.texts import Action, Phrase
from longwatch.texts.actions import Do

_MOST_WORKERS = 64
MANUAL_PULL = Phrase("a manual goal's changes can't be told from your own, so it can't work with GitHub")


def require_spec(spec: GoalSpec) -> None:
    require_text("objective", spec.objective)
    todos.require_checks((*spec.checks, *spec.always))
    for pattern in spec.protect:
        require_text("protected pattern", pattern)
    for pattern in spec.outputs:
        require_text("output pattern", pattern)
    if spec.hide and (spec.manual or (spec.premerge and not (spec.worktree or spec.workers > 1))):
        message = (
            "a manual goal's worker, and premerge, read the folder itself; hide files from a goal on a branch"
        )
        raise Invalid(Code.BAD_HIDE, message)
    if spec.base is not None:
        require_text("base", spec.base)
    course.require_measure(spec)
    budgets.require_budget(spec.budget)
    workspaces.require_agent(spec.agent)
    workspaces.require_agent(spec.reviewer or spec.agent)
    workspaces.require_fallback(spec.fallback, spec.access)
    workspaces.require_access(spec.access)
    if not 1 <= spec.workers <= _MOST_WORKERS:
        message = "a goal has from 1 to {} workers; choose a number in that range"
        raise Invalid(Code.BAD_WORKERS, message, _MOST_WORKERS)
    if spec.manual and (spec.review or spec.worktree or spec.workers > 1 or spec.dir is None):
        message = "a manual goal is worked in its own folder with no model; leave out review and workers"
        raise Invalid(Code.MANUAL, message)
    if spec.manual and spec.plan_first:
        raise Invalid(Code.MANUAL, "a manual goal has no model to plan it; add its todos yourself")
    if spec.manual and (spec.pr or spec.issue):
        raise Invalid(Code.MANUAL, MANUAL_PULL)
    if spec.workspace is None and (spec.dir is None or spec.machine is None):
        raise Invalid(Code.NO_FOLDER, "a goal needs somewhere to work; give a folder or a workspace")


def add_goal(
    tx: Transaction,
    actor: Actor,
    spec: GoalSpec,
    paused: bool = False,
    origin: Origin | None = None,
    start: Start | None = None,
) -> Goal:
    actor.require("add a goal", "service")
    require_spec(spec)
    worktree = spec.worktree or spec.workers > 1
    workspace = spec.workspace and get(tx, Workspace, spec.workspace).id
    number = tx.number("g")
    goal = Goal(
        **asdict(replace(spec, worktree=worktree, workspace=workspace)),
        id=f"g{number}",
        number=number,
        state=GoalState.PAUSED if paused else GoalState.ACTIVE,
        folder=None if worktree else spec.dir,
        origin=origin,
        start=start,
        pull=Pull() if spec.pr else None,
        followed=spec.pr,
        created=tx.now,
    )
    tx.emit(EventKind.GOAL_ADDED, goal=goal.id, objective=one_line(goal.objective), by=actor.name)
    tx.insert(goal)
    return plans.begin(tx, goal) if goal.plan_first else goal


def edit_goal(tx: Transaction, actor: Actor, id: str, **fields: Any) -> Goal:
    """Change these fields of a goal's spec, and interrupt the turns that they outdate."""
    actor.require("change a goal")
    goal = readiness.unfinished_goal(tx, id)
    if fields.get("measure"):
        fields["measure"] = course.edited(goal, fields["measure"])
    changes = {name: value for name, value in fields.items() if value != getattr(goal, name)}
    if not changes:
        return goal
    require_spec(replace(goal, **changes))
    if changes.get("protect") and goal.manual and goal.start is None:
        message = "the files were not recorded when {} began; {}"
        raise Conflict(Code.NO_START, message, goal.id, Action(Do.ADD_GOAL, "add a new goal with --protect"))
    edited = tx.update(goal, **changes, closing=replace(goal.closing, doubts=()))
    if "access" in changes:
        evidence.outdate(tx, goal.id)
        if goal.access.reaches_out and goal.spent.anything:
            edited = tx.update(edited, closing=replace(edited.closing, reached_out=True))
    elif changes.keys() & {"hide", "hidden"}:
        evidence.outdate(tx, goal.id, evidence.HIDDEN)
    if changes.keys() & {"agent", "reviewer", "fallback"}:
        edited = outages.forget(tx, edited)
    if "objective" in changes:
        retitle = (
            "UPDATE todos SET title = ? WHERE goal = ? AND author = 'service' AND title = ? AND ended IS NULL"
        )
        tx.run(retitle, edited.objective, goal.id, goal.objective)
    rechecked = changes.keys() & {"checks", "always"}
    if rechecked and goal.start and not goal.manual:
        # Nobody saw the new checks fail, so a pass proves nothing by itself. Before any work, just run them.
        unseen = replace(goal.start, checks_passed=True, failure=None)
        edited = tx.update(edited, start=unseen if goal.spent.anything else None)
    remeasured = "measure" in changes and changes["measure"].start is None
    if remeasured or changes.keys() & {"objective", "access", "protect", "hide", "hidden"}:
        _interrupt(tx, actor, goal)
    elif rechecked or "measure" in changes:
        # A worker meets the new checks when it finishes. Any other turn is judging by the old ones.
        judging = [turn.id for turn in turns.running_turns(tx, goal.id) if turn.todo is None]
        stops.interrupt(tx, actor, goal.id, judging)
    if not budgets.overspent(edited):
        attention.clear(tx, "budget", goal.id)
    tx.emit(EventKind.GOAL_EDITED, goal=goal.id, changed=sorted(changes))
    return edited


def warn_of_unmatched(tx: Transaction, goal: Goal, patterns: Sequence[str]) -> None:
    if patterns:
        tx.emit(EventKind.GOAL_UNMATCHED, goal=goal.id, files=one_line(", ".join(patterns), 600))


def raise_budget(tx: Transaction, actor: Actor, id: str) -> Goal:
    """Double each part of the budget that is more than half used, as a "more" button does."""
    goal = get(tx, Goal, id)
    more = {
        part: 2 * max(limit, used)
        for part, used in goal.spent.parts.items()
        if (limit := getattr(goal.budget, part)) and used > limit / 2
    }
    return edit_goal(tx, actor, id, budget=replace(goal.budget, **more))


def pause_goal(tx: Transaction, actor: Actor, id: str) -> Goal:
    stop_goal(tx, actor, readiness.unfinished_goal(tx, id))
    return get(tx, Goal, id)


def stop_goal(
    tx: Transaction, actor: Actor, goal: Goal, route: Route | None = None, named: str | None = None
) -> stops.Stop:
    actor.require("stop a goal", "steward")
    if goal.state is GoalState.ACTIVE:
        goal = _set_paused(tx, goal, Problem(Code.PAUSED, Phrase("the {} stopped it", Phrase(actor.role))))
        if not turns.running_turns(tx, goal.id):
            returns.report_end(tx, goal)
    running = [turn.id for turn in turns.running_turns(tx, goal.id)]
    return stops.freeze(tx, actor, named or goal.id, running, route=route, finished=goal.ended is not None)


def halt_goal(tx: Transaction, goal: Goal, problem: Problem) -> None:
    """Pause for a cause that no further turn can mend, and tell the owner."""
    if goal.state is GoalState.ACTIVE:
        goal = _set_paused(tx, goal, problem)
        _interrupt(tx, SERVICE, goal)
        returns.halt(tx, goal, "paused", goal.id, problem.message)


def resume_goal(tx: Transaction, actor: Actor, id: str) -> Goal:
    actor.require("resume a goal")
    goal = readiness.unfinished_goal(tx, id)
    for agent in () if goal.manual else everyone(goal):
        budgets.lift_usage_limit(tx, agent)
    if goal.state is GoalState.ACTIVE and not (goal.roster.benched or full_disks.why_waiting(tx, goal)):
        return goal
    goal = outages.forget(tx, goal)
    full_disks.end_wait(tx, goal)
    if goal.state is GoalState.PAUSED:  # the owner has had time to change files that no snapshot holds
        goal = evidence.require_new_run(tx, goal)
    if goal.start and goal.pause and goal.pause.code == Code.BRANCH_CHANGED:
        goal = tx.update(goal, start=replace(goal.start, branch=None))  # the owner accepts the new one
    attention.clear(tx, "paused", goal.id)
    tx.emit(EventKind.GOAL_RESUMED, goal=goal.id)
    return tx.update(goal, state=GoalState.ACTIVE, pause=None)


def cancel_goal(tx: Transaction, actor: Actor, id: str) -> Goal:
    actor.require("cancel a goal", "service")
    goal = readiness.unfinished_goal(tx, id)
    _interrupt(tx, actor, goal)
    return end_goal(tx, goal, GoalState.CANCELLED)


def end_goal(
    tx: Transaction, goal: Goal, state: GoalState, outcome: Literal["verified", "reviewed"] | None = None
) -> Goal:
    goal = tx.update(outages.forget(tx, goal), state=state, outcome=outcome, pause=None, ended=tx.now)
    gates.withdraw_all(tx, goal.id)
    readiness.refresh(tx, *tx.column("DELETE FROM monitors WHERE goal = ? RETURNING id", goal.id))
    leases.revoke_outside(tx, goal)
    tx.run("DELETE FROM attention WHERE goal = ?", goal.id)
    tx.emit(EventKind(f"goal.{state}"), goal=goal.id, outcome=outcome)
    if not turns.running_turns(tx, goal.id):
        returns.report_end(tx, goal)
    return goal


def list_goals(
    tx: Transaction,
    state: GoalState | None = None,
    limit: int | None = PAGE,
    offset: int = 0,
    search: str = "",
) -> Page[Goal]:
    """List goals, newest first. `search` looks in their ids, objectives, workspaces, folders and branches."""
    optional = " || ' ' || ".join(f"COALESCE({column}, '')" for column in ("workspace", "dir", "branch"))
    where, values = containing(f"id || ' ' || objective || ' ' || {optional}", search)
    if state is not None:
        where, values = f"state = ? AND {where}", [state, *values]
    return page(tx, Goal, where, *values, order="number DESC", limit=limit, offset=offset)


def _set_paused(tx: Transaction, goal: Goal, problem: Problem) -> Goal:
    full_disks.end_wait(tx, goal)
    goal = outages.forget(tx, goal)
    tx.emit(EventKind.GOAL_PAUSED, goal=goal.id, code=problem.code, message=problem.message)
    return tx.update(goal, state=GoalState.PAUSED, pause=problem)


def _interrupt(tx: Transaction, actor: Actor, goal: Goal) -> None:
    stops.interrupt(tx, actor, goal.id, [turn.id for turn in turns.running_turns(tx, goal.id)])
