"""Done means checked: a todo or a goal ends only on evidence for the exact snapshot."""

from msgspec.structs import replace

from longwatch.core.base.actors import SERVICE, Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal, GoalState, Todo, TodoState
from longwatch.core.goals import decision, evidence, gates, leases, notes, readiness, todos
from longwatch.core.goals.final import blame
from longwatch.core.goals.final.checks import describe_failure, final_checks, owners_checks
from longwatch.core.goals.final.passes import all_hold
from longwatch.core.goals.review.doubts import doubts_about
from longwatch.core.goals.review.facts import note_facts
from longwatch.errors import Code, Conflict
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.text import one_line, require_text
from longwatch.texts import Phrase, joined


class Unchecked(Conflict):
    """Refuses a finish whose checks have not run yet. `operations.finish` runs them."""

    def __init__(self) -> None:
        super().__init__(
            Code.UNCHECKED, Phrase("the checks have not passed on these files; finish again to run them")
        )


def todo_checks(goal: Goal, todo: Todo) -> tuple[str, ...]:
    """Give the checks that this todo must pass whether or not it is the last."""
    owners = todo.lasting_checks if todo.mending else todo.checks  # the others have held once
    return tuple(dict.fromkeys((*goal.always, *owners, *todo.agent_checks)))


def required_checks(tx: Transaction, goal: Goal, todo: Todo) -> tuple[str, ...]:
    """Give the checks that this todo's finish must pass: its own and, for the last todo, the final ones."""
    final = final_checks(tx, goal) if goal.todos.unfinished == 1 or goal.measure else ()
    return tuple(dict.fromkeys((*todo_checks(goal, todo), *final)))


def claimed(tx: Transaction, actor: Actor, id: str, token: str) -> tuple[Goal, Todo]:
    """Give the goal and the todo, or refuse if this lease may not finish it now."""
    todo = leases.held(tx, actor, id, token)
    goal = _open_to_finishing(tx, todo.goal)
    if todo.waits:
        message = "{} now waits for a {}; release it, and claim it later"
        raise Conflict(Code.TODO_WAITS, message, todo.id, Phrase(todo.waits))
    return goal, todo


def finish_todo(
    tx: Transaction,
    actor: Actor,
    id: str,
    token: str,
    summary: str | None = None,
    snapshot: str | None = None,
) -> Todo:
    """Finish a todo for an outside worker. With no snapshot, there must be nothing to check."""
    goal, todo = claimed(tx, actor, id, token)
    closes = goal.manual and goal.todos.unfinished == 1
    _require_evidence(tx, goal, snapshot, todo, closes)
    todo = complete(tx, goal, todo, summary and require_text("summary", summary))
    if closes:
        conclude(tx, goal.id, snapshot)
    elif goal.todos.unfinished == 1:
        # A runner ends the goal, and no snapshot shows what this worker does to untracked files till then.
        evidence.require_new_run(tx, get(tx, Goal, goal.id))
    return todo


def refuse_todo(tx: Transaction, actor: Actor, id: str, token: str, failure: str) -> None:
    """Keep a failed `todo done` for whoever works on the todo next."""
    tx.update(leases.held(tx, actor, id, token), failure=failure)


def complete(tx: Transaction, goal: Goal, todo: Todo, summary: str | None) -> Todo:
    done = readiness.move(tx, todo, TodoState.DONE, EventKind.TODO_DONE, summary=summary)
    if summary:
        tx.update(goal, summary=_sum_up(tx, goal) if goal.todos.done else summary)
    gates.withdraw_idle(tx, todo.id)
    return done


def _sum_up(tx: Transaction, goal: Goal, most: int = 10) -> str:
    """A line for each of the last done todos. `goal` is as it was before the last of them."""
    lines = [
        f"- {one_line(todo.title, 80)}" + (f": {one_line(todo.summary, 300)}" if todo.summary else "")
        for todo in readiness.last_done(tx, goal.id, most)
    ]
    earlier = goal.todos.done + 1 - len(lines)
    return "\n".join([f"- ({earlier:,} earlier todos)"] * (earlier > 0) + lines)


def finish_goal(tx: Transaction, actor: Actor, id: str, snapshot: str | None = None) -> Goal:
    """Close a manual goal that no `todo done` closed: its last todo was dropped, or it has none."""
    actor.require("finish a goal", "worker")
    goal = _open_to_finishing(tx, id)
    if goal.todos.unfinished:
        message = "goal {} is not done: {}; finish those first"
        raise Conflict(Code.TODOS_OPEN, message, goal.id, name_unfinished(tx, goal))
    if not goal.manual:
        raise Conflict(Code.NOT_MANUAL, "a runner verifies this goal; use `longwatch run --goal {}`", goal.id)
    _require_evidence(tx, goal, snapshot, None, closes=True)
    return conclude(tx, goal.id, snapshot)


def name_unfinished(tx: Transaction, goal: Goal, but: str = "", most: int = 8, width: int = 80) -> str:
    found = [
        todo
        for state in (TodoState.CLAIMED, TodoState.OPEN)
        for todo in todos.list_todos(tx, goal.id, state, most + 1).items
        if todo.id != but
    ][:most]
    more = goal.todos.unfinished - len(found) - bool(but)
    names = [f'{todo.id} "{one_line(todo.title, width)}"' for todo in found]
    return joined(", ", [*names, Phrase("and {:,} more", more) if more > 0 else None])


def conclude(tx: Transaction, goal_id: str, snapshot: str | None, accepted: bool = False) -> Goal:
    """Once no todo is unfinished: end the goal, send it to review, or send it back to work.

    `goal.files` must be current. Nothing happens while a check is owed a run on this snapshot.
    """
    goal = get(tx, Goal, goal_id)
    if goal.todos.unfinished or goal.state is not GoalState.ACTIVE:
        return goal
    # These load all of `turns` and `measures`, which a `todo done` in mid-goal never needs.
    from longwatch.core.goals import goals
    from longwatch.core.measures import course

    if goal.measure and not course.may_end(tx, goal, snapshot):
        return get(tx, Goal, goal.id)
    found = evidence.latest(tx, goal.id, snapshot, final_checks(tx, goal))
    if failed := next((result for result in found if result and not result.passed), None):
        return send_back(tx, goal, describe_failure(tx, goal, failed), blame.to_give_back(tx, failed))
    if not all_hold(tx, goal.id, snapshot) or tx.value(
        "SELECT 1 FROM gates WHERE goal = ? AND state = 'open'", goal.id
    ):
        return goal
    if not goal.manual and (late := notes.unheard_corrections(tx, goal.id)):
        said = one_line(" / ".join(note.text for note in late), 1000)
        why = Phrase("A correction came too late for the last turn. Act on it, and finish again:\n{}", said)
        return send_back(tx, goal, why)
    checked = owners_checks(tx, goal, snapshot)
    goal = note_facts(tx, goal.id, snapshot)
    if not goal.manual and not accepted and (doubts := doubts_about(tx, goal, checked)):
        tx.emit(EventKind.REVIEW_DUE, goal=goal.id, doubts=doubts)
        return tx.update(goal, closing=replace(goal.closing, doubts=doubts))
    goal = tx.update(goal, closing=replace(goal.closing, snapshot=snapshot))
    return goals.end_goal(
        tx, goal, GoalState.DONE, "verified" if checked else None if goal.manual else "reviewed"
    )


def send_back(tx: Transaction, goal: Goal, failure: str, culprit: Todo | None = None) -> Goal:
    """Reopen the culprit or the last todo with this failure: the todos are finished and the goal is not."""
    from longwatch.core.goals import refusals
    from longwatch.core.goals.progress import headway, stalls

    tx.update(goal, closing=replace(goal.closing, doubts=()))
    newest = "goal = ? AND state = 'done' ORDER BY ended DESC, number DESC"
    if last := culprit or tx.first(Todo, newest, goal.id):
        last = readiness.move(
            tx, last, TodoState.OPEN, EventKind.TODO_REOPENED, mending=bool(culprit) or last.mending
        )
    else:
        last = todos.add_todo(tx, SERVICE, goal.id, goal.objective)
    headway.count_sent_back(tx, last, failure)
    refusals.record_sent_back(tx, last, failure)
    stalls.send_back(tx, last, failure)
    return get(tx, Goal, goal.id)


def _open_to_finishing(tx: Transaction, id: str) -> Goal:
    goal = readiness.unfinished_goal(tx, id)
    if held := decision.hold(tx, goal, spending=False):
        message = "nothing in {} can be finished now: {}"
        raise Conflict(Code(f"goal_{held.reason}"), message, goal.id, held.detail)
    return goal


def _require_evidence(
    tx: Transaction, goal: Goal, snapshot: str | None, todo: Todo | None, closes: bool
) -> None:
    # Whoever brings a snapshot has looked at the protected files in it. At the close it also tells
    # whether an earlier check still vouches for the files.
    # With several workers it has also committed them, which the next one starts from.
    is_shared = goal.workers > 1 and goal.folder
    if snapshot is None and (goal.protect or is_shared or (closes and evidence.newest(tx, goal.id))):
        raise Unchecked
    if todo and not evidence.all_passed(tx, goal.id, snapshot, todo_checks(goal, todo)):
        raise Unchecked
    if goal.todos.unfinished <= 1 and not all_hold(tx, goal.id, snapshot, todo):
        raise Unchecked
