"""Taking measurements. Each is a clean run of its own, so that none can leave an answer for the next."""

import asyncio
import fcntl
import os
import shlex
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from longwatch.core.base.lookup import known
from longwatch.core.measures import tries
from longwatch.core.measures.readings import Reading, last_number
from longwatch.errors import Code, Conflict
from longwatch.operations.confining import describe
from longwatch.operations.goal_folder import GoalFolder
from longwatch.operations.tampering import TamperWatch
from longwatch.operations.trials import prepare_trial, show_result
from longwatch.sandbox.commands import CommandResult, run_command
from longwatch.tasks import on_thread
from longwatch.text import clip
from longwatch.texts import Phrase, joined
from longwatch.workspace.layers.result import Result
from longwatch.workspace.layers.trial import trial_of
from longwatch.workspace.trees import File

# Standard error comes last, after a mark, so that the two can be told apart.
_APART = (
    "{{ errors=$(/bin/sh -c -- {} 2>&1 >&3 3>&-); status=$?; }} 3>&1; "
    'printf "\\n{}"; printf %s "$errors" | tail -c 16000; exit $status'
)
_QUEUE_SECONDS = 0.1


class NoNumber(Conflict):
    """`reason` has the command's output, and `cause` only what was wrong with it."""

    def __init__(self, cause: str, output: str = "") -> None:
        super().__init__(Code.NO_NUMBER, cause)
        self.cause, self.printed = cause, output
        self.reason = joined("\n", [Phrase("{}:", cause), clip(output, 3000)]) if output else cause


class Meter:
    """For one turn. Its numbers are in the unit of the goal's start, or else of the first that it reads."""

    def __init__(self, folder: GoalFolder, turn: str) -> None:
        self._folder, self._turn, self._measure = folder, turn, known(folder.goal.measure)
        self.unit = None if self._measure.start is None else self._measure.unit

    async def read(self, result: Result, rewritten: Mapping[bytes, File] = {}) -> float:
        """The files in `rewritten` are shown as new, though they are as the folder has them."""
        folder = self._folder
        await folder.store.awrite(tries.announce_measuring, self._turn)
        mark = os.urandom(8).hex()
        async with trial_of(folder.layer) as trial:
            stacks = await on_thread(show_result, folder, trial, result, rewritten)
            confinement, _ = await prepare_trial(folder, trial, stacks, result)
            command = _APART.format(shlex.quote(self._measure.command), mark)
            ran = await run_command(command, confinement, timeout=folder.goal.budget.check_seconds)
            breach = ran.passed and await TamperWatch(folder, trial, result).breach([command])
        if ran.refusal and ran.refusal.code is not Code.SERVICE_FAILED:
            raise ran.refusal
        if breach:
            raise NoNumber(Phrase("The measure changed protected files as it ran"), breach)
        return self._number(ran, mark)

    def _number(self, ran: CommandResult, mark: str) -> float:
        """A command that fails has no number: the last in a traceback is that of a line."""
        said = describe(ran, self._folder.goal.budget.check_seconds).replace(f"\n{mark}", "").strip()
        if ran.exit_code is None:
            raise NoNumber(Phrase("The measure did not finish"), said)
        if not ran.passed:
            raise NoNumber(Phrase("The measure failed with exit status {}", ran.exit_code), said)
        output, _, errors = ran.output.partition(f"\n{mark}")
        reading: Reading | None = last_number(output, errors)
        if reading is None:
            raise NoNumber(Phrase("The measure printed no number"), said)
        if reading.ambiguous:
            cause = "The measure printed an ambiguous {} (give a decimal a point or a unit, and CSV a header)"
            raise NoNumber(Phrase(cause, reading.ambiguous), said)
        self.unit = reading.unit if self.unit is None else self.unit
        if (value := reading.convert(self.unit)) is None:
            raise NoNumber(Phrase("The measure's last number has another kind of unit than at first"), said)
        return value


@asynccontextmanager
async def alone(folder: GoalFolder) -> AsyncIterator[None]:
    """A goal's tries are judged one at a time, though several runners may have them."""
    with (folder.layer.place / "measuring").open("ab") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await asyncio.sleep(_QUEUE_SECONDS)
        yield
