"""The rows that the store holds. A JSON answer is one of these, as it stands."""

from enum import StrEnum
from typing import Literal

from msgspec import Struct

from longwatch.core.base.goal_parts import (
    Closing,
    Files,
    Headway,
    Measure,
    Move,
    Origin,
    Outcome,
    Plan,
    Roster,
    Round,
    Start,
    TodoCounts,
)
from longwatch.core.base.money import Cost, Price
from longwatch.core.base.pull_parts import Pull
from longwatch.core.base.values import Access, Agent, Budget, Grant, Problem, Route, Spent
from longwatch.store.transaction import Row

DEFAULT_PRIORITY = 100
UNATTENDED = "unattended"  # the daily cap that all work shares when nobody is at a terminal for it


class Workspace(Row, frozen=True, kw_only=True):
    table = "workspaces"
    id: str  # its name
    agent: Agent = Agent()
    fallback: tuple[Agent, ...] = ()
    checks: tuple[str, ...] = ()  # of the goals there that name none
    access: Access = Access()
    steward: bool = True


class Folder(Row, frozen=True, kw_only=True):
    table = "folders"
    workspace: str
    machine: str
    dir: str
    path: str


class GoalState(StrEnum):
    ACTIVE = "active"
    PAUSED = "paused"
    DONE = "done"
    CANCELLED = "cancelled"


class TodoState(StrEnum):
    OPEN = "open"
    CLAIMED = "claimed"
    DONE = "done"
    DROPPED = "dropped"


class GoalSpec(Row, frozen=True, kw_only=True):
    """What the owner asks for. With a workspace and no `dir`, any machine that has it may take the goal."""

    objective: str
    checks: tuple[str, ...] = ()
    always: tuple[str, ...] = ()  # checks that must pass after every todo too
    protect: tuple[str, ...] = ()
    hidden: str | None = None  # the id of its hidden checks, whose commands are stored apart
    hide: tuple[str, ...] = ()  # paths that only those see
    outputs: tuple[str, ...] = ()  # globs of ignored files that are part of the result
    measure: Measure | None = None
    workspace: str | None = None
    dir: str | None = None
    path: str = ""  # the PATH that it was asked from
    machine: str | None = None
    agent: Agent = Agent()
    reviewer: Agent | None = None
    fallback: tuple[Agent, ...] = ()  # who takes over, in order, from an agent that is out or has stalled
    access: Access = Access()
    budget: Budget = Budget()
    workers: int = 1
    worktree: bool = False  # work on a branch of its own, not in `dir` itself
    base: str | None = None  # the branch, tag or commit that it starts from, if not HEAD
    review: bool = False  # whether or not anything is in doubt. `Settings.review` is the owner's default
    premerge: bool = False
    manual: bool = False
    plan_first: bool = False  # no work starts until the owner has approved a plan
    pr: bool = False  # open a pull request when it is done
    issue: str | None = None  # the URL of the one whose text is in the objective
    pool: str | None = UNATTENDED  # the daily cap that it counts against


class Goal(GoalSpec, frozen=True, kw_only=True):
    table = "goals"
    id: str
    number: int
    state: GoalState = GoalState.ACTIVE
    outcome: Outcome | None = None
    pause: Problem | None = None  # why it is paused
    summary: str | None = None
    spent: Spent = Spent()
    todos: TodoCounts = TodoCounts()
    files: Files = Files()
    folder: str | None = None  # `dir`, or its worktree once there is one
    branch: str | None = None  # where a worktree's result is
    start: Start | None = None
    closing: Closing = Closing()
    plan: Plan = Plan()
    rounds: tuple[Round, ...] = ()
    headway: Headway = Headway()
    roster: Roster = Roster()
    moves: tuple[Move, ...] = ()  # the last few, oldest first
    moved: float | None = None  # when the newest was made
    pull: Pull | None = None
    followed: bool = False  # the service is to open its pull request, or to watch it
    origin: Origin | None = None
    runner: str | None = None  # the `run` command that has it to itself
    created: float
    ended: float | None = None

    @property
    def round(self) -> Round | None:
        """The present one, unless that is the first."""
        return self.rounds[-1] if self.rounds else None

    @property
    def round_number(self) -> int:
        return len(self.rounds) + 1

    @property
    def heard_github(self) -> bool:
        """Whether any of its agents' words may come from others' text there."""
        return bool(self.issue) or any(each.outside for each in self.rounds)

    @property
    def round_unbegun(self) -> bool:
        return self.round is not None and not self.round.begun

    @property
    def planning(self) -> bool:
        return self.plan_first and not self.plan.approved

    @property
    def abandoned(self) -> bool:
        """Its branch was discarded, and none of its work had been applied."""
        merged = self.pull and self.pull.state == "merged"
        return self.discarded and not (merged or (self.last_apply and self.last_apply.kind == "applied"))

    @property
    def discarded(self) -> bool:
        deletions = (move for move in self.moves if move.kind in ("discarded", "merged"))
        return any(self.ended and move.at >= self.ended for move in deletions)

    @property
    def last_apply(self) -> Move | None:
        """What brought its finished work to the owner's checkout or, failing that, the last try."""
        tries = [
            m for m in self.moves if m.kind in ("applied", "refused") and self.ended and m.at >= self.ended
        ]
        return next(reversed([move for move in tries if move.files] or tries), None)


class Todo(Row, frozen=True, kw_only=True):
    table = "todos"
    id: str
    number: int
    goal: str
    title: str
    details: str = ""
    state: TodoState = TodoState.OPEN
    waits: Literal["gate", "monitor", "dependency"] | None = None
    priority: int = DEFAULT_PRIORITY
    checks: tuple[str, ...] = ()  # the owner's
    check_once: tuple[str, ...] = ()  # those of them that are not run again at the end of the goal
    mending: bool = False  # it was finished, and given back because its work broke a check
    agent_checks: tuple[str, ...] = ()
    author: str = "owner"
    planner: str | None = None  # the turn that added it, and until whose end no worker takes it
    holder: str | None = None
    agent: str | None = None  # the label of the last that worked on it
    stalled: tuple[str, ...] = ()  # and of those that it was taken from, since it was last replanned
    conversation: str | None = None
    summary: str | None = None
    failure: str | None = None
    idle_turns: int = 0
    same_failures: int = 0
    created: float
    ended: float | None = None

    @property
    def lasting_checks(self) -> tuple[str, ...]:
        return tuple(check for check in self.checks if check not in self.check_once)


class Gate(Row, frozen=True, kw_only=True):
    table = "gates"
    id: str
    number: int
    goal: str
    question: str
    options: tuple[str, ...] = ()
    state: Literal["open", "answered", "withdrawn"] = "open"
    whole_goal: bool = False
    answer: str | None = None
    by_agent: bool = False  # the question is an agent's own
    grants: Grant | None = None  # what a plain yes allows the goal
    created: float
    ended: float | None = None


class Evidence(Row, frozen=True, kw_only=True):
    table = "evidence"
    id: str
    number: int
    goal: str
    todo: str | None
    turn: str | None
    command: str
    snapshot: str
    passed: bool
    exit_code: int | None  # None after a time-out
    output: str
    seconds: float
    survey: bool = False  # it ran to see how things stand, and no finish rested on it
    flaky: bool = False  # it failed after a pass on the same files
    outdated: bool = False  # of an earlier round or another sandbox, so it verifies nothing now
    created: float


class HostSession(Struct, frozen=True):
    """A conversation as its host knows it, with the model and provider in effect."""

    id: str
    model: str | None = None
    provider: str | None = None
    exact_usage: bool = True


class ConversationSpec(Row, frozen=True, kw_only=True):
    kind: Literal["chat", "steward", "goal"] = "chat"
    door: str = "cli"
    workspace: str | None = None
    dir: str | None = None
    path: str = ""
    machine: str | None = None  # once it has had a turn, the one that holds its host's history
    worktree: bool = False  # write on a branch of its own, not in `dir` itself
    agent: Agent = Agent()
    access: Access = Access()
    pool: str | None = None


class Conversation(ConversationSpec, frozen=True, kw_only=True):
    table = "conversations"
    id: str
    number: int
    title: str = ""
    goal: str | None = None
    branch: str | None = None
    moves: tuple[Move, ...] = ()  # the last few, oldest first
    session: HostSession | None = None
    runner: str | None = None  # the one that keeps its host alive
    created: float
    updated: float


class TurnKind(StrEnum):
    CHAT = "chat"
    WORK = "work"
    REPLAN = "replan"
    PLAN = "plan"  # read-only, for the owner to approve
    ASSESS = "assess"  # a reviewer says whether the work is getting anywhere
    REVIEW = "review"
    CHECK = "check"  # the service prepares or verifies a goal: no agent, and no charge
    RETURN = "return"  # a delegation's result, entered in the steward's conversation with no model call


class TurnState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    COMPLETED = "completed"
    STOPPED = "stopped"
    FAILED = "failed"


class Turn(Row, frozen=True, kw_only=True):
    """One run of an agent on one input. It runs at most once, so its id fences out a runner that lost it."""

    table = "turns"
    id: str
    number: int
    kind: TurnKind
    state: TurnState
    conversation: str | None = None
    goal: str | None = None
    todo: str | None = None
    requester: str = "owner"
    route: Route | None = None
    input: str = ""
    attachments: tuple[str, ...] = ()
    text: str = ""  # the agent's answer
    files: tuple[str, ...] = ()  # sent with the answer
    error: Problem | None = None
    refused: bool = False  # its last finish was, or the work that it judged
    remarks: tuple[Problem, ...] = ()  # what the service has to say beside the answer
    joins: str | None = None  # the running turn that this message is a correction to
    stop: str | None = None
    runner: str | None = None
    machine: str | None = None
    folder: str | None = None  # the one that it has to itself
    agent: str | None = None  # its label, in a goal
    model: str | None = None
    tokens: int = 0
    estimated: int = 0  # as in `Spent`
    price: Price | None = None  # of its model, if that is known
    cost: Cost = Cost()
    seconds: float = 0
    sent: float  # when it was written, by the clock of the door that it came through
    started: float | None = None
    ended: float | None = None


class Runner(Row, frozen=True, kw_only=True):
    """A process that takes turns. Its lease, which `expires`, covers all the work that it holds."""

    table = "runners"
    id: str
    machine: str
    pid: int
    born: float  # the process's start time, which tells it from a later one with the same pid
    serving: bool
    hosts: tuple[str, ...]
    channels: tuple[str, ...] = ()
    seen: float
    expires: float
