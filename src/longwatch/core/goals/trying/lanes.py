"""Tries are turns on todos that the service keeps open, one for each worker, until the trying is over."""

from msgspec.structs import replace

from longwatch.core.base.actors import SERVICE
from longwatch.core.base.goal_parts import Measure
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Gate, Goal, Todo, TodoState, Turn
from longwatch.core.goals import gates, granting, readiness, refusals, setbacks, spans, todos
from longwatch.core.goals.agents import handovers
from longwatch.core.measures import course, tries
from longwatch.core.measures.tries import Finding
from longwatch.core.measures.words import amount
from longwatch.errors import Code
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.text import clip
from longwatch.texts import Phrase, joined

_PRIORITY = 10**6  # after the owner's own todos
_MEND = "Mend what the reviewer refused"
_OPTIONS = ("go on", "finish")
_FINISH = {"finish", "done", "stop", "enough", "no", "n", "完成", "结束", "停止", "不"}


def is_lane(goal: Goal, todo: str) -> bool:
    return goal.measure is not None and todo in goal.measure.search.lanes


def steer(tx: Transaction, goal: Goal, busy: bool) -> bool:
    """Open or close the lanes, or ask the owner. False if nothing may start until the running turns end."""
    if known(goal.measure).kept and spans.stands_undone(tx, goal):
        tries.begin_again(tx, goal.id)
        goal = get(tx, Goal, goal.id)
    goal = _hear_answer(tx, goal)
    measure, lanes = known(goal.measure), _lanes(tx, goal)
    if lanes and all(lane.state is TodoState.DROPPED for lane in lanes) and not measure.search.enough:
        measure = known((goal := tries.save(tx, goal, enough=True)).measure)
    others = goal.todos.unfinished - sum(lane.ended is None for lane in lanes)
    refused = measure.search.refusals >= course.REFUSALS
    if course.needs_service(tx, goal):
        if not lanes:
            _open(tx, goal, lanes)
    elif course.is_over(measure) and not refused:
        if busy or measure.search.closed == measure.tries:  # then the final checks have sent one back
            return not busy
        _close(tx, goal, lanes)
    elif not course.is_stuck(measure):
        _open(tx, goal, lanes)
    elif busy:
        return False
    elif not (measure.search.gate or (others and not refused and _other_is_ready(tx, goal))):
        _open(tx, goal, lanes)
        _get_help(tx, get(tx, Goal, goal.id), refused)
    return True


def end_try(tx: Transaction, turn: Turn) -> None:
    """However its turn ended. The next try starts from the best files, so it needs none of this history."""
    todo = get(tx, Todo, known(turn.todo))
    found = tries.of_turn(tx, turn.id)
    tx.update(todo, conversation=None, failure=None if found and found.outcome == "kept" else todo.failure)
    if found:
        return
    cut = bool(turn.stop or (turn.error and turn.error.code == Code.INTERRUPTED))
    if cut or not (setbacks.is_excused(turn.error) or todo.waits):
        miss = not cut and is_lane(get(tx, Goal, todo.goal), todo.id)
        reason = Phrase(turn.error.message) if turn.error and not cut else None
        tries.record(tx, turn, Finding(outcome="cut", reason=reason), miss=miss)


def take_back(tx: Transaction, goal: Goal, reasons: str, first: int | None) -> None:
    """A reviewer has refused. No later try would undo a trick, since that would make the number worse."""
    taken = [each.todo for each in tries.refuse(tx, goal, reasons, first)]
    for id in dict.fromkeys([*taken, *([goal.round.todo] if goal.round else [])]):
        if (todo := get(tx, Todo, id)).state is TodoState.DONE:
            todo = readiness.move(tx, todo, TodoState.OPEN, EventKind.TODO_REOPENED)
            if id not in taken:  # or else its try tells of it
                refusals.record_sent_back(tx, todo, reasons)
    if not (taken or get(tx, Goal, goal.id).todos.unfinished):  # a lane's try must gain, so it can't mend
        refusals.record_sent_back(tx, todos.add_todo(tx, SERVICE, goal.id, _MEND), reasons)
    goal = get(tx, Goal, goal.id)
    goal = tx.update(goal, closing=replace(goal.closing, doubts=()))
    goal = tries.save(tx, goal, refusals=known(goal.measure).search.refusals + 1, refusal=reasons)
    tries.save(tx, goal, reached=False, confirmed=None, enough=False, misses=0, closed=None)


def _lanes(tx: Transaction, goal: Goal) -> list[Todo]:
    return [get(tx, Todo, id) for id in known(goal.measure).search.lanes]


def _other_is_ready(tx: Transaction, goal: Goal) -> bool:
    first = tx.first(Todo, "goal = ? AND state = 'open' AND waits IS NULL ORDER BY priority, number", goal.id)
    return first is not None and not is_lane(goal, first.id)


def _open(tx: Transaction, goal: Goal, lanes: list[Todo]) -> None:
    for lane in lanes:
        if lane.state is TodoState.DONE:
            readiness.move(tx, lane, TodoState.OPEN, EventKind.TODO_REOPENED)
    if not lanes:
        added = [
            todos.add_todo(tx, SERVICE, goal.id, goal.objective, priority=_PRIORITY).id
            for _ in range(goal.workers)
        ]
        tries.save(tx, get(tx, Goal, goal.id), lanes=tuple(added))


def _close(tx: Transaction, goal: Goal, lanes: list[Todo]) -> None:
    tries.save(tx, goal, closed=known(goal.measure).tries)
    for lane in lanes:
        if lane.state is TodoState.OPEN:
            readiness.move(tx, lane, TodoState.DONE, EventKind.TODO_DONE)
            gates.withdraw_idle(tx, lane.id)


def _get_help(tx: Transaction, goal: Goal, refused: bool) -> None:
    """A fallback gets its own run of tries before the owner is asked. An answer is a new start for all."""
    lanes = _lanes(tx, goal)
    if not refused and handovers.pass_on(tx, goal, lanes, goal.roster.worker):
        tries.save(tx, goal, misses=0)
        return
    for lane in lanes:
        tx.update(lane, stalled=())
    gate = gates.open_gate(tx, SERVICE, goal.id, _question(known(goal.measure)), options=_OPTIONS, stall=True)
    tries.save(tx, get(tx, Goal, goal.id), gate=gate.id)


def _hear_answer(tx: Transaction, goal: Goal) -> Goal:
    asked = known(goal.measure).search.gate
    if not asked or (gate := get(tx, Gate, asked)).state == "open":
        return goal
    enough = granting.is_one_of(gate, _FINISH)
    misses = known(goal.measure).search.misses if enough else 0  # to ask again, should the number be stale
    return tries.save(tx, goal, gate=None, misses=misses, refusals=0, enough=enough, closed=None)


def _question(measure: Measure) -> str:
    best, start, target = (
        amount(each, measure.unit) for each in (measure.best, measure.start, measure.target)
    )
    question = joined(
        " ",
        [
            Phrase("{} tries in a row have not helped.", measure.search.misses)
            if measure.search.misses >= course.PATIENCE
            else Phrase("The reviewer has refused the result {} times.", measure.search.refusals),
            Phrase("The best is {}, from {} at the start.", best, start),
            None if measure.target is None else Phrase("The target is {}.", target),
            Phrase('Answer "finish" to end with the best. Any other answer is advice for more tries.'),
        ],
    )
    refusal = measure.search.refusal
    return joined("\n\n", [question, refusal and Phrase(clip(refusal, 1500))])
