"""A folder that a goal's work happens in: its confinement, its snapshots and its checks."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from longwatch.core.base.model import Access, ChangedFile, Evidence, Files, Goal
from longwatch.core.goals import evidence, spans
from longwatch.core.goals.evidence import PREMERGE, CheckResult
from longwatch.errors import Code, NotFound
from longwatch.home import Home
from longwatch.operations.changes import close_abandoned
from longwatch.sandbox.commands import CommandResult, run_command
from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.environment import search_path
from longwatch.store.database import Store, store_files
from longwatch.text import format_duration, one_line, storable
from longwatch.texts import Phrase
from longwatch.workspace.patterns import matching, touched_tests
from longwatch.workspace.project import Project
from longwatch.workspace.snapshots import FileChange, Snapshots

_LISTED = 200


def confine(home: Home, owner: str, folder: Path, path: str, access: Access, write: bool) -> Confinement:
    """`owner` is the goal or conversation whose scratch folder it gets."""
    if not folder.is_dir():
        raise NotFound(Code.NO_FOLDER, "the folder {} is gone; put it back, or start again elsewhere", folder)
    return Confinement(
        folder=folder,
        scratch=home.scratch(owner),
        state=home.state,
        work=home.work,
        store=tuple(store_files(home)),
        path=search_path(folder, path),
        write=write,
        network=access.network and not access.guest,
        guest=access.guest,
        allow_write=tuple(map(Path, access.allow_write)) if write and not access.guest else (),
        env=() if access.guest else access.env,
    )


def report_files(changes: Sequence[FileChange]) -> Files:
    def listed(some: Sequence[FileChange]) -> tuple[ChangedFile, ...]:
        return tuple(ChangedFile(change.path, change.status) for change in some[:_LISTED])

    return Files(len(changes), listed(changes), listed(touched_tests(changes)))


def describe(result: CommandResult, limit: float) -> str:
    """A command's output, with what else its reader must know."""
    timed_out = f"[ended at its time limit of {format_duration(limit)}]" if result.timed_out else None
    hint = result.hint and f"[{result.hint}]"
    return storable("\n".join(filter(None, [result.output.rstrip(), timed_out, hint])))


class Verdict(Struct, frozen=True):
    """What the checks said of one snapshot."""

    snapshot: str
    settled: str  # the files once the checks had run: what they wrote is not the agent's change
    failure: str | None = None
    unstartable: Evidence | None = None


class GoalFolder:
    def __init__(self, home: Home, store: Store, goal: Goal, path: Path) -> None:
        self.path = path
        self.snapshots = Snapshots(home, path)
        self.in_span = False
        self._home, self._store, self._goal = home, store, goal

    def confinement(self, write: bool = True) -> Confinement:
        return confine(self._home, self._goal.id, self.path, self._goal.path, self._goal.access, write)

    async def snapshot(self) -> str:
        return await asyncio.to_thread(self.snapshots.take)

    async def recover(self) -> None:
        """Account for what a turn had changed here when its runner died."""
        if abandoned := await self._store.aread(spans.abandoned, str(self.path), self._goal.id):
            await asyncio.to_thread(close_abandoned, self._store, self.snapshots, *abandoned)

    async def open_span(self, turn: str, snapshot: str) -> None:
        """From here on, changes are the agent's."""
        self.in_span = True
        await self._store.awrite(spans.open_span, self._goal.id, turn, str(self.path), snapshot)

    async def discard_span(self) -> None:
        if self.in_span:
            await self._store.awrite(spans.discard_span, str(self.path), self._goal.id)
            self.in_span = False

    async def spans(self) -> list[tuple[str, str]]:
        found = await self._store.aread(spans.list_spans, self._goal.id, str(self.path))
        return [(span.first, span.last) for span in found if span.last]

    async def changes(self) -> list[FileChange]:
        return await asyncio.to_thread(self.snapshots.changes, await self.spans())

    def protection_failure(self, changes: Sequence[FileChange]) -> str | None:
        if touched := matching(self._goal.protect, [change.path for change in changes]):
            names = ", ".join(one_line(path) for path in touched[:20])
            return Phrase("Protected files were changed: {}. Put them back exactly as they were.", names)
        return None

    async def check(
        self,
        commands: Sequence[str],
        snapshot: str,
        todo: str | None,
        turn: str | None,
        every: bool = False,
        agent_wrote: Callable[[], bool] = lambda: False,
    ) -> Verdict:
        """Run the checks in order and store the evidence. Unless `every`, the first failure ends it."""
        if not commands:
            return Verdict(snapshot, snapshot)
        if turn and self._goal.start:
            # A check runs the agent's code, which must not be a way to change what judges it unseen.
            # So its writes are the agent's until they are seen to be harmless, however it is cut short.
            await self.open_span(turn, snapshot)
        failures, unstartable = [], None
        for command in commands:
            await self._store.awrite(evidence.announce, self._goal.id, todo, turn, command)
            result, started = await self._run(command)
            found = await self._store.awrite(evidence.record, self._goal.id, todo, turn, snapshot, result)
            unstartable = unstartable or (None if started else found)
            if not found.passed:
                failures.append(evidence.describe_failure(found))
                if not every:
                    break
        settled, breach = await self._account_for_writes(snapshot, agent_wrote)
        return Verdict(snapshot, settled, "\n\n".join(filter(None, [*failures, breach])) or None, unstartable)

    async def _account_for_writes(
        self, before: str, agent_wrote: Callable[[], bool]
    ) -> tuple[str, str | None]:
        """Gives the files as they then stand, and any breach of their protection."""
        after = await self.snapshot()
        written = (
            await asyncio.to_thread(self.snapshots.changes, [(before, after)]) if after != before else []
        )
        breach = self.protection_failure([change for change in written if change.status != "added"])
        if self._goal.start and (breach or touched_tests(written) or agent_wrote()):
            if self.in_span:
                await self._store.awrite(spans.close_span, str(self.path), after, self._goal.id)
                self.in_span = False
            return after, breach
        if written and self._goal.worktree:  # its branch must hold exactly what was checked
            await asyncio.to_thread(self.snapshots.revert, [(before, after)])
            after = await self.snapshot()
        await self.discard_span()
        return after, None

    async def _run(self, command: str) -> tuple[CheckResult, bool]:
        if command == PREMERGE:
            return await self._premerge(), True
        limit = self._goal.budget.check_seconds
        ran = await run_command(command, self.confinement(), timeout=limit)
        if ran.refusal:
            raise ran.refusal
        exit_code = None if ran.timed_out else ran.exit_code
        return CheckResult(command, ran.passed, exit_code, describe(ran, limit), ran.seconds), ran.started

    async def _premerge(self) -> CheckResult:
        from longwatch.operations.receipts import premerge_check  # its scanner is slow to import

        start = self._goal.start
        project = msgspec.convert(start.project if start else {}, Project)
        return await premerge_check(self._home, self.confinement(), start.commit if start else None, project)
