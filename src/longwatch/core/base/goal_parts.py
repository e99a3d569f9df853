"""The values that a goal's row holds about its work."""

from typing import Any, Literal

from msgspec import Struct

from longwatch.core.base.pull_parts import Footing
from longwatch.core.base.values import Problem, Route, Spent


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
    others: tuple[ChangedFile, ...] = ()  # of those kinds or protected, which another agent may have changed
    others_ignored: tuple[str, ...] = ()  # ignored files that one may have changed, caches aside
    only_copies: tuple[str, ...] = ()  # the owner's files that were deleted or replaced, and that git lacks


class Start(Struct, frozen=True):
    """How things stood before any work. Nothing that an agent writes later can alter it."""

    snapshot: str
    checks_passed: bool
    failure: str | None = None
    branch: str | None = None  # of a folder edited in place: "" for none, None if not yet seen
    commit: str | None = None  # the base for `premerge`, or what `base` named
    project: dict[str, Any] = {}  # `longwatch.toml`
    pinned: bool = False  # only `project` counts, since a turn wrote that file in the owner's folder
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
    reached_out: bool = False  # an agent had such access before the owner changed it
    passed: str | None = (
        None  # the terms of the last whole run of the final checks, as `final.passes` has them
    )
    failed_reviews: int = 0
    snapshot: str | None = None  # the one that it ended on
    rewrote_tests: bool = False  # a check that passed had written to tests or protected files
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
    footing: Footing | None = None  # if it works on the goal's pull request
    outside: bool = False  # its text came from GitHub
    afresh: bool = False  # it is lent other files than the round before, and sees nothing that that one left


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
    outside_workers: bool = False  # one has claimed a todo


Outcome = Literal["verified", "reviewed", "undone"]


class Move(Struct, frozen=True, kw_only=True):
    """One apply, undo, redo or discarding of a goal's or a chat's work.

    `refused` is an apply whose checks failed or, if it is not `checked`, whose merge did. `merged` is the
    deletion of a branch whose pull request was merged.
    """

    kind: Literal["applied", "refused", "undone", "redone", "discarded", "merged"]
    number: int = 0  # from 1 in each goal, which keeps only its last moves
    at: float = 0
    folder: str
    branch: str | None = None  # the one that was checked out there, or else the goal's own
    commit: str | None = None  # its newest, before an apply or a discarding
    todo: str | None = None  # if only its work was undone or redone
    files: int = 0  # how many it changed
    checked: bool = False  # the goal's checks ran on the merged files first
    squash: bool = False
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
    snapshot: str | None = None  # of those files; None while the present ones are yet to be measured
    edited: bool = False  # the files have been other than the tries left them
    noisy: bool = False  # the same files have given two numbers
    since: int = 0  # tries before the start was measured, which the files may lack
    gains: int = 0  # kept tries that beat the best
    misses: int = 0  # tries in a row that did not help
    refusals: int = 0  # by a reviewer, since the owner was last asked
    refusal: str | None = None  # the reasons for the last of this round
    confirmed: int | None = None  # the count of tries when the target was last tested
    closed: int | None = None  # and when the goal was last sent to its final checks
    gate: str | None = None  # the question whether to go on
    enough: bool = False  # the answer was to finish
    merges: tuple[int, ...] = ()  # the tries that resolved conflicts with the owner's commits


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
