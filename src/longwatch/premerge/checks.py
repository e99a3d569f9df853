"""Choosing the checks that a change calls for, and running them."""

import asyncio
import shlex
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from longwatch.premerge.report import CheckResult, Skipped
from longwatch.sandbox.commands import CommandResult
from longwatch.sandbox.environment import search_path
from longwatch.text import parse_duration
from longwatch.workspace.patterns import matching
from longwatch.workspace.project import PROJECT_FILE, Check, Project

Run = Callable[[str], Awaitable[CommandResult]]


def inside(folder: Path, run: Run) -> Run:
    """Runs commands in `folder`, with that project's own tools first on PATH, as a goal has them."""
    enter = f"cd {shlex.quote(str(folder))} || exit 126; PATH={shlex.quote(search_path(folder, ''))}:$PATH; "

    async def run_inside(command: str) -> CommandResult:
        # The shell would let a script pass on its last line alone.
        return await run(enter + ("set -e; " if "\n" in command.strip() else "") + command)

    return run_inside


def with_base(project: Project, base: Project) -> Project:
    """Add the base's checks and scan rules to the project's, so that a change can't drop them."""
    commands, names = {check.run for check in project.checks}, {check.name for check in project.checks}
    dropped = tuple(
        replace(check, name=f"{check.name} (base)") if check.name in names else check
        for check in base.checks
        if check.run not in commands
    )
    scan = project.scan
    changed = {
        f"{name} (base)": rule
        for name, rule in base.scan.patterns.items()
        if scan.patterns.get(name, rule) != rule
    }
    scan = replace(
        scan,
        internal_hosts=(*scan.internal_hosts, *base.scan.internal_hosts),
        patterns=base.scan.patterns | changed | scan.patterns,
        sign_off=scan.sign_off or base.scan.sign_off,
    )
    return replace(project, checks=project.checks + dropped, scan=scan)


class Selection:
    def __init__(self, checks: Sequence[Check], files: list[str]) -> None:
        self.chosen: list[tuple[Check, str]] = []  # each with the reason
        self.skipped: list[Skipped] = []
        covered = {PROJECT_FILE}
        for check in checks:
            matched = matching(check.paths, files) if check.paths else []
            covered.update(matched)
            if check.paths is None:
                self.chosen.append((check, "it always runs"))
            elif matched:
                more = f" and {len(matched) - 1:,} more" if len(matched) > 1 else ""
                self.chosen.append((check, f"{matched[0]}{more} changed"))
            elif PROJECT_FILE in files:
                self.chosen.append((check, f"{PROJECT_FILE} changed"))
            else:
                self.skipped.append(Skipped(check.name, f"no changed file matches {', '.join(check.paths)}"))
        # A check without paths makes no claim about any one file.
        self.uncovered = [file for file in files if file not in covered]

    async def run(self, run: Run, one_by_one: bool = False) -> list[CheckResult]:
        async with asyncio.TaskGroup() as group:
            tasks = {
                check: group.create_task(run_check(check, why, run))
                for check, why in self.chosen
                if check.parallel and not one_by_one
            }
        return [await (tasks.get(check) or run_check(check, why, run)) for check, why in self.chosen]


async def run_check(check: Check, reason: str, run: Run) -> CheckResult:
    began = time.monotonic()
    try:
        async with asyncio.timeout(parse_duration(check.timeout)):
            result = await run(check.run)
    except TimeoutError:
        result = CommandResult(exit_code=None, output="", seconds=time.monotonic() - began, timed_out=True)
    return CheckResult(
        name=check.name,
        passed=result.passed,
        command=check.run,
        reason=reason,
        result=ending(result),
        seconds=round(result.seconds, 2),
        output="" if result.passed else result.output,
    )


def ending(result: CommandResult) -> str:
    if result.passed:
        return "passed"
    if result.timed_out:
        how = "timed out"
    else:
        how = f"failed with status {result.exit_code}" if result.started else "could not start"
    return f"{how}; {result.hint}" if result.hint else how
