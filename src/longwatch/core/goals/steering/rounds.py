"""Giving a goal that has ended another round, with its branch, notes, checks and history."""

from collections.abc import Sequence

from msgspec.structs import asdict, replace

from longwatch.core.base import attention
from longwatch.core.base.actors import SERVICE, Actor
from longwatch.core.base.goal_parts import Closing, Headway, Round, Start
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import UNATTENDED, Goal, GoalState, Todo, TodoState
from longwatch.core.base.pull_parts import Footing, Pull
from longwatch.core.base.values import Budget, Spent
from longwatch.core.goals import evidence, readiness, spans, todos
from longwatch.core.measures import tries
from longwatch.core.turns import turns
from longwatch.errors import Code, Conflict
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.text import clip, one_line, require_text
from longwatch.texts import Action
from longwatch.texts.actions import Do


def continue_goal(
    tx: Transaction,
    actor: Actor,
    id: str,
    text: str,
    checks: Sequence[str] = (),
    merge: bool = False,
    *,
    start: Start | None = None,
    turn: str | None = None,
    footing: Footing | None = None,
    outside: bool = False,
) -> Goal:
    """Make the goal active again, with `text` as a new todo and these `checks` beside its own.

    With `merge`, its branch takes in the owner's commits first. `start` is how a manual goal's files stand
    now, and `turn` is the steward's, if that asked. Once the goal has been pushed, the round works on its
    pull request, on this `footing` if there is one. `outside` says that the text came from GitHub.
    """
    actor.require("continue a goal", "steward", "service")
    goal = ended = _ended_goal(tx, id)
    require_text("request", text)
    footing = footing or _footing(goal)
    if merge and footing:
        message = "goal {} works on its pull request, which takes in its base by itself; leave the merge out"
        raise Conflict(Code.PULL_REQUEST, message, goal.id)
    if merge and not goal.worktree:
        raise Conflict(Code.NO_BRANCH, "goal {} has no branch to merge into; leave that out", goal.id)
    evidence.outdate(tx, goal.id)
    tx.run("UPDATE todos SET idle_turns = 0, same_failures = 0 WHERE goal = ? AND state = 'open'", goal.id)
    was, number = goal.closing, goal.round_number + 1
    access = replace(goal.access, repository_only=outside or bool(goal.issue))
    if afresh := access != goal.access or bool(footing and not goal.worktree):
        tx.run("UPDATE todos SET conversation = NULL WHERE goal = ?", goal.id)
    if goal.access.repository_only and not access.repository_only:
        _drop_outside_work(tx, goal)
    attention.clear(tx, "pull", goal.id)
    goal = tx.update(
        goal,
        state=GoalState.ACTIVE,
        outcome=None,
        ended=None,
        summary=None,
        runner=None,
        access=access,
        pool=goal.pool or (UNATTENDED if outside else None),  # whoever watched the first round has left
        worktree=goal.worktree or bool(footing),
        pull=goal.pull and replace(goal.pull, hold=None),
        checks=todos.require_checks([*goal.checks, *checks]),
        budget=_topped_up(goal),
        # The owner may well have committed the work on another branch since.
        start=start or (goal.start and replace(goal.start, branch=None)),
        closing=Closing(
            dropped=was.dropped,
            weakened=was.weakened,
            reached_out=was.reached_out,
            rewrote_tests=was.rewrote_tests,
            asked=was.asked,
            flaky=was.flaky,
        ),
        headway=Headway(),
    )
    if goal.measure:  # the new todo is a try like the owner's others, and then the trying goes on
        goal = tries.save(
            tx,
            goal,
            reached=False,
            confirmed=None,
            closed=None,
            enough=False,
            misses=0,
            refusals=0,
            refusal=None,
            gate=None,
        )
    tx.emit(
        EventKind.GOAL_CONTINUED, goal=goal.id, turn=turn, round=number, text=clip(text, 2000), by=actor.name
    )
    title = one_line(text.strip().partition("\n")[0], 200) or goal.objective
    todo = todos.add_todo(tx, SERVICE, goal.id, title, details="" if title == text.strip() else text)
    new = Round(
        number=number,
        text=text,
        todo=todo.id,
        created=tx.now,
        after=ended.outcome or ended.state,
        summary=ended.summary,
        spent=ended.spent,
        span=tx.value("SELECT MAX(number) FROM spans WHERE goal = ?", goal.id) or 0,
        merge=merge,
        begun=goal.manual,
        footing=footing,
        outside=outside,
        afresh=afresh or bool(ended.round_unbegun and known(ended.round).afresh),
    )
    return tx.update(get(tx, Goal, goal.id), rounds=(*goal.rounds, new))


def _drop_outside_work(tx: Transaction, goal: Goal) -> None:
    """What a cancelled round from GitHub's text left undone must not be done with the owner's files."""
    for todo in tx.all(Todo, "goal = ? AND ended IS NULL ORDER BY number DESC", goal.id):
        if todo.author in ("agent", "service"):
            readiness.move(tx, todo, TodoState.DROPPED, EventKind.TODO_DROPPED)
        else:
            tx.update(todo, failure=None, summary=None, agent_checks=())


def _footing(goal: Goal) -> Footing | None:
    """Once the owner has let go of its pull request, a goal goes on where it last worked."""
    if (pull := goal.pull) is None or pull.ended:
        return None
    last = goal.round.footing if goal.round else None
    if last and pull.round < goal.round_number:
        return last if goal.round_unbegun else replace(last, start=None, conflicts=())
    return _at_head(pull) if goal.followed or last else None


def _at_head(pull: Pull) -> Footing | None:
    return Footing(start=pull.head, onto=pull.head, fork=known(pull.fork)) if pull.head else None


def restart_on_pull(tx: Transaction, goal: Goal) -> None:
    """The round's branch was left on another machine, so it begins again at what GitHub has."""
    if goal.round and goal.round.footing:
        footing = _at_head(goal.pull) if goal.pull else None
        _amend(tx, goal, replace(goal.round, footing=footing, begun=not footing, conflicts=()))
        if footing:
            tx.update(goal, start=goal.start)


def mend_goal(tx: Transaction, actor: Actor, id: str) -> Goal:
    """Send a goal back that failed on top of its pull request's base, or merged with the owner's commits."""
    goal = get(tx, Goal, id)
    if (hold := goal.pull and goal.pull.hold) and hold.mend:
        outside = bool(goal.round and goal.round.outside)
        return continue_goal(tx, actor, id, hold.request, footing=hold.mend, outside=outside)
    refused = goal.last_apply
    if not (refused and refused.kind == "refused"):
        raise Conflict(Code.NOT_REFUSED, "no apply of {} was refused; {}", id, readiness.another_round(goal))
    text = "Make the checks pass with my newer commits merged in, and keep the intent of both."
    return continue_goal(tx, actor, id, text, merge=True)


def _ended_goal(tx: Transaction, id: str) -> Goal:
    goal = get(tx, Goal, id)
    if goal.ended is None:
        steer = Action(Do.STEER, "tell it more with `longwatch steer {} TEXT`", goal.id)
        raise Conflict(Code.NOT_DONE, "goal {} has not ended; {}", goal.id, steer)
    if turns.running_turns(tx, goal.id):
        raise Conflict(Code.STILL_RUNNING, "a turn on {} is still ending; try again in a moment", goal.id)
    return goal


def record_beginning(tx: Transaction, turn: str, round: Round, start: str | None = None) -> Goal:
    """Store what a round's first turn found. With the snapshot `start`, the goal's change counts from there.

    The spans so far then tell of files that have moved on, so they are kept apart, as history.
    """
    goal = turns.goal_of(tx, turn)
    if start and goal.start:
        apart = f"{goal.folder} (before round {round.number})"
        tx.run("UPDATE spans SET folder = ? WHERE goal = ? AND folder = ?", apart, goal.id, goal.folder)
        goal = tx.update(goal, start=replace(goal.start, snapshot=start))
    return _amend(tx, goal, round)


def carry_over(tx: Transaction, turn: str, round: Round, span: tuple[str, str], commit: str) -> None:
    """Count a branch's change from the owner's `commit`. `span` is what the branch has beyond that."""
    goal = record_beginning(tx, turn, round, span[0])
    spans.record_span(tx, goal.id, turn, known(goal.folder), *span)
    if goal.start and goal.start.commit:
        tx.update(goal, start=replace(goal.start, commit=commit))


def mark_begun(tx: Transaction, goal: Goal) -> None:
    if goal.round:
        _amend(tx, goal, replace(goal.round, begun=True))


def mark_merged(tx: Transaction, goal: Goal) -> None:
    """A finish was accepted, which leaves no conflict."""
    if goal.round and goal.round.conflicts:
        _amend(tx, goal, replace(goal.round, conflicts=()))


def workers_now(goal: Goal) -> int:
    """A merge with conflicts lies in the goal's own worktree, so one worker resolves it there, alone."""
    return 1 if goal.round and goal.round.conflicts else goal.workers


def _amend(tx: Transaction, goal: Goal, round: Round) -> Goal:
    return tx.update(goal, rounds=(*goal.rounds[:-1], round))


def _topped_up(goal: Goal) -> Budget:
    """What has been spent stays on the count, and the new round gets as much again as the last one had."""
    spent, before = goal.spent.parts, (goal.round.spent if goal.round else Spent()).parts
    more = {}
    for part, limit in asdict(goal.budget).items():
        if limit and spent.get(part):
            allowed = limit - before[part]
            more[part] = spent[part] + (allowed if allowed > 0 else limit)
    return replace(goal.budget, **more)
