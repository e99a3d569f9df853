"""The whole picture: what needs the owner, then what runs, then what waits and why."""

from msgspec import Struct

from longwatch.core.base import attention, outbox
from longwatch.core.base.attention import Attention
from longwatch.core.base.goal_parts import TodoCounts
from longwatch.core.base.lookup import PAGE, get, window
from longwatch.core.base.model import Conversation, Goal, Runner, Todo, Turn, TurnKind
from longwatch.core.base.money import Cost
from longwatch.core.base.values import Budget, Page, Spent
from longwatch.core.dispatch import placement, runners
from longwatch.core.goals import decision
from longwatch.core.goals.decision import Decision, Reason
from longwatch.core.goals.owners import moves
from longwatch.core.goals.owners.moves import Moved
from longwatch.core.turns import turns
from longwatch.store.transaction import Transaction
from longwatch.text import one_line
from longwatch.texts import Action, Phrase, joined
from longwatch.texts.actions import Do


class Running(Struct, frozen=True):
    turn: str
    kind: TurnKind
    goal: str | None
    todo: str | None
    conversation: str | None
    title: str
    host: str | None
    model: str | None
    provider: str | None  # the one in effect, as the host reported it
    machine: str | None
    started: float | None
    tokens: int
    stopping: bool
    agent: str | None = None  # its name in config.toml
    cost: Cost = Cost()


class Waiting(Struct, frozen=True):
    goal: str
    objective: str
    reason: Reason
    detail: str
    until: float | None
    todos: TodoCounts
    spent: Spent
    budget: Budget


class Status(Struct, frozen=True):
    attention: Page[Attention]
    running: list[Running]
    waiting: Page[Waiting]
    undelivered: int
    runners: list[Runner]
    moved: list[Moved] = []  # applied, undone or redone in the last day


def status(tx: Transaction, limit: int | None = PAGE) -> Status:
    present = runners.list_runners(tx)
    at_work = f"SELECT number FROM goals WHERE id IN ({turns.GOALS_AT_WORK})"
    idle = f"FROM goals WHERE state IN ('active', 'paused') AND number NOT IN ({at_work})"  # all in one index
    listed = f"SELECT number {idle} ORDER BY number DESC {window(limit)}"
    newest = tx.all(Goal, f"number IN ({listed}) ORDER BY number DESC")
    return Status(
        attention=attention.list_attention(tx, limit),
        running=[_running(tx, turn) for turn in turns.running_turns(tx)],
        waiting=Page([_waiting(tx, goal, present) for goal in newest], tx.value(f"SELECT COUNT(*) {idle}")),
        undelivered=outbox.list_undelivered(tx, 0).total,
        runners=present,
        moved=moves.lately(tx),
    )


def why_waiting(tx: Transaction, goal: Goal, present: list[Runner] | None = None) -> Decision:
    """Why a goal is not running, including what must happen before work that is due can start."""
    decided = decision.decide(tx, goal)
    if decided.reason not in (Reason.READY, Reason.EMPTY) or turns.running_turns(tx, goal.id):
        return decided
    if goal.manual:
        hint = Phrase(
            "{}; {}",
            decided.detail,
            Action(
                Phrase("a worker of yours can take it"), "take it with `longwatch todo claim {}`", goal.id
            ),
        )
        return Decision(decided.todo, decided.reason, hint) if decided.todo else decided
    present = runners.list_runners(tx) if present is None else present
    return Decision(decided.todo, Reason.READY, _missing_runner(tx, goal, present))


def _missing_runner(tx: Transaction, goal: Goal, present: list[Runner]) -> str:
    up = [each for each in present if each.expires > tx.now and (each.serving or each.id == goal.runner)]
    machines = placement.machines_for(tx, goal)
    there = [each for each in up if each.machine in machines]
    if any(goal.machine or placement.has_hosts(each, goal) for each in there):
        return Phrase("it waits for a free host, or for its folder")
    if there:
        return Phrase(
            "no runner with workspace {} has its host; install that, or start one that has", goal.workspace
        )
    names = (Phrase(" or {}", name) if index else name for index, name in enumerate(machines))
    where = joined("", names) or Phrase("any machine with its workspace")
    message = "no runner is up on {}; {}"
    detail = Phrase(
        message,
        where,
        Action(
            Phrase("start longwatch there"),
            "start `longwatch serve` or `longwatch run --goal {}` there",
            goal.id,
        ),
    )
    several = up or tx.value("SELECT 1 FROM attention WHERE kind = 'machine'")
    if several and goal.machine:
        return Phrase(
            "{}, or {}", detail, Action(Do.RESTART, "move it with `longwatch goal restart {}`", goal.id)
        )
    return detail


def _waiting(tx: Transaction, goal: Goal, present: list[Runner]) -> Waiting:
    why = why_waiting(tx, goal, present)
    objective = one_line(goal.objective, 200)
    return Waiting(goal.id, objective, why.reason, why.detail, why.until, goal.todos, goal.spent, goal.budget)


def _running(tx: Transaction, turn: Turn) -> Running:
    conversation = get(tx, Conversation, turn.conversation) if turn.conversation else None
    if turn.todo:
        title = get(tx, Todo, turn.todo).title
    else:
        title = get(tx, Goal, turn.goal).objective if turn.goal else turn.input
    return Running(
        turn=turn.id,
        kind=turn.kind,
        goal=turn.goal,
        todo=turn.todo,
        conversation=turn.conversation,
        title=one_line(title, 200),
        host=conversation.agent.host if conversation else None,
        model=turn.model,
        provider=conversation.session.provider if conversation and conversation.session else None,
        machine=turn.machine,
        started=turn.started,
        tokens=turn.tokens,
        cost=turn.cost,
        stopping=turn.stop is not None,
        agent=conversation.agent.name if conversation else None,
    )
