"""One running turn of any kind, from its start to its single ending."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable

from msgspec.structs import replace

from longwatch.core.base.model import Turn
from longwatch.core.base.values import Problem
from longwatch.core.goals import attempts
from longwatch.core.goals.attempts import Attempt
from longwatch.core.turns import stops, turns
from longwatch.core.turns.turns import INTERRUPTED, Ending
from longwatch.disks import shortage, tells_of_full_disk
from longwatch.errors import Code, LongwatchError, Unavailable
from longwatch.hosts.failures import Failure, HostError
from longwatch.operations.tabs import Tab
from longwatch.runner.context import Context
from longwatch.runner.turn.steps import Steps
from longwatch.tasks import background, log, log_failure
from longwatch.text import storable
from longwatch.texts import Phrase

_USUAL_END = 0.5  # seconds

# What a full disk can look like, by the time that git, a host or a sandbox has reported it.
_SYMPTOMS = (
    Code.SYSTEM,
    Code.FILE_ERROR,
    Code.GIT_FAILED,
    Code.SANDBOX,
    Code.SETUP_FAILED,
    Code(Failure.CRASHED),
)


def problem_of(error: Exception, subject: str) -> Problem:
    """Turn an exception into what a person is told, and log it if the fault is our own."""
    if isinstance(error, LongwatchError):
        return Problem(error.code, storable(error.message))
    if isinstance(error, OSError):
        return Problem(Code.SYSTEM, storable(Phrase("{}; check the folder and the free disk space", error)))
    log.error("%s failed", subject, exc_info=error)
    return Problem(
        Code.INTERNAL, storable(Phrase("longwatch itself failed ({}); please report this", repr(error)))
    )


class Job(ABC):
    def __init__(self, context: Context, turn: Turn) -> None:
        self.context = context
        self.store = context.store
        self.turn = turn
        self.ending = Ending()
        self.steps = Steps(context.transcript, turn)
        self.tab = Tab(context.home, turn.id)
        self.folders: tuple[str | None, ...] = ()  # that it writes in, beside longwatch's own
        self.corrections: asyncio.Queue[str] = asyncio.Queue()  # ids of messages and notes that steer it
        self._aborted = asyncio.get_running_loop().create_future()

    @abstractmethod
    async def work(self) -> None:
        """Do the turn. When this returns or is cancelled, it must have ended what should not outlive it."""

    @abstractmethod
    async def wind_up(self) -> None:
        """Clear up after `work`, however that ended. It is never cancelled."""

    async def end_host(self) -> None:  # noqa: B027
        """Return once the agent's processes are gone. It may be called while `wind_up` runs."""

    async def tidy(self) -> None:  # noqa: B027
        """Remove what is no longer needed, once the ending is stored."""

    async def before_leaving_sandbox(self) -> None:  # noqa: B027
        """Runs when the owner has let one command out of the sandbox, before it starts."""

    def attempt(self) -> Attempt | None:
        """What this turn saw of its goal. It is asked for once, after `wind_up`."""
        return None

    def abort(self) -> None:
        if not self._aborted.done():
            self._aborted.set_result(None)

    def remark(self, *remarks: Problem) -> None:
        self.ending = replace(self.ending, remarks=(*self.ending.remarks, *remarks))

    def fail(self, error: Exception) -> None:
        problem = problem_of(error, self.turn.id)
        if problem.code in _SYMPTOMS:
            if short := shortage(self.context.home, self.context.settings, *self.folders):
                problem = Problem(short.code, short.message)
            elif tells_of_full_disk(problem.message):
                problem = Problem(Code.DISK_FULL, problem.message)
        if self.ending.error is None:
            resets = error.resets if isinstance(error, HostError) else None
            self.ending = replace(self.ending, error=problem, resets=resets)

    async def run(self) -> None:
        work = asyncio.create_task(self._guard(self._begin()))
        await asyncio.wait([work, self._aborted], return_when=asyncio.FIRST_COMPLETED)
        async with background(self._confirm_stop()):
            if work.cancel() or work.cancelled():
                await asyncio.wait([work])
                self.ending = replace(self.ending, error=INTERRUPTED)  # a stored stop overrides this
            await self._guard(self.wind_up())
        await self.context.transcript.flush()
        await self._end()
        self.tab.close()
        await self._guard(self.tidy())

    async def _confirm_stop(self) -> None:
        """Most turns end at once, which confirms their stop. One that has much to save must not delay it."""
        await asyncio.wait([self._aborted])
        await asyncio.sleep(_USUAL_END)
        try:
            await self.end_host()
            await self.context.persist(stops.halt, self.turn)
        except Exception as error:  # the turn's end will confirm it
            log_failure("confirming a stop", error)

    async def _end(self) -> None:
        persist, id = self.context.persist, self.turn.id
        try:
            await persist(attempts.end_goal_turn, id, self.ending, self.attempt())
        except Unavailable:
            raise  # this runner is going, and whoever recovers after it ends the turn
        except Exception as error:
            # What the turn brought can't be stored. It must end all the same, or it would run for ever.
            await persist(attempts.end_goal_turn, id, Ending(error=problem_of(error, id)), None)

    async def _begin(self) -> None:
        # A stop that was stored before this job existed sent its event to nobody.
        await self.store.aread(turns.live, self.turn.id)
        if (short := shortage(self.context.home, self.context.settings)) is None:
            self.context.home.keep_reserve()
        elif self.turn.goal:  # a chat goes ahead, so that the owner can still ask and direct
            raise short
        await self.work()

    async def _guard(self, step: Awaitable[None]) -> None:
        try:
            await step
        except Exception as error:
            self.fail(error)
