"""What became of a goal, as data. Each part is bounded, so a long history costs no more than a short one.

The service writes it; only summaries, titles and reasons are an agent's. It holds no command's output.
"""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from longwatch.core.base import attention
from longwatch.core.base.attention import Attention
from longwatch.core.base.goal_parts import (
    Concern,
    Fact,
    Files,
    Flaky,
    Handover,
    Measure,
    Move,
    Outcome,
    Requirement,
    Share,
    TodoCounts,
)
from longwatch.core.base.model import Goal, GoalState, Todo, TodoState
from longwatch.core.base.pull_parts import Pull
from longwatch.core.base.values import Budget, Spent
from longwatch.core.goals import evidence, readiness, refusals, spans
from longwatch.core.goals.standing import commands
from longwatch.core.measures import tries
from longwatch.errors import Code
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Event, Transaction
from longwatch.text import clip, one_line
from longwatch.texts import Phrase

Result = Literal["done", "cancelled", "stopped", "stalled", "failed", "budget", "unfinished"]
HALTS: dict[str, Result] = {"stall": "stalled", "budget": "budget", "paused": "failed"}
_TODOS, _REFUSALS, _NEEDS, _CHECKS, _TRIES = 8, 3, 3, 10, 12


class CheckStanding(Struct, frozen=True):
    """A check's result on the goal's present files. `earlier` is its last on other files, if it has none."""

    command: str
    state: Literal["passed", "failed", "not_run"]
    seconds: float = 0
    evidence: str | None = None
    earlier: Literal["passed", "failed"] | None = None


class TodoStanding(Struct, frozen=True):
    id: str
    title: str
    state: TodoState
    waits: str | None
    summary: str | None
    refusals: int
    agent: str | None = None


class Refused(Struct, frozen=True):
    todo: str
    turn: str | None
    claim: str
    why: str


class Tried(Struct, frozen=True):
    number: int
    turn: str
    outcome: tries.Outcome
    score: float | None
    against: float | None
    summary: str


class Review(Struct, frozen=True):
    turn: str
    reasons: str
    requirements: tuple[Requirement, ...] = ()
    concerns: tuple[Concern, ...] = ()


class Report(Struct, frozen=True, kw_only=True):
    """A return stores one, so a new field needs a default."""

    goal: str
    workspace: str | None
    objective: str  # its first words
    result: Result
    outcome: Outcome | None
    rounds: tuple[str, ...] = ()  # what was asked in each of the last few further ones
    round: int = 1
    reason: str | None  # why it can't go on
    summary: str | None
    todos: tuple[TodoStanding, ...] = ()  # all, or else the last done and the next to do
    todo_counts: TodoCounts = TodoCounts()
    measure: Measure | None = None
    tries: tuple[Tried, ...] = ()  # the last few, oldest first
    not_taken_back: tuple[int, ...] = ()  # refused tries that the files still hold
    refused: tuple[Refused, ...] = ()  # the last few, oldest first
    refusals: int = 0
    checks: tuple[CheckStanding, ...]
    more_checks: bool = False
    flaky: tuple[Flaky, ...] = ()
    review: Review | None = None  # the one that accepted it
    facts: tuple[Fact, ...] = ()  # what could make its checks hollow
    files: Files
    branch: str | None
    pull: Pull | None = None
    moves: tuple[Move, ...] = ()  # its last applies and undos
    move_count: int = 0
    applied: bool = False
    apply_refused: bool = False  # since it last ended
    discarded: bool = False
    left_out: tuple[str, ...] = ()  # the owner's uncommitted files, which its branch lacks
    unfilled: tuple[str, ...] = ()
    manual: bool = False
    shares: tuple[Share, ...] = ()  # what each agent did
    handovers: tuple[Handover, ...] = ()  # the last few, oldest first
    handover_count: int = 0
    spent: Spent
    budget: Budget
    attention: Attention | None = None  # what the owner can act on
    needs: tuple[Attention, ...] = ()  # what else waits for the owner
    more_needs: int = 0
    conversation: str | None = None  # the steward's
    turn: str | None = None  # the one that asked for it


def standing(goal: Goal) -> Result:
    if goal.state is GoalState.PAUSED:
        return "failed" if goal.pause and goal.pause.code != Code.PAUSED else "stopped"
    return "unfinished" if goal.ended is None else "done" if goal.state is GoalState.DONE else "cancelled"


def gather(tx: Transaction, goal: Goal, halt: Attention | None = None) -> Report:
    """Read the goal's report as it stands now. `halt` is what has just stopped it."""
    halt = halt or _halt(tx, goal)
    needs = attention.current(tx, "goal = ? AND id <> ?", goal.id, halt.id if halt else "", limit=_NEEDS)
    refused = refusals.latest(tx, goal.id, _REFUSALS)
    of_todos = commands(tx, goal.id, _CHECKS + 1) if goal.state is GoalState.DONE else ()
    checks = list(dict.fromkeys((*evidence.goal_checks(goal), *of_todos)))
    snapshot = _present_snapshot(tx, goal)
    return Report(
        goal=goal.id,
        workspace=goal.workspace,
        objective=one_line(goal.objective, 200),
        result=HALTS[halt.kind] if halt else standing(goal),
        outcome=goal.outcome,
        rounds=tuple(one_line(each.text, 200) for each in goal.rounds[-3:]),
        round=goal.round.number if goal.round else 1,
        reason=halt.text if halt else None,
        summary=goal.summary,
        todos=_todos(tx, goal),
        todo_counts=goal.todos,
        measure=goal.measure,
        tries=tuple(
            Tried(each.number, each.id, each.outcome, each.score, each.against, one_line(each.summary, 60))
            for each in reversed(tries.newest(tx, goal, _TRIES) if goal.measure else [])
        ),
        not_taken_back=_not_taken_back(tx, goal),
        refused=tuple(
            Refused(each.todo, each.turn, one_line(each.summary, 160), _gist(tx, each.failure))
            for each in reversed(refused)
        ),
        refusals=refused[0].of_goal if refused else 0,
        checks=tuple(_check(tx, goal, snapshot, command) for command in checks[:_CHECKS]),
        more_checks=len(checks) > _CHECKS,
        flaky=goal.closing.flaky[:_CHECKS],
        review=_accepting_review(tx, goal),
        facts=() if goal.todos.unfinished else goal.closing.facts,
        files=replace(goal.files, only_copies=spans.only_copies(tx, goal)),
        branch=goal.branch,
        pull=goal.pull,
        moves=goal.moves[-3:],
        move_count=goal.moves[-1].number if goal.moves else 0,
        applied=bool(goal.last_apply and goal.last_apply.kind == "applied"),
        apply_refused=bool(goal.last_apply and goal.last_apply.kind == "refused"),
        discarded=goal.discarded,
        left_out=goal.start.left_out if goal.start else (),
        unfilled=goal.start.unfilled if goal.start else (),
        manual=goal.manual,
        shares=goal.roster.shares[-_CHECKS:],
        handovers=goal.roster.handovers,
        handover_count=goal.roster.handover_count,
        spent=goal.spent,
        budget=goal.budget,
        attention=halt,
        needs=tuple(needs.items),
        more_needs=needs.total - len(needs.items),
        conversation=goal.origin.conversation if goal.origin else None,
        turn=goal.origin.turn if goal.origin else None,
    )


def _halt(tx: Transaction, goal: Goal) -> Attention | None:
    kinds = {GoalState.ACTIVE: "('stall', 'budget')", GoalState.PAUSED: "('paused')"}.get(goal.state)
    return tx.first(Attention, f"goal = ? AND kind IN {kinds} ORDER BY created", goal.id) if kinds else None


def _not_taken_back(tx: Transaction, goal: Goal) -> tuple[int, ...]:
    numbers = tries.not_taken_back(tx, goal.id, _TRIES) if goal.measure else []
    return tuple(numbers) if numbers and not (goal.discarded or spans.stands_undone(tx, goal)) else ()


def _todos(tx: Transaction, goal: Goal) -> tuple[TodoStanding, ...]:
    if goal.todos.total <= _TODOS:
        shown = tx.all(Todo, "goal = ? ORDER BY number", goal.id)
    else:
        room = max(_TODOS - goal.todos.done, _TODOS // 2)
        where = "goal = ? AND state = ? ORDER BY priority, number LIMIT ?"
        shown = [t for state in ("claimed", "open") for t in tx.all(Todo, where, goal.id, state, room)][:room]
        shown = readiness.last_done(tx, goal.id, _TODOS - len(shown)) + shown

    def summary(todo: Todo) -> str | None:
        if todo.state is not TodoState.DONE or not todo.summary:
            return None
        return clip(todo.summary, 1500) if len(shown) == 1 else one_line(todo.summary, 200)

    return tuple(
        TodoStanding(
            todo.id,
            one_line(todo.title, 200),
            todo.state,
            todo.waits if todo.state is TodoState.OPEN else None,
            summary(todo),
            refusals.count_of(tx, todo.id),
            todo.agent,
        )
        for todo in shown
        if not (goal.measure and todo.id in goal.measure.search.lanes)  # its tries tell of those
    )


def _gist(tx: Transaction, failure: str) -> str:
    """Why a finish was refused, without the output that may follow. A phrase stays one where it can."""
    opening: object = tx.recall(failure)
    while isinstance(opening, Phrase) and opening.template.startswith(("{}\n", "{}:")):
        opening = opening.values[0]
    if isinstance(opening, Phrase) and len(opening) <= 400:
        return opening
    return one_line(opening if isinstance(opening, Phrase) else failure.partition("\n")[0], 400)


def _check(tx: Transaction, goal: Goal, snapshot: str | None, command: str) -> CheckStanding:
    if found := evidence.latest(tx, goal.id, snapshot, [command])[0]:
        return CheckStanding(command, "passed" if found.passed else "failed", found.seconds, found.id)
    recent = "SELECT id, passed, command FROM evidence WHERE goal = ? ORDER BY number DESC LIMIT 20"
    for id, passed, ran in tx.rows(recent, goal.id):
        if ran == command:
            return CheckStanding(command, "not_run", 0, id, "passed" if passed else "failed")
    return CheckStanding(command, "not_run")


def _present_snapshot(tx: Transaction, goal: Goal) -> str | None:
    """A check that ran on earlier files says nothing of these."""
    if goal.closing.snapshot:
        return goal.closing.snapshot
    if goal.manual:  # nobody watches its files
        return last.snapshot if (last := evidence.newest(tx, goal.id)) else None
    span = spans.newest_span(tx, goal.id, goal.folder)
    return span.result or span.last if span else goal.start.snapshot if goal.start else None


def _accepting_review(tx: Transaction, goal: Goal) -> Review | None:
    if goal.state is not GoalState.DONE:
        return None
    if (kept := goal.closing.review) and kept.accepted and kept.turn:
        return Review(kept.turn, clip(kept.reasons, 1500), kept.requirements, kept.concerns)
    # Version 0.1 kept only the event.
    last = tx.value("SELECT id FROM turns WHERE goal = ? ORDER BY number DESC LIMIT 1", goal.id)
    for event in tx.all(Event, "turn = ? ORDER BY id DESC LIMIT 10", last):
        if event.kind == EventKind.REVIEW_ACCEPTED:
            return Review(last, one_line(event.data["reasons"], 400))
    return None
