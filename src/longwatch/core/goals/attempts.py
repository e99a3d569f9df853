"""What the end of a goal's turn means for its todo and its goal."""

from msgspec import Struct
from msgspec.structs import replace

from longwatch.core.base.actors import SERVICE
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Files, Goal, GoalState, Start, Todo, TodoState, Turn, TurnKind
from longwatch.core.goals import evidence, finishing, gates, goals, outages, readiness, returns, spans, stalls
from longwatch.core.turns import turns
from longwatch.core.turns.turns import Ending
from longwatch.errors import Conflict
from longwatch.store.transaction import Transaction

# Not the agent's doing: they count as neither progress nor a stall.
_EXCUSED = ("interrupted", "usage_limit", "budget", "store_unreachable", "store_busy", *outages.CODES)
# Another turn may do better. Any other error needs the owner, and pauses the goal.
_PASSING = (*_EXCUSED, "context_full", "host_crashed", "host_closed", "timeout")


class Attempt(Struct, frozen=True, kw_only=True):
    """What the runner saw for itself during a turn."""

    snapshot: str | None = None  # the files that the checks saw, or else as the turn left them
    files: Files | None = None
    start: Start | None = None
    summary: str | None = None  # set if the agent's finish held to the end
    failure: str | None = None  # why its finish was refused, or the reviewer's reasons for refusing
    planned: bool = False
    accepted: bool | None = None  # the reviewer's verdict


def end_goal_turn(tx: Transaction, id: str, ending: Ending, attempt: Attempt) -> None:
    turn = turns.end_turn(tx, id, ending)
    if turn is None or turn.goal is None:
        return
    goal = get(tx, Goal, turn.goal)
    if attempt.files is not None:
        goal = tx.update(goal, files=attempt.files)
    judged = goal.state is GoalState.ACTIVE and not turn.stop
    if turn.todo:
        _end_work(tx, goal, turn, attempt if judged else None)
    elif judged and attempt.start:
        tx.update(goal, start=attempt.start)
    elif judged and turn.kind is TurnKind.REVIEW and not (attempt.failure and attempt.accepted is None):
        _end_review(tx, goal, turn, attempt)
    elif judged and attempt.failure:
        finishing.send_back(tx, goal, attempt.failure)
    elif judged and not turn.error:
        finishing.conclude(tx, goal.id, attempt.snapshot)
    if judged and turn.error and _needs_owner(tx, goal, turn.error.code):
        goals.halt_goal(tx, get(tx, Goal, goal.id), turn.error)
    if goal.state is not GoalState.ACTIVE and not turns.running_turns(tx, goal.id):
        returns.report_end(tx, goal)


def place_goal(tx: Transaction, turn: str, folder: str, branch: str) -> Goal:
    """Record the worktree that a goal's first turn has made."""
    return tx.update(get(tx, Goal, known(turns.live(tx, turn).goal)), folder=folder, branch=branch)


def watch_branch(tx: Transaction, goal_id: str, branch: str) -> None:
    """Refuse to go on in a folder whose branch has changed under the goal."""
    goal = get(tx, Goal, goal_id)
    if goal.start is None or goal.worktree or goal.start.branch == branch:
        return
    if goal.start.branch is not None:
        was, now = goal.start.branch or "no branch", branch or "no branch"
        raise Conflict("branch_changed", f"{goal.dir} went from {was} to {now}; switch back, or accept that")
    tx.update(goal, start=replace(goal.start, branch=branch))


def _needs_owner(tx: Transaction, goal: Goal, error: str) -> bool:
    return outages.outlasted(tx, goal) if error in outages.CODES else error not in _PASSING


def _end_work(tx: Transaction, goal: Goal, turn: Turn, attempt: Attempt | None) -> None:
    todo = get(tx, Todo, known(turn.todo))
    if todo.state is not TodoState.CLAIMED:
        return  # it was dropped meanwhile
    if attempt is None:
        readiness.move(tx, todo, TodoState.OPEN, "released")
        return
    snapshot, error = attempt.snapshot, turn.error.code if turn.error else None
    changed = attempt.planned or (snapshot is not None and spans.is_new(tx, goal, turn.id, snapshot))
    passed = not todo.waits and evidence.all_passed(tx, goal.id, snapshot, finishing.own_checks(todo))
    if attempt.summary is not None and passed:
        finishing.complete(tx, goal, stalls.tally(tx, todo, changed, None), attempt.summary)
        if attempt.files is not None and goal.workers == 1:
            finishing.conclude(tx, goal.id, snapshot)
        return
    todo = readiness.move(tx, todo, TodoState.OPEN, "released")
    if todo.waits == "gate":
        todo = stalls.forgive(tx, todo)  # the answer will be something new to go on
    if error in _EXCUSED or (error and error not in _PASSING) or todo.waits == "gate":
        tx.update(todo, failure=attempt.failure or todo.failure)
        return
    failure = attempt.failure or (turn.error.message if turn.error and not changed else None)
    # A wait that ends at once, again and again, is a stall like any other.
    waited = tx.value(
        "SELECT 1 FROM monitors WHERE id = ? AND command IS NULL AND due > ?", todo.id, tx.now + 60
    )
    todo = stalls.tally(tx, todo, changed or bool(waited), failure)
    if todo.waits is None or turn.kind is TurnKind.REPLAN:
        stalls.try_again(tx, todo, turn.kind is TurnKind.REPLAN, changed or bool(waited))


def _end_review(tx: Transaction, goal: Goal, turn: Turn, attempt: Attempt) -> None:
    if attempt.accepted is not None:
        goal = tx.update(goal, closing=replace(goal.closing, failed_reviews=0))
        verdict = "review.accepted" if attempt.accepted else "review.refused"
        turns.emit(tx, verdict, turn, reasons=attempt.failure)
    results = evidence.latest(tx, goal.id, attempt.snapshot, evidence.goal_checks(goal))
    if attempt.accepted is False:
        finishing.send_back(tx, goal, f"A reviewer refused the result:\n{attempt.failure}")
    elif attempt.accepted or any(result and not result.passed for result in results):
        finishing.conclude(tx, goal.id, attempt.snapshot, accepted=bool(attempt.accepted))
    elif not (turn.error and turn.error.code in _EXCUSED):
        failed = goal.closing.failed_reviews + 1
        tx.update(goal, closing=replace(goal.closing, failed_reviews=failed % stalls.PATIENCE))
        if failed == stalls.PATIENCE:
            cause = f" ({turn.error.message})" if turn.error else ""
            question = f"{failed} reviews in a row gave no verdict{cause}. Answer to have it reviewed again."
            gates.open_gate(tx, SERVICE, goal.id, question, stall=True)
