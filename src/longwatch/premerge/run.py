"""A premerge run, for a person or a goal."""

import asyncio
import shlex
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from longwatch.errors import Invalid
from longwatch.home import Home
from longwatch.premerge.base import find_base
from longwatch.premerge.change import Change
from longwatch.premerge.checks import Run, Selection, with_base
from longwatch.premerge.inspection import Inspection, redacted
from longwatch.premerge.proof import prove
from longwatch.premerge.receipts import Receipt, Receipts
from longwatch.premerge.report import CheckResult, Finding, Report, Skipped
from longwatch.premerge.scanner import Scanner
from longwatch.sandbox.commands import CommandResult
from longwatch.text import clip, parse_duration, printable
from longwatch.workspace.git import listed
from longwatch.workspace.patterns import matching
from longwatch.workspace.project import CHECK_TIME, PROJECT_FILE, Project
from longwatch.workspace.repository import Repository

_OUTPUT_SHOWN = 8000  # bytes for each failed check


async def premerge(
    home: Home, folder: Path, base: str | None, project: Project, run: Run, *, proves: str | None = None
) -> Report:
    """Check and scan all that changed since `base`, and store the receipt.

    `run` runs a shell command in `folder`, and ends it when cancelled.
    """
    with TemporaryDirectory(prefix="change-", dir=home.state, ignore_cleanup_errors=True) as scratch:
        attempt = await asyncio.to_thread(_Attempt, home, folder, base, project, Path(scratch))
        root = attempt.change.repository.root

        async def at_root(command: str) -> CommandResult:
            return await run(f"cd {shlex.quote(str(root))} || exit 126\n{command}")

        results = await attempt.selection.run(run if root == folder.resolve() else at_root)
        if proves is not None:
            results.append(await prove(home, attempt.change, proves, project.setup, run))
        return await asyncio.to_thread(attempt.conclude, results)


def time_limit(project: Project) -> float:
    """What `run` should allow any command. Each check's own limit is kept here."""
    return max(map(parse_duration, [CHECK_TIME, *(check.timeout for check in project.checks)]))


class _Attempt:
    """The blocking work before and after the checks."""

    def __init__(self, home: Home, folder: Path, base: str | None, project: Project, scratch: Path) -> None:
        repository = Repository.require(folder)
        repository.require_at_rest()
        found = find_base(repository, base)
        self._receipts = Receipts(home, repository)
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
        if excluded := matching(project.scan.exclude, self.change.files):
            self._notes.append(f"Left out of the scan by scan.exclude: {listed(map(str.encode, excluded))}.")
        self.selection = Selection(project.checks, self.change.files)
        self._scan, self._scanner = project.scan, Scanner(home, project.scan)
        inspection = Inspection(self.change.git, self._scanner, project.scan, found.commit)
        inspection.change(self.change)
        self._findings = inspection.findings

    def conclude(self, results: list[CheckResult]) -> Report:
        change, redact = self.change, self._scanner.redact
        edited = set(self._receipts.differences(self._content, self._receipts.content()))
        self._findings += [
            Finding(listed([path]), 0, "changed-during-run") for path in sorted(edited & change.tracked)
        ]
        if untracked := edited - change.tracked:
            self._notes.append(
                f"The receipt is stale, because {listed(untracked)} changed during the run; "
                "add what checks write to .gitignore."
            )
        found = [redacted(finding, self._scanner) for finding in self._findings]
        findings = [finding for finding in found if finding.reason is None]
        passed = not findings and all(result.passed for result in results)
        summary = redact(_summary(change, results, findings))
        self._receipts.write(
            Receipt(
                base=change.base,
                merge_base=change.merge_base,
                head=change.head,
                content=self._content,
                project=self._project,
                scan=self._scan,
                passed=passed,
                summary=summary,
            )
        )
        return Report(
            passed=passed,
            receipt="failed" if not passed else "stale" if edited else "valid",
            summary=summary,
            base=redact(change.base.name),
            merge_base=change.merge_base,
            commit=change.head,
            uncommitted=change.uncommitted,
            files=[redact(file) for file in change.files],
            checks=[self._redacted(result) for result in results],
            skipped=[Skipped(redact(each.name), redact(each.reason)) for each in self.selection.skipped],
            findings=findings,
            allowed=[finding for finding in found if finding.reason],
            uncovered=[redact(file) for file in self.selection.uncovered],
            notes=[redact(note) for note in self._notes],
        )

    def _redacted(self, result: CheckResult) -> CheckResult:
        # Colour codes could split a secret, and so could clipping: one goes before the scan, one after.
        texts = {name: printable(getattr(result, name)) for name in ("name", "command", "reason", "output")}
        return replace(
            result, **{name: clip(self._scanner.redact(text), _OUTPUT_SHOWN) for name, text in texts.items()}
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
