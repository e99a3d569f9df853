"""A turn of a goal with a measure: one try, which reaches the folder only if it is kept."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Goal, Todo
from longwatch.core.goals import setbacks
from longwatch.core.goals.attempts import Finished, Unfinished
from longwatch.core.goals.steering import rounds
from longwatch.core.goals.trying import lanes
from longwatch.core.measures import tries
from longwatch.core.measures.tries import Finding, Try
from longwatch.core.measures.words import OUTCOMES
from longwatch.core.turns import turns
from longwatch.hosts.protocol import ToolResult
from longwatch.operations.goal_folder import GoalFolder
from longwatch.operations.measuring import keeping
from longwatch.operations.measuring.judging import Match
from longwatch.operations.measuring.meter import alone
from longwatch.runner.goal.job import GoalJob
from longwatch.runner.goal.work import WorkJob
from longwatch.runner.goal.work_tools import AskOwner, Remember
from longwatch.runner.turn.toolbox import Offer
from longwatch.store.transaction import Transaction
from longwatch.tasks import on_thread
from longwatch.text import clip, storable
from longwatch.texts import Phrase
from longwatch.workspace.checkouts import delete
from longwatch.workspace.layers.layer import Draft
from longwatch.workspace.trees import Span

_INSTRUCTIONS = """\
You are working unattended to make a number better. This turn is one try. Nobody reads your replies; act \
through tools.
- The files are the best so far. Find what matters most to the number, make one coherent change, run the \
checks yourself, and call longwatch_finish. You get no second finish.
- The service then runs every check of the goal and takes its own measurements. The try is kept only if the \
checks pass and it beats the best by more than the noise. Otherwise all that you wrote is thrown away.
- The gain must be real for the project's users. Never change how the number is measured, special-case its \
inputs, or weaken a test. A reviewer looks for that, and takes such tries back.
- The next try starts with no memory of this one. It reads your summary and notes, so note what you learned.
- Decide small things yourself. Asking the owner ends this try and throws it away, so ask first or not at all.
- The service gets your changes to files that git would see, and nothing else: ignored files are the owner's \
unless they are outputs, and temporary folders are fresh. Declare a new dependency in the project's manifest.
- Leave your changes uncommitted."""


class Submit(Struct, frozen=True):
    """End this try, and have it checked and measured. summary: what you changed and why that should help,
    with the idea in its first line."""

    summary: str


class TryJob(WorkJob):
    _target: GoalFolder  # the goal's own, where `_folder` is one worker's
    _draft: tuple[Draft, Span] | None = None
    _try: Try | None = None

    def attempt(self) -> Finished | Unfinished:
        """Of a todo that the owner added. For the others, the stored try says it all."""
        if (found := self._try) is None:
            return Unfinished()
        if found.outcome == "kept" and not found.pending:
            return Finished(snapshot=found.snapshot, summary=found.summary)
        return Unfinished(failure=found.reason or Phrase("The last try: {}.", OUTCOMES[found.outcome]))

    async def work(self) -> None:
        goal = await self.load_goal()
        self._folder = self._target = await self.goal_folder()
        if rounds.workers_now(goal) > 1:
            self._folder = await self.goal_folder(self._todo)
            await on_thread(self._folder.worktree.fast_forward, self._target.worktree.branch)
        await on_thread(keeping.reset, self._folder.layer, self._target)
        offers: list[Offer[Any]] = [
            Offer("finish", Submit, self._submit),
            Offer("ask_owner", AskOwner, self._ask_owner),
            Offer("note", Remember, self._note),
        ]
        confinement, _ = await self._open_layer()
        await self._run_agent(confinement, _INSTRUCTIONS, offers)
        self._draft = draft, _ = await on_thread(keeping.take_draft, self._folder)
        todo = await self.store.aread(get, Todo, self._todo)
        if todo.waits or todo.ended or (self.ending.error and self._summary is None):
            return
        async with alone(self._target):
            self._target.goal = await self.load_goal()  # its checks may have changed
            finding, best = await Match(self._target, self.turn.id, todo, draft).judge()
            await self.store.awrite(self._record, finding, best)
            await on_thread(keeping.settle, self._target)

    async def wind_up(self) -> None:
        await GoalJob.wind_up(self)
        if not self._opened:
            return
        if not await self.store.aread(tries.of_turn, self.turn.id):
            self._draft = self._draft or await on_thread(keeping.take_draft, self._folder)
            if self._draft[0].edits:
                await self.store.awrite(self._record_cut)
        await on_thread(self._clear_up)
        self._try = await self.store.aread(tries.of_turn, self.turn.id)

    async def _submit(self, claim: Submit) -> ToolResult:
        self._summary = clip(storable(claim.summary), 4000)
        return ToolResult("Received. It will now be checked and measured.", ends_turn=True)

    def _record(self, tx: Transaction, finding: Finding, best: str | None) -> None:
        turns.live(tx, self.turn.id)
        self._store_try(tx, finding, best, miss=finding.outcome != "conflict")

    def _record_cut(self, tx: Transaction) -> None:
        error, asked = self.ending.error, get(tx, Todo, self._todo).waits
        excused = bool(asked or error is None or setbacks.is_excused(error))
        if not tries.of_turn(tx, self.turn.id):  # or another runner has ended this turn
            reason = None if excused else known(error).message
            self._store_try(tx, Finding(outcome="cut", reason=reason), None, miss=not excused)

    def _store_try(self, tx: Transaction, finding: Finding, best: str | None, miss: bool) -> None:
        (first, last), said = known(self._draft)[1], self._summary or clip(self.ending.text, 4000)
        miss = miss and lanes.is_lane(get(tx, Goal, self.goal.id), self._todo)
        tries.record(tx, self.turn, replace(finding, summary=said, first=first, last=last), best, miss)

    def _clear_up(self) -> None:
        keeping.settle(self._target)
        if self._folder is self._target:
            keeping.reset(self._folder.layer, self._target)
        else:
            delete(self._folder.layer.place)
            self._folder.worktree.remove(self._target.worktree.branch)
