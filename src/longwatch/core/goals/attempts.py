"""What the end of a goal's turn means for its todo and its goal."""

from msgspec import Struct
from msgspec.structs import replace

from longwatch.core.base.actors import SERVICE
from longwatch.core.base.goal_parts import Files, Review, Start
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal, GoalState, Todo, TodoState, Turn, TurnKind
from longwatch.core.goals import (
    evidence,
    finishing,
    gates,
    readiness,
    returns,
    setbacks,
    spans,
)
from longwatch.core.goals.agents import handovers
from longwatch.core.goals.agents.lineup import lineup
from longwatch.core.goals.final.checks import final_checks
from longwatch.core.goals.progress import headway, stalls
from longwatch.core.goals.progress.patience import PATIENCE
from longwatch.core.goals.review import verdicts
from longwatch.core.goals.steering import plans, rounds
from longwatch.core.goals.trying import lanes
from longwatch.core.turns import turns
from longwatch.core.turns.turns import Ending
from longwatch.errors import Code, Conflict
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.texts import Phrase


class Started(Struct, frozen=True):
    """The goal's first turn recorded how its files and checks stood."""

    start: Start


class _Seen(Struct, frozen=True, kw_only=True):
    snapshot: str | None = None  # the files as the turn left them, if checks were to run on them
    files: Files | None = None  # the goal's whole change, where the turn worked it out


class Unfinished(_Seen, frozen=True, kw_only=True):
    """A worker's turn ended with no accepted finish."""

    failure: str | None = None  # why its last finish was refused
    planned: bool = False  # it changed the plan


class Finished(_Seen, frozen=True, kw_only=True):
    """A worker's finish was accepted, and held for the files as it left them."""

    summary: str
    planned: bool = False


class Checked(_Seen, frozen=True, kw_only=True):
    """The goal's checks ran, and the evidence says how. No reviewer gave a verdict on these files."""


class Breached(_Seen, frozen=True, kw_only=True):
    """The final files change something that is protected."""

    failure: str


class Reviewed(_Seen, frozen=True, kw_only=True):
    """A reviewer gave a verdict on files whose checks pass."""

    review: Review
    outputs: str | None = None  # a snapshot of them, for `goal apply` to deliver
    first_bad_try: int | None = None  # of a measure: the one from which the kept tries are refused


class Planned(Struct, frozen=True):
    """A planner has handed in its plan, for the owner to approve."""

    approach: str


class Assessed(Struct, frozen=True):
    """A reviewer said whether the work is getting anywhere."""

    review: Review


# What the runner saw for itself during a goal's turn.
Attempt = Started | Unfinished | Finished | Checked | Breached | Reviewed | Planned | Assessed


def end_goal_turn(tx: Transaction, id: str, ending: Ending, attempt: Attempt | None) -> None:
    """End a turn of any kind, and apply it to its goal if it has one. None is an attempt that saw nothing."""
    turn = turns.end_turn(tx, id, ending)
    if turn is None or turn.goal is None:
        return
    setbacks.refund(tx, turn)
    if turn.todo and get(tx, Goal, turn.goal).measure:
        lanes.end_try(tx, turn)
    goal = handovers.credit(tx, get(tx, Goal, turn.goal), turn)
    if isinstance(attempt, _Seen) and attempt.files is not None:
        goal = tx.update(goal, files=attempt.files)
    if (
        isinstance(attempt, _Seen)
        and attempt.snapshot
        and (span := spans.newest_span(tx, goal.id, goal.folder))
    ):
        tx.update(span, result=attempt.snapshot)
    if goal.state is GoalState.ACTIVE and not turn.stop:
        _apply(tx, goal, turn, attempt or (Unfinished() if turn.todo else Checked()))
        if turn.error or goal.roster.benched:
            setbacks.recover(tx, turn)
    elif todo := _held_todo(tx, turn):
        readiness.move(tx, todo, TodoState.OPEN, EventKind.TODO_RELEASED)
    if goal.state is not GoalState.ACTIVE and not turns.running_turns(tx, goal.id):
        returns.report_end(tx, goal)


def _apply(tx: Transaction, goal: Goal, turn: Turn, attempt: Attempt) -> None:
    match attempt:
        case Started():
            rounds.mark_begun(tx, tx.update(goal, start=attempt.start))
            if attempt.start.left_out:
                tx.emit(EventKind.GOAL_LEFT_OUT, goal=goal.id, files=", ".join(attempt.start.left_out[:20]))
            if attempt.start.unfilled:
                tx.emit(EventKind.GOAL_UNFILLED, goal=goal.id, files=", ".join(attempt.start.unfilled[:20]))
        case Unfinished() | Finished():
            if (todo := _held_todo(tx, turn)) and lanes.is_lane(goal, todo.id):
                readiness.move(tx, todo, TodoState.OPEN, EventKind.TODO_RELEASED)
            elif todo:
                _end_work(tx, goal, turn, todo, attempt)
        case Planned():
            if (todo := _held_todo(tx, turn)) and todo.waits:  # its question comes first
                readiness.move(tx, todo, TodoState.OPEN, EventKind.TODO_RELEASED)
            elif todo:
                plans.show(tx, goal, todo, attempt.approach)
        case Assessed():
            tx.update(turn, refused=not attempt.review.accepted)
            headway.hear(tx, turn, goal, attempt.review, len(lineup(goal)))
        case Checked() if turn.kind is TurnKind.ASSESS:
            if not setbacks.is_excused(turn.error):
                headway.hear(tx, turn, goal, None, len(lineup(goal)))
        case Breached():
            finishing.send_back(tx, goal, attempt.failure)
        case Reviewed():
            _take_verdict(tx, goal, turn, attempt)
        case Checked():
            results = evidence.latest(tx, goal.id, attempt.snapshot, final_checks(tx, goal))
            if turn.kind is TurnKind.REVIEW and all(result.passed for result in results if result):
                _count_missing_verdict(tx, goal, turn)
            elif turn.kind is TurnKind.REVIEW or not turn.error:
                finishing.conclude(tx, goal.id, attempt.snapshot)


def place_goal(tx: Transaction, turn: str, folder: str, branch: str) -> Goal:
    """Record the worktree that a goal's first turn has made."""
    return tx.update(turns.goal_of(tx, turn), folder=folder, branch=branch)


def note_files(tx: Transaction, goal_id: str, files: Files) -> None:
    """For a change that landed after its turn had ended."""
    tx.update(get(tx, Goal, goal_id), files=files)


def watch_branch(tx: Transaction, goal_id: str, branch: str) -> None:
    """Refuse to go on in a folder whose branch has changed under the goal."""
    goal = get(tx, Goal, goal_id)
    if goal.start is None or goal.worktree or goal.start.branch == branch:
        return
    if goal.start.branch is not None:
        was, now = goal.start.branch or Phrase("no branch"), branch or Phrase("no branch")
        message = (
            "{} went from {} to {}, so the agent's changes are kept in its layer; switch back, or accept that"
        )
        raise Conflict(Code.BRANCH_CHANGED, message, goal.dir, was, now)
    tx.update(goal, start=replace(goal.start, branch=branch))


def _held_todo(tx: Transaction, turn: Turn) -> Todo | None:
    """The turn's todo, unless it has none or that was dropped meanwhile."""
    return tx.first(Todo, "id = ? AND state = 'claimed'", turn.todo) if turn.todo else None


def _end_work(tx: Transaction, goal: Goal, turn: Turn, todo: Todo, attempt: Unfinished | Finished) -> None:
    snapshot = attempt.snapshot
    changed = attempt.planned or spans.is_new(tx, goal, turn.id)
    passed = not todo.waits and evidence.all_passed(tx, goal.id, snapshot, finishing.todo_checks(goal, todo))
    if isinstance(attempt, Finished) and passed:
        finishing.complete(tx, goal, stalls.tally(tx, todo, changed, None), attempt.summary)
        headway.count_finish(tx, todo, attempt.planned)
        rounds.mark_merged(tx, get(tx, Goal, goal.id))
        if attempt.files is not None and rounds.workers_now(goal) == 1:
            finishing.conclude(tx, goal.id, snapshot)
        return
    refusal = attempt.failure if isinstance(attempt, Unfinished) else None
    todo = readiness.move(tx, todo, TodoState.OPEN, EventKind.TODO_RELEASED)
    if todo.waits == "gate":
        todo = stalls.forgive(tx, todo)  # the answer will be something new to go on
    if setbacks.is_excused(turn.error) or todo.waits == "gate":
        tx.update(todo, failure=refusal or todo.failure)
        return
    last_chance = turn.kind is TurnKind.REPLAN or (turn.kind is TurnKind.PLAN and stalls.is_stalled(todo))
    failure = refusal
    if not refusal and (last_chance or not todo.failure):  # an error must not hide what the agent has to mend
        failure = setbacks.describe_error(turn) if not changed or setbacks.met_limit(turn) else None
    # A wait that ends at once, again and again, is a stall like any other.
    waited = tx.value(
        "SELECT 1 FROM monitors WHERE id = ? AND command IS NULL AND due > ?", todo.id, tx.now + 60
    )
    if changed and not waited:
        headway.count_turn(tx, turn, todo, refusal)
    todo = stalls.tally(tx, todo, changed or bool(waited), failure)
    if todo.waits is None or last_chance:
        stalls.try_again(tx, todo, last_chance, changed or bool(waited))


def _take_verdict(tx: Transaction, goal: Goal, turn: Turn, seen: Reviewed) -> None:
    review = seen.review
    goal = tx.update(
        goal, closing=replace(goal.closing, failed_reviews=0, review=review, outputs=seen.outputs)
    )
    tx.update(turn, refused=not review.accepted)
    verdict = EventKind.REVIEW_ACCEPTED if review.accepted else EventKind.REVIEW_REFUSED
    turns.emit(tx, verdict, turn, reasons=review.reasons)
    if review.accepted:
        finishing.conclude(tx, goal.id, seen.snapshot, accepted=True)
        verdicts.withdraw_acceptance(tx, get(tx, Goal, goal.id))
    elif goal.measure:
        lanes.take_back(tx, goal, verdicts.describe_refusal(review), seen.first_bad_try)
    else:
        finishing.send_back(tx, goal, verdicts.describe_refusal(review))


def _count_missing_verdict(tx: Transaction, goal: Goal, turn: Turn) -> None:
    """A review that gave no verdict is tried again. After a few in a row, the owner is asked."""
    if setbacks.is_excused(turn.error):
        return
    failed, most = goal.closing.failed_reviews + 1, PATIENCE * len(lineup(goal, reviewing=True))
    tx.update(goal, closing=replace(goal.closing, failed_reviews=failed if failed < most else 0))
    if failed >= most:
        cause = Phrase(" ({})", Phrase(turn.error.message)) if turn.error else ""
        question = Phrase(
            "{} reviews in a row gave no verdict{}. Answer to have it reviewed again.", failed, cause
        )
        gates.open_gate(tx, SERVICE, goal.id, question, stall=True)
