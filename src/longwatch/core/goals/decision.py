"""Should a turn run? Decided from stored state alone, with no write and no model call."""

import time
from enum import StrEnum

from msgspec import Struct

from longwatch.core.base.lookup import get
from longwatch.core.base.model import Gate, Goal, GoalState, Todo, TodoState
from longwatch.core.goals import full_disks, readiness
from longwatch.core.goals.agents.lineup import Absence, all_absent
from longwatch.core.goals.progress.patience import needs_assessing
from longwatch.core.turns import budgets
from longwatch.store.transaction import Transaction
from longwatch.text import one_line
from longwatch.texts import Action, Phrase, joined
from longwatch.texts.actions import Do


class Reason(StrEnum):
    READY = "ready"
    DONE = "done"
    CANCELLED = "cancelled"
    PAUSED = "paused"
    BUDGET = "budget"
    USAGE_LIMIT = "usage_limit"
    OUTAGE = "outage"
    DISK_FULL = "disk_full"
    GATE = "gate"
    CLAIMED = "claimed"
    MONITOR = "monitor"
    DEPENDENCY = "dependency"
    EMPTY = "empty"


class Decision(Struct, frozen=True):
    todo: Todo | None
    reason: Reason
    detail: str  # what would end the wait
    until: float | None = None  # when the answer may change with nobody doing anything


def next_todo(tx: Transaction, goal_id: str) -> Decision:
    return decide(tx, get(tx, Goal, goal_id))


def decide(tx: Transaction, goal: Goal, expired: bool = False) -> Decision:
    """Give the next ready todo, or why there is none. `expired` if lapsed leases were just reopened."""
    if held := hold(tx, goal):
        return held
    if todo := _first_ready(tx, goal, expired):
        return Decision(todo, Reason.READY, Phrase("{} is ready", todo.id))
    timers = (
        # One that is overdue waits for its turn to end, and a timer in the past would ring without pause.
        tx.value("SELECT MIN(due) FROM monitors WHERE goal = ? AND due > ?", goal.id, tx.now),
        tx.value("SELECT MIN(expires) FROM leases WHERE goal = ? AND expires > ?", goal.id, tx.now),
    )
    until = min((timer for timer in timers if timer is not None), default=None)
    for reason in (Reason.GATE, Reason.CLAIMED, Reason.MONITOR, Reason.DEPENDENCY):
        if reason is Reason.CLAIMED:
            which = "state = 'claimed'"
        else:
            which = f"state = 'open' AND waits IS NOT NULL AND waits = '{reason}'"
        if todo := tx.first(Todo, f"goal = ? AND {which} ORDER BY priority, number", goal.id):
            # With nothing else in the way, every chain of dependencies ends at a dropped todo.
            stranded = reason is Reason.DEPENDENCY and tx.value(
                "SELECT text FROM attention WHERE goal = ? AND kind = 'dropped' ORDER BY id LIMIT 1", goal.id
            )
            return Decision(None, reason, stranded or Phrase("{} {}", todo.id, explain_wait(tx, todo)), until)
    close = (
        Action(Do.FINISH, ", or end the goal with `longwatch goal finish {}`", goal.id) if goal.manual else ""
    )
    detail = Phrase(
        "no todo is left; {}{}",
        Action(Do.ADD_TODO, "add one with `longwatch todo add {} TITLE`", goal.id),
        close,
    )
    return Decision(None, Reason.EMPTY, detail)


def hold(tx: Transaction, goal: Goal, spending: bool = True) -> Decision | None:
    """Say what holds up the whole goal, if anything. Without `spending`, budgets and limits don't count."""
    if goal.state is GoalState.PAUSED:
        cause = Phrase(goal.pause.message if goal.pause else "it is paused")
        detail = Phrase("{}; {}", cause, Action(Do.RESUME, "go on with `longwatch goal resume {}`", goal.id))
        return Decision(None, Reason.PAUSED, detail)
    if goal.state is not GoalState.ACTIVE:
        detail = Phrase("the goal is {}; {}", Phrase(goal.state), readiness.another_round(goal))
        return Decision(None, Reason(goal.state), detail)
    if why := full_disks.why_waiting(tx, goal):
        return Decision(None, Reason.DISK_FULL, why, tx.now + full_disks.LOOK_SECONDS)
    only_checks_left = goal.todos.total and not goal.todos.unfinished and not goal.closing.doubts
    if spending and not goal.manual and not only_checks_left:
        reviewing = goal.closing.doubts and not goal.todos.unfinished
        if shortage := budgets.overspent(goal, turns=not reviewing) or budgets.over_daily_cap(tx, goal.pool):
            return Decision(None, Reason.BUDGET, shortage.detail, shortage.until)
        if absences := all_absent(tx, goal, bool(reviewing) or needs_assessing(goal)):
            return _wait_for_agents(absences)
    if gate := tx.first(Gate, "goal = ? AND state = 'open' AND whole_goal = ?", goal.id, True):
        return Decision(None, Reason.GATE, Phrase("the goal {}", _waits_for_answer(gate)))
    return None


def explain_wait(tx: Transaction, todo: Todo) -> str | None:
    """Say what keeps this todo from being ready, in words that can follow its id."""
    if todo.state is TodoState.CLAIMED:
        expires = tx.value("SELECT expires FROM leases WHERE todo = ?", todo.id)
        return Phrase(
            "is taken by {} until {}", todo.holder, _clock(expires) if expires else Phrase("its turn ends")
        )
    if todo.state is not TodoState.OPEN or todo.waits is None:
        return None
    if todo.waits == "gate":
        unanswered = "id IN (SELECT gate FROM gated_todos WHERE todo = ?) AND ended IS NULL"
        return _waits_for_answer(tx.all(Gate, unanswered, todo.id)[0])
    if todo.waits == "monitor":
        command, due = tx.rows("SELECT command, due FROM monitors WHERE id = ?", todo.id)[0]
        if command:
            return Phrase("waits for `{}` to succeed", one_line(command))
        return Phrase("waits until {}", _clock(due))
    needed = tx.rows(
        "SELECT needs, (SELECT state FROM todos WHERE id = needs) FROM dependencies "
        "WHERE todo = ? AND NOT met LIMIT 11",
        todo.id,
    )
    names = [Phrase("{} ({})", id, Phrase(state)) for id, state in sorted(needed[:10])]
    return Phrase("waits for {}", joined(", ", [*names, "…" * (len(needed) > 10)]))


def _wait_for_agents(absences: list[Absence]) -> Decision:
    first, when = absences[0], _clock(absences[0].until)
    if len(absences) > 1 or first.kind == "fault":
        detail = Phrase("{}; the next try is at {}", joined("; ", (away.why for away in absences)), when)
    elif first.kind == "usage_limit":
        detail = Phrase("{} is at its usage limit until {}, and then work goes on", first.agent.label, when)
    else:
        detail = Phrase("there is an outage of the provider or the network; the next try is at {}", when)
    limited = next((away.kind for away in absences if away.kind != "fault"), None) == "usage_limit"
    return Decision(None, Reason.USAGE_LIMIT if limited else Reason.OUTAGE, detail, first.until)


def _first_ready(tx: Transaction, goal: Goal, expired: bool) -> Todo | None:
    if goal.planning:
        return tx.first(Todo, "id = ? AND state = 'open' AND waits IS NULL", goal.plan.todo)
    settled = "(planner IS NULL OR planner NOT IN (SELECT id FROM turns WHERE state = 'running'))"
    where = f"goal = ? AND state = 'open' AND waits IS NULL AND {settled} ORDER BY priority, number LIMIT 1"
    ready = tx.all(Todo, where, goal.id)
    if not expired:
        ready += [todo for todo in readiness.lapsed(tx, goal) if todo.waits is None]
    return min(ready, key=readiness.order, default=None)


def _waits_for_answer(gate: Gate) -> str:
    return Phrase(
        'waits for the owner: "{}"; {}',
        one_line(gate.question),
        Action(Do.ANSWER, "use `longwatch gate answer {} TEXT`", gate.id),
    )


def _clock(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(moment))
