"""Running a goal's checks in a sandbox, and storing the evidence."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from longwatch.core.base.lookup import known
from longwatch.core.base.model import Evidence, Goal
from longwatch.core.goals import evidence
from longwatch.core.goals.evidence import HIDDEN, PREMERGE, CheckResult
from longwatch.core.goals.final import luck
from longwatch.errors import Code
from longwatch.home import Home
from longwatch.operations.confining import describe
from longwatch.sandbox.commands import run_command
from longwatch.sandbox.confinement import Confinement
from longwatch.store.database import Store
from longwatch.store.transaction import Transaction
from longwatch.texts import joined
from longwatch.workspace.folders import Entry
from longwatch.workspace.project import Project

Amend = Callable[[CheckResult], Awaitable[CheckResult]]


class Verdict(Struct, frozen=True):
    """What the checks said of one snapshot."""

    snapshot: str
    failure: str | None = None
    failed: Evidence | None = None  # the first
    unstartable: Evidence | None = None
    built: Mapping[bytes, Entry] = {}  # the outputs that they made
    touched: Sequence[bytes] = ()  # by the owner as they ran, so that they passed on no known snapshot
    seconds: Mapping[str, float] = {}  # that each check took


class Checker(Struct, frozen=True):
    """For one todo's finish or, with none, for the goal."""

    home: Home
    store: Store
    goal: Goal
    todo: str | None
    turn: str | None
    survey: bool = False  # only see how things stand, and so go on after a failure
    hidden: Callable[[], Awaitable[CheckResult]] | None = None  # runs those, where the others ran

    async def run(
        self,
        commands: Sequence[str],
        snapshot: str,
        confinement: Confinement,
        folder: Path | None = None,
        amend: Amend | None = None,
        between: Callable[[], Awaitable[None]] | None = None,
        disturbed: Callable[[], Awaitable[object]] | None = None,
    ) -> Verdict:
        """`folder` holds the files on this machine. `amend` sees each result before it is stored.

        `disturbed` says whether the owner has written to the files meanwhile: a failure is then no flake.
        """
        seconds: dict[str, float] = {}
        failed, unstartable, about = [], None, (self.goal.id, self.todo, self.turn)
        for number, command in enumerate(commands):
            if number and between:
                await between()
            await self.store.awrite(evidence.announce, *about, command)
            result, started = await self._run(command, confinement, folder or Path(known(self.goal.folder)))
            result = await amend(result) if amend else result
            may_flake = not (result.passed or (disturbed and await disturbed()))
            found = await self.store.awrite(self._record, snapshot, result, may_flake)
            seconds[command] = found.seconds
            unstartable = unstartable or (None if started else found)
            if not found.passed:
                failed.append(found)
                if not self.survey:
                    break
        failure = joined("\n\n", map(evidence.describe_failure, failed)) or None
        return Verdict(snapshot, failure, next(iter(failed), None), unstartable, seconds=seconds)

    def _record(self, tx: Transaction, snapshot: str, result: CheckResult, may_flake: bool) -> Evidence:
        found = evidence.record(tx, self.goal.id, self.todo, self.turn, snapshot, result, self.survey)
        return luck.notice_flake(tx, found) if may_flake else found

    async def _run(self, command: str, confinement: Confinement, folder: Path) -> tuple[CheckResult, bool]:
        if command == HIDDEN:
            return await known(self.hidden)(), True
        if command == PREMERGE:
            from longwatch.operations.receipts import premerge_check  # its scanner is slow to import

            start = self.goal.start
            project = msgspec.convert(start.project if start else {}, Project)
            return await premerge_check(
                self.home, folder, confinement, start.commit if start else None, project
            ), True
        limit = self.goal.budget.check_seconds
        ran = await run_command(command, confinement, timeout=limit)
        # Once work has begun, a service may have failed on the agent's code, which the agent can mend.
        if ran.refusal and not (ran.refusal.code is Code.SERVICE_FAILED and self.goal.start):
            raise ran.refusal
        exit_code = None if ran.timed_out else ran.exit_code
        return CheckResult(command, ran.passed, exit_code, describe(ran, limit), ran.seconds), ran.started
