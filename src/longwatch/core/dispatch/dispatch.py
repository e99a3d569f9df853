"""Handing a runner its next turn, of a chat or of a goal."""

from msgspec import Struct
from msgspec.structs import replace

from longwatch.core.base import workspaces
from longwatch.core.base.actors import SERVICE
from longwatch.core.base.lookup import get
from longwatch.core.base.model import (
    Conversation,
    ConversationSpec,
    Goal,
    GoalState,
    Runner,
    Todo,
    Turn,
    TurnKind,
)
from longwatch.core.base.values import Agent, Problem
from longwatch.core.dispatch import absence, placement, runners
from longwatch.core.goals import decision, goals, leases, monitors, returns, todos
from longwatch.core.goals.agents import handovers
from longwatch.core.goals.agents.lineup import lineup
from longwatch.core.goals.decision import Decision, Reason
from longwatch.core.goals.monitors import Monitor
from longwatch.core.goals.progress import stalls
from longwatch.core.goals.progress.patience import needs_assessing
from longwatch.core.goals.steering import plans, rounds
from longwatch.core.goals.trying import lanes
from longwatch.core.measures import course
from longwatch.core.turns import budgets, conversations, turns
from longwatch.errors import Code
from longwatch.store.transaction import Transaction
from longwatch.texts import Phrase


class Advance(Struct, frozen=True):
    """A turn that has started, or why none has. All empty if the goal is not this runner's to take."""

    turn: Turn | None = None
    wait: Decision | None = None
    idle: bool = False  # none of the goal's turns is running, anywhere
    crowded: bool = False  # another's turn has its folder, so look again when any turn ends
    probes: tuple[Monitor, ...] = ()
    is_try: bool = False  # at the goal's measure


def waiting_chats(tx: Transaction) -> list[str]:
    """Conversations with a message to run, the longest waiting first."""
    return tx.column(
        "SELECT conversation FROM turns AS waiting WHERE state = 'queued' AND NOT EXISTS "
        "(SELECT 1 FROM turns WHERE conversation = waiting.conversation AND state = 'running') "
        "GROUP BY conversation ORDER BY MIN(number)"
    )


def active_goals(tx: Transaction) -> list[str]:
    return tx.column("SELECT id FROM goals WHERE state = 'active' AND NOT manual ORDER BY number")


def needs_other_runner(tx: Transaction, runner_id: str, id: str) -> bool:
    """Whether the conversation's next message came through a channel that this runner lacks."""
    turn = tx.first(Turn, "conversation = ? AND state = 'queued' ORDER BY number", id)
    return bool(turn and turn.route and turn.route.channel not in runners.present(tx, runner_id).channels)


def take_chat_turn(tx: Transaction, runner_id: str, id: str) -> tuple[Turn, Conversation] | None:
    runner, conversation = runners.present(tx, runner_id), get(tx, Conversation, id)
    turn = tx.first(Turn, "conversation = ? AND state = 'queued' ORDER BY number", id)
    if turn is None or conversations.running(tx, id) or needs_other_runner(tx, runner_id, id):
        return None
    if refusal := _refusal(tx, conversation):
        turns.end_turn(tx, turn.id, turns.Ending(error=refusal))
        return None
    placed = placement.place(tx, runner, conversation)
    if placed is None:
        if placement.awaits_machine(tx, conversation):
            _say_it_waits(tx, turn)
        return None
    in_place = placed.access.write and not placed.access.guest and not placed.worktree
    folder = placed.dir if in_place else None
    if folder and turns.writer_of(tx, runner.machine, folder):
        _say_it_waits(tx, turn)
        return None
    return turns.start_turn(tx, turn, runner, folder), tx.update(placed, runner=runner.id)


def advance_goal(tx: Transaction, runner_id: str, id: str) -> Advance:
    runner, goal = runners.present(tx, runner_id), get(tx, Goal, id)
    running = turns.running_turns(tx, id)
    if halt_if_removed(tx, goal):
        goal = get(tx, Goal, id)
    if goal.state is not GoalState.ACTIVE:
        if goal.machine != runner.machine:
            absence.update_items(tx)
        return Advance(wait=decision.hold(tx, goal), idle=not running)
    if goal.manual:
        return Advance()
    placed = placement.place(tx, runner, goal)
    if placed is None:
        placement.awaits_machine(tx, goal)
        return Advance()
    goal = plans.hear_answer(tx, placed) if goal.planning and not running else goal
    if not (goal.todos.total or goal.measure):
        todos.add_todo(tx, SERVICE, id, goal.objective)
    leases.expire(tx, placed)
    probes = tuple(monitors.take_due(tx, id))
    if len(running) >= rounds.workers_now(goal) or any(turn.todo is None for turn in running):
        return Advance(probes=probes)
    if goal.measure and not lanes.steer(tx, get(tx, Goal, id), bool(running)):
        return Advance(probes=probes)
    step = _next_step(tx, get(tx, Goal, id), runner, bool(running))
    return replace(step, probes=probes, idle=not running and step.turn is None)


def halt_if_removed(tx: Transaction, goal: Goal) -> bool:
    """Pause a goal whose workspace was removed before it got a folder. True if it is such a goal."""
    problem = None if goal.dir else workspaces.removal(goal.workspace, "goal")
    if problem:
        goals.halt_goal(tx, goal, problem)
    return problem is not None


def fail_next_message(tx: Transaction, conversation: str, problem: Problem) -> None:
    """End a conversation's next message with this problem, when its turn could not be started."""
    for id in conversations.queued(tx, conversation)[:1]:
        turns.end_turn(tx, id, turns.Ending(error=problem))


def halt_goal(tx: Transaction, id: str, problem: Problem) -> None:
    """Pause a goal with this problem, when its turn could not be started."""
    goals.halt_goal(tx, get(tx, Goal, id), problem)


def _next_step(tx: Transaction, goal: Goal, runner: Runner, busy: bool) -> Advance:
    closing = not goal.todos.unfinished
    unprepared = goal.start is None or goal.folder is None or goal.round_unbegun
    if course.needs_service(tx, goal) or (closing and (unprepared or not goal.closing.doubts)):
        kind, wait = TurnKind.CHECK, decision.hold(tx, goal, spending=False)
    elif closing:
        kind, wait = TurnKind.REVIEW, decision.hold(tx, goal)
    else:
        decided = decision.decide(tx, goal)
        wait, todo = None if decided.todo else decided, decided.todo
        todo = todo and handovers.relieve(tx, goal, todo)
        kind = TurnKind.REPLAN if todo and stalls.is_stalled(todo) else TurnKind.WORK
        kind = TurnKind.PLAN if goal.planning else TurnKind.ASSESS if needs_assessing(goal) else kind
        kind = TurnKind.CHECK if unprepared else kind
    if wait:
        if wait.reason is Reason.BUDGET and not busy and not budgets.flag_daily_cap(tx, goal.pool):
            returns.halt(tx, goal, "budget", goal.id, Phrase("{}: {}", goal.id, wait.detail))
        return Advance(wait=wait)
    working = kind in (TurnKind.WORK, TurnKind.REPLAN, TurnKind.PLAN)
    if busy and not working:
        return Advance()
    folder = None if goal.worktree else goal.dir
    if folder and (writer := turns.writer_of(tx, runner.machine, folder)):
        return Advance(
            wait=Decision(None, Reason.CLAIMED, Phrase("turn {} is writing in {}", writer, folder)),
            crowded=True,
        )
    if working and todo:
        turn = _work_turn(tx, goal, todo, kind, runner)
    elif kind is TurnKind.CHECK:
        turn = turns.queue_turn(tx, kind, goal=goal.id, requester=SERVICE.name)
    else:
        turn = _review_turn(tx, goal, kind)
    if working:  # the agent may change what no snapshot holds, so no earlier pass or doubt stands
        tx.update(
            goal,
            spent=replace(goal.spent, turns=goal.spent.turns + 1),
            closing=replace(goal.closing, doubts=(), passed=None),
        )
    return Advance(turn=turns.start_turn(tx, turn, runner, folder), is_try=working and bool(goal.measure))


def _work_turn(tx: Transaction, goal: Goal, todo: Todo, kind: TurnKind, runner: Runner) -> Turn:
    """Queue a turn on a todo. It continues the todo's conversation, unless that is another agent's."""
    choice = handovers.choose(tx, goal, todo)
    agent, conversation = choice.agent, todo.conversation
    earlier = get(tx, Conversation, conversation) if conversation else None
    if earlier and _continues(goal, earlier, agent):
        tx.update(earlier, agent=agent, access=goal.access)
    else:
        conversation = _new_conversation(tx, goal, agent)
    stalled = () if kind is TurnKind.REPLAN else todo.stalled  # a new plan is a new start for every agent
    todo = tx.update(todo, conversation=conversation, agent=agent.label, stalled=stalled)
    turn = turns.queue_turn(
        tx,
        kind,
        goal=goal.id,
        todo=todo.id,
        conversation=conversation,
        requester=SERVICE.name,
        agent=agent.label,
    )
    handovers.record(tx, turn, choice)
    leases.grant(
        tx, todo, f"{agent.label if goal.fallback else agent.name or agent.host} on {runner.machine}", turn.id
    )
    return turn


def _review_turn(tx: Transaction, goal: Goal, kind: TurnKind) -> Turn:
    choice = handovers.choose(tx, goal, None)
    conversation = _new_conversation(tx, goal, choice.agent)
    turn = turns.queue_turn(
        tx, kind, goal=goal.id, conversation=conversation, requester=SERVICE.name, agent=choice.agent.label
    )
    handovers.record(tx, turn, choice)
    return turn


def _continues(goal: Goal, earlier: Conversation, agent: Agent) -> bool:
    """A history outlives the owner's change of model, but no fallback is handed another agent's."""
    edited = agent == goal.agent and earlier.agent not in lineup(goal) and earlier.agent.host == agent.host
    return earlier.machine == goal.machine and (earlier.agent == agent or edited)


def _new_conversation(tx: Transaction, goal: Goal, agent: Agent) -> str:
    spec = ConversationSpec(
        kind="goal",
        door="goal",
        workspace=goal.workspace,
        dir=goal.dir,
        machine=goal.machine,
        agent=agent,
        access=goal.access,
    )
    return conversations.start_conversation(tx, SERVICE, spec, goal.id).id


def _say_it_waits(tx: Transaction, turn: Turn) -> None:
    if not tx.value("SELECT 1 FROM events WHERE turn = ? AND kind = 'turn.waiting'", turn.id):
        turns.leave_queued(tx, turn)


def _refusal(tx: Transaction, conversation: Conversation) -> Problem | None:
    removal = workspaces.removal(conversation.workspace, "conversation")
    if removal and (conversation.dir is None or conversation.access.guest):
        return removal
    shortage = budgets.flag_daily_cap(tx, conversation.pool)
    return Problem(Code.BUDGET, shortage.detail) if shortage else None
