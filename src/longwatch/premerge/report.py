"""What a premerge run found. Every text in it has been through the boundary scan."""

from typing import Literal

from msgspec import Struct

State = Literal["valid", "stale", "failed", "missing"]


class Finding(Struct, frozen=True):
    path: str  # a file, or "commit message"
    line: int  # 0 when it is about the whole file
    rule: str
    commit: str | None = None  # where text that is not in the files stands: a commit, "history" or "staged"
    reason: str | None = None  # why the line is allowed


class CheckResult(Struct, frozen=True, kw_only=True):
    name: str
    passed: bool
    command: str
    reason: str  # why it ran
    result: str  # how it ended
    seconds: float
    output: str = ""  # kept for a failure, which for a proof is the one on the base


class Skipped(Struct, frozen=True):
    name: str
    reason: str


class Report(Struct, frozen=True, kw_only=True):
    passed: bool
    receipt: State  # stale after a pass if a new file appeared during the run
    summary: str
    base: str
    merge_base: str
    commit: str
    uncommitted: bool  # whether what was tested differs from `commit`
    files: list[str]
    checks: list[CheckResult]
    skipped: list[Skipped]
    findings: list[Finding]
    allowed: list[Finding]
    uncovered: list[str]
    notes: list[str]


class Verdict(Struct, frozen=True):
    state: State
    summary: str
    findings: tuple[Finding, ...] = ()
    uncommitted: bool = False  # of a valid receipt: HEAD is not what was tested

    def passes(self, committed: bool) -> bool:
        """Whether the receipt holds: for HEAD itself if `committed`, or else for the files as they are."""
        return self.state == "valid" and not (committed and self.uncommitted)
