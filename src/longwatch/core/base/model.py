"""The things that the store holds. A JSON answer is one of these, as it stands."""

from enum import StrEnum
from typing import Any, Generic, Literal, TypeVar

from msgspec import Struct

from longwatch.core.base.money import Cost, Price
from longwatch.errors import Code
from longwatch.store.transaction import Row

T = TypeVar("T")
DEFAULT_PRIORITY = 100
UNATTENDED = "unattended"  # the daily cap that all work shares when nobody is at a terminal for it


class Page(Struct, Generic[T], frozen=True):
    items: list[T]
    total: int


class Problem(Struct, frozen=True):
    code: Code
    message: str


class Agent(Struct, frozen=True, forbid_unknown_fields=True):
    host: str = "codex"
    model: str | None = None
    provider: str | None = None
    effort: str | None = None
    name: str | None = None  # of its table in config.toml

    @property
    def setup(self) -> str:
        return " ".join(filter(None, [self.host, self.model, self.provider, self.effort]))

    @property
    def label(self) -> str:
        """What a person calls it. No two of a goal's agents have the same."""
        return self.name or self.setup

    @property
    def described(self) -> str:
        return f"{self.name} ({self.setup})" if self.name else self.setup


class Access(Struct, frozen=True, forbid_unknown_fields=True):
    write: bool = False  # for a chat; a goal's work always writes
    network: bool = False
    allow_write: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    guest: bool = False  # not the owner's own turn: it sees committed files only
    allow_domain: tuple[str, ...] = ()  # as `core.base.domains` spells them
    allow_port: tuple[int, ...] = ()  # of the machine that runs the turn

    @property
    def reachable(self) -> list[str]:
        """Its domains and ports, for a person."""
        return [*self.allow_domain, *(f"localhost:{port}" for port in self.allow_port)]


class Grant(Struct, frozen=True):
    domains: tuple[str, ...] = ()
    ports: tuple[int, ...] = ()


class Budget(Struct, frozen=True, forbid_unknown_fields=True):
    turns: int = 50
    tokens: int = 5_000_000  # uncached
    seconds: float = 8 * 3600
    turn_seconds: float = 3600
    check_seconds: float = 1800
    dollars: float | None = None


class Spent(Struct, frozen=True):
    turns: int = 0
    tokens: int = 0
    seconds: float = 0
    estimated: int = 0  # how many of the tokens are a guess, because their count was lost
    cost: Cost = Cost()

    @property
    def parts(self) -> dict[str, Any]:
        """By the names that a `Budget` has for them."""
        return {
            "turns": self.turns,
            "tokens": self.tokens,
            "seconds": self.seconds,
            "dollars": self.cost.dollars,
        }

    @property
    def anything(self) -> bool:
        """Whether an agent has been at work. `turns` leaves out those that the provider cut short."""
        return bool(self.turns or self.tokens or self.seconds)


class Route(Struct, frozen=True):
    """Where a reply goes. Only the channel knows what `place` and `request` mean."""

    channel: str
    place: str  # replies to one place go out in order
    request: str | None = None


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


class TodoCounts(Struct, frozen=True):
    open: int = 0
    claimed: int = 0
    done: int = 0
    dropped: int = 0

    @property
    def unfinished(self) -> int:
        return self.open + self.claimed

    @property
    def total(self) -> int:
        return self.unfinished + self.done + self.dropped


class ChangedFile(Struct, frozen=True):
    path: str
    status: Literal["added", "modified", "deleted"]


class Files(Struct, frozen=True):
    """What the goal's turns changed. The lists are cut to a length that a report can hold."""

    total: int = 0
    changed: tuple[ChangedFile, ...] = ()
    tests: tuple[ChangedFile, ...] = ()  # existing tests, or their configuration
    outputs: tuple[str, ...] = ()  # ignored files that are part of the result; a folder ends in a slash
    ignored: tuple[str, ...] = ()  # the other ignored files that were written, caches aside
    kept: str | None = None  # where those are until they are pruned
    install: str | None = None  # what the owner's folder needs, if the dependencies changed
    called: tuple[ChangedFile, ...] = ()  # scripts, data and settings that a check names or calls
    manifests: tuple[ChangedFile, ...] = ()  # and lock files and install scripts
    rules: tuple[ChangedFile, ...] = ()  # what git and other tools ignore, and attributes
    guidance: tuple[ChangedFile, ...] = ()  # what an agent program loads by itself


class Start(Struct, frozen=True):
    """How things stood before any work. Nothing that an agent writes later can alter it."""

    snapshot: str
    checks_passed: bool
    failure: str | None = None
    branch: str | None = None  # of a folder edited in place: "" for none, None if not yet seen
    commit: str | None = None  # the base for `premerge`, or what `base` named
    project: dict[str, Any] = {}  # `longwatch.toml`
    left_out: tuple[str, ...] = ()  # the owner's uncommitted files, which a branch lacks
    unfilled: tuple[str, ...] = ()  # submodules and filtered files whose content a branch could not be given


class OutputsGate(Struct, frozen=True):
    """A question to the owner, whose yes makes these globs outputs."""

    gate: str
    globs: tuple[str, ...]


class Flaky(Struct, frozen=True):
    """A check that has failed on files on which it had passed."""

    command: str
    times: int
    gate: str | None = None  # the last question about it, whose yes makes one pass enough


class Blame(Struct, frozen=True):
    """What the stored snapshots say of a final check that fails."""

    command: str
    since: str  # the evidence of its last pass
    todo: str | None  # whose work broke it; None if it fails without the goal's later work too
    files: tuple[str, ...] = ()  # what that work changed


class Fact(Struct, frozen=True):
    """Something that longwatch saw for itself, and that could make passing checks hollow."""

    kind: str  # a lasting name, for scripts
    text: str  # our own words
    items: tuple[str, ...] = ()  # the files or checks that it is about, whose names an agent may have chosen


class Requirement(Struct, frozen=True):
    text: str
    met: bool


class Concern(Struct, frozen=True):
    text: str
    path: str | None = None
    line: int | None = None  # in the file as the work left it

    @property
    def place(self) -> str:
        return ":".join(str(part) for part in (self.path, self.line) if part)


class Review(Struct, frozen=True):
    """A reviewer's verdict."""

    accepted: bool
    reasons: str
    requirements: tuple[Requirement, ...] = ()
    concerns: tuple[Concern, ...] = ()
    turn: str | None = None


class Closing(Struct, frozen=True):
    """What decides whether a goal whose todos are finished is done, and with which outcome."""

    dropped: bool = False  # an agent dropped a todo of the owner's
    doubts: tuple[str, ...] = ()  # why a review is due
    facts: tuple[Fact, ...] = ()  # as of the last time that every check passed
    review: Review | None = None  # the acceptance that ended the goal, or else the last refusal
    weakened: tuple[str, ...] = ()  # checks that an agent replaced or dropped
    failed_reviews: int = 0
    snapshot: str | None = None  # the one that it ended on
    rewrote_tests: bool = False  # a check that passed had changed existing tests as it ran
    asked: tuple[OutputsGate, ...] = ()
    outputs: str | None = None  # a snapshot of a branch's outputs, for `goal apply`
    flaky: tuple[Flaky, ...] = ()
    blame: Blame | None = None

    @property
    def refusal(self) -> Review | None:
        return self.review if self.review and not self.review.accepted else None


class Plan(Struct, frozen=True):
    """Where a goal with `plan_first` stands. The steps are its todos."""

    todo: str | None = None  # the planner's own
    approach: str = ""  # in its words
    gate: str | None = None  # the one that last showed it
    approved: bool = False


class Round(Struct, frozen=True, kw_only=True):
    """A further round of a goal that had ended."""

    number: int  # from 2
    text: str  # what the owner asked for
    todo: str
    created: float
    after: str  # how the round before it ended: an outcome, or else a state
    summary: str | None = None  # of the round before it
    spent: Spent = Spent()  # before it
    span: int = 0  # the number of the goal's last span before it
    merge: bool = False  # its branch is to take in the owner's commits
    begun: bool = False  # its first turn has made the files ready
    found: Literal["kept", "applied", "undone", "deleted"] = "kept"  # what had become of the earlier work
    conflicts: tuple[str, ...] = ()  # with the owner's commits, until a worker has resolved them


class Headway(Struct, frozen=True):
    """The work since the checks last showed progress, or a reviewer last saw some."""

    turns: int = 0  # that changed files and finished nothing, since a todo was last finished too
    detours: int = 0  # changes of plan, and results that were sent back
    todo: str | None = None  # of the last of those
    doubts: int = 0  # how often in a row a reviewer has seen no progress


class Bench(Struct, frozen=True):
    """One of a goal's agents that is down, or can't work until the owner mends something."""

    agent: str
    problem: Problem
    failures: int  # in a row
    until: float  # when it may be tried again
    set_up_wrongly: bool = False  # perhaps: every one of those turns got as far as asking its model


class Handover(Struct, frozen=True, kw_only=True):
    """A turn that went to another agent than the one before it."""

    at: float
    turn: str
    todo: str | None  # None for a review
    agent: str
    before: str
    why: str


class Share(Struct, frozen=True):
    agent: str
    turns: int = 0
    reviews: int = 0


class Roster(Struct, frozen=True):
    """Which of a goal's agents have done what, and which are out. Each is known by its label."""

    shares: tuple[Share, ...] = ()
    worker: str | None = None  # the latest
    reviewer: str | None = None
    handovers: tuple[Handover, ...] = ()  # the last few, oldest first
    handover_count: int = 0
    benched: tuple[Bench, ...] = ()


Outcome = Literal["verified", "reviewed", "undone"]


class Move(Struct, frozen=True, kw_only=True):
    """One apply, undo, redo or discarding of a goal's work. `refused` is an apply whose checks failed."""

    kind: Literal["applied", "refused", "undone", "redone", "discarded"]
    at: float = 0
    folder: str
    branch: str | None = None  # the one that was checked out there, or else the goal's own
    commit: str | None = None  # its newest, before an apply or a discarding
    todo: str | None = None  # if only its work was undone or redone
    files: int = 0  # how many it changed
    checked: bool = False  # the goal's checks ran on the merged files first
    failure: str | None = None
    todos: tuple[str, ...] = ()  # those that an undo opened again, or a redo closed
    outcome: Outcome | None = None  # the one that an undo took away


class Origin(Struct, frozen=True):
    """Who delegated a goal, and so where its return goes."""

    conversation: str | None = None
    turn: str | None = None
    route: Route | None = None


class Search(Struct, frozen=True):
    """What steers a goal's tries. Only the service reads it."""

    lanes: tuple[str, ...] = ()  # the todos whose turns are tries, one for each worker
    samples: tuple[float, ...] = ()  # the latest of the best files, with the sign that makes lower better
    snapshot: str | None = None  # of those files
    noisy: bool = False  # the same files have given two numbers
    since: int = 0  # tries before the start was measured, which was on another machine
    gains: int = 0  # kept tries that beat the best
    misses: int = 0  # tries in a row that did not help
    refusals: int = 0  # by a reviewer, since the owner was last asked
    confirmed: int | None = None  # the count of tries when the target was last tested
    closed: int | None = None  # and when the goal was last sent to its final checks
    gate: str | None = None  # the question whether to go on
    enough: bool = False  # the answer was to finish


class Measure(Struct, frozen=True):
    """The number that a goal is to make better: the last that `command` prints."""

    command: str
    direction: Literal["minimize", "maximize"]
    target: float | None = None
    start: float | None = None
    best: float | None = None
    unit: str = ""  # of the start, and of every number here
    noise: float = 0  # as a standard deviation
    tries: int = 0
    kept: int = 0
    reached: bool = False  # new measurements have confirmed that the best is at the target
    search: Search = Search()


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
    origin: Origin | None = None
    runner: str | None = None  # the `run` command that has it to itself
    created: float
    ended: float | None = None

    @property
    def round(self) -> Round | None:
        """The present one, unless that is the first."""
        return self.rounds[-1] if self.rounds else None

    @property
    def round_unbegun(self) -> bool:
        return self.round is not None and not self.round.begun

    @property
    def planning(self) -> bool:
        return self.plan_first and not self.plan.approved

    @property
    def discarded(self) -> bool:
        return any(move.kind == "discarded" and self.ended and move.at >= self.ended for move in self.moves)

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
    steady: bool = False  # it ended the repeats that tell a pass from luck
    outdated: bool = False  # of an earlier round, so it verifies nothing now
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
