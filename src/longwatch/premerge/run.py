"""A premerge run, for a person or a goal."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import asdict, replace

from longwatch import deferred
from longwatch.errors import Invalid
from longwatch.home import Home
from longwatch.premerge.base import find_base
from longwatch.premerge.change import Change
from longwatch.premerge.checks import Run, Selection, inside, with_base
from longwatch.premerge.inspection import Inspection, redacted
from longwatch.premerge.proof import prove
from longwatch.premerge.receipts import Receipt, Receipts
from longwatch.premerge.report import CheckResult, Finding, Report, Skipped
from longwatch.premerge.scanner import Scanner
from longwatch.tasks import to_the_end, together
from longwatch.text import clip, parse_duration, printable
from longwatch.workspace.git import listed
from longwatch.workspace.patterns import matching
from longwatch.workspace.project import CHECK_TIME, PROJECT_FILE, Project
from longwatch.workspace.repository import Repository

_OUTPUT_SHOWN = 8000  # bytes for each failed check
_ALLOWING = (
    "If a finding is meant, end its line with `premerge: allow REASON`, or put its file in scan.exclude."
)
_IN_HISTORY = "No edit clears a finding in a commit or the index; the owner must rewrite or restage it."
_NO_ALLOWING = "Only the owner can allow a finding. Remove the text, or use a placeholder or a variable."


async def premerge(
    home: Home,
    folder: Path,
    base: str | None,
    project: Project,
    run: Run,
    *,
    proves: str | None = None,
    in_goal: bool = False,
    shown_at: Path | None = None,
) -> Report:
    """Check and scan all that changed since `base`, and store the receipt.

    `run` runs a shell command, and ends it when cancelled. In a goal the change is an agent's, so it can't
    allow its own findings; and the agent is held meanwhile, so whatever gets written is the checks' doing.
    If `run` shows the repository through a layer, at `shown_at`, the checks take turns to write there.
    """
    await deferred.aadd("scanner")  # the scan itself can't be cancelled
    with TemporaryDirectory(prefix="change-", dir=home.state, ignore_cleanup_errors=True) as scratch:
        work = await asyncio.to_thread(_BlockingWork, home, folder, base, project, Path(scratch), in_goal)
        at_root = inside(shown_at or work.change.repository.root, run)
        scanning = to_the_end(asyncio.to_thread(work.scan))
        if all(check.parallel for check in project.checks):
            results, scanned = await together(work.selection.run(at_root, bool(shown_at)), scanning)
        else:  # a check that is to run alone has no scan beside it either
            scanned = await scanning
            results = await work.selection.run(at_root, bool(shown_at))
        if proves is not None:
            results.append(await prove(home, work.change, proves, project.setup, run))
        return await asyncio.to_thread(work.conclude, results, *scanned)


def time_limit(project: Project) -> float:
    """The time that `run` should allow any command. Each check's own limit is applied here."""
    return max(map(parse_duration, [CHECK_TIME, *(check.timeout for check in project.checks)]))


class _BlockingWork:
    """The blocking work before, beside and after the checks."""

    def __init__(
        self, home: Home, folder: Path, base: str | None, project: Project, scratch: Path, in_goal: bool
    ) -> None:
        self._home, self._in_goal = home, in_goal
        repository = Repository.require(folder)
        repository.require_at_rest()
        found = find_base(repository, base)
        self._receipts = Receipts(home, repository)
        self._receipts.sweep()
        self._content = self._receipts.content()  # first, so that any later edit makes the receipt stale
        self.change = Change(repository, found, scratch)
        self._project, self._notes = project, list[str]()
        if PROJECT_FILE in self.change.files:
            try:
                project = with_base(project, self.change.base_project())
            except Invalid:
                self._notes.append(f"The base's {PROJECT_FILE} can't be read, so only this one's checks ran.")
        if not project.checks:
            self._notes.append("No checks are defined; `longwatch premerge --init` proposes some.")
        if not self.change.files and self.change.head == found.commit:
            self._notes.append(f"HEAD is {found.name} itself; to judge its last commit, add `--base HEAD~`.")
        if excluded := matching(project.scan.exclude, self.change.files):
            self._notes.append(f"Left out of the scan by scan.exclude: {listed(map(str.encode, excluded))}.")
        self.selection = Selection(project.checks, self.change.files)
        self._scan = project.scan

    def scan(self) -> tuple[Scanner, list[Finding]]:
        """Scan the change, reading it from git's objects, which no check's writes alter."""
        change, scanner = self.change, Scanner(self._home, self._scan)
        inspection = Inspection(
            change.git, scanner, self._scan, change.base.commit, new_allowances=not self._in_goal
        )
        inspection.change(change)
        return scanner, inspection.findings

    def conclude(self, results: list[CheckResult], scanner: Scanner, found: list[Finding]) -> Report:
        change, redact, left = self.change, scanner.redact, self._receipts.content()
        contents = (self._content, left) if self._in_goal else (self._content,)
        edited = set(self._receipts.differences(self._content, left))
        if untracked := edited - change.tracked:
            stale = "" if left in contents else ", so the receipt is stale"
            self._notes.append(
                f"{listed(untracked)} changed during the run{stale}; add what checks write to .gitignore."
            )
        if any(finding.reason is None for finding in found):
            self._notes.append(_NO_ALLOWING if self._in_goal else _ALLOWING)
        if any(finding.commit and finding.reason is None for finding in found):
            self._notes.append(_IN_HISTORY)
        rewritten = [Finding(listed([path]), 0, "changed-during-run") for path in edited & change.tracked]
        found = [redacted(finding, scanner) for finding in found + sorted(rewritten, key=lambda f: f.path)]
        findings = [finding for finding in found if finding.reason is None]
        passed = not findings and all(result.passed for result in results)
        summary = redact(_summary(change, results, findings))
        self._receipts.write(
            Receipt(
                base=change.base,
                merge_base=change.merge_base,
                head=change.head,
                tree=change.tree,
                contents=contents,
                project=self._project,
                scan=self._scan,
                passed=passed,
                summary=summary,
            )
        )
        return Report(
            passed=passed,
            receipt="failed" if not passed else "valid" if left in contents else "stale",
            summary=summary,
            base=redact(change.base.name),
            merge_base=change.merge_base,
            commit=change.head,
            uncommitted=change.uncommitted,
            files=[redact(file) for file in change.files],
            checks=[_redacted(result, scanner) for result in results],
            skipped=[Skipped(redact(each.name), redact(each.reason)) for each in self.selection.skipped],
            findings=findings,
            allowed=[finding for finding in found if finding.reason],
            uncovered=[redact(file) for file in self.selection.uncovered],
            notes=[redact(note) for note in self._notes],
        )


def _redacted(result: CheckResult, scanner: Scanner) -> CheckResult:
    # Colour codes could split a secret, and so could clipping: one goes before the scan, one after.
    texts = {name: printable(text) for name, text in asdict(result).items() if isinstance(text, str)}
    return replace(
        result, **{name: clip(scanner.redact(text), _OUTPUT_SHOWN) for name, text in texts.items()}
    )


def _summary(change: Change, results: list[CheckResult], findings: list[Finding]) -> str:
    problems = [f"{result.name} {result.result}" for result in results if not result.passed]
    if findings:
        problems.append(_count(len(findings), "finding"))
    if problems:
        return "; ".join(problems)
    if not change.files:
        return f"the change is empty: nothing differs from {change.base.name}"
    checks, files = _count(len(results), "check"), _count(len(change.files), "changed file")
    return f"{checks} passed on {files}, with no findings"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
