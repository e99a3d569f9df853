"""A turn of work on one todo."""

from collections.abc import Callable
from typing import Any

from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Files, Goal, Todo, Turn, TurnKind
from longwatch.core.goals import brief, finishing, planning
from longwatch.core.goals.attempts import Finished, Unfinished
from longwatch.core.turns import turns
from longwatch.errors import LongwatchError
from longwatch.hosts.protocol import Prompt, ToolResult
from longwatch.operations.goal_folder import GoalFolder, Verdict, report_files
from longwatch.runner.context import Context
from longwatch.runner.goal.job import GoalJob
from longwatch.runner.goal.merging import Merger
from longwatch.runner.goal.work_tools import INSTRUCTIONS, AskOwner, Finish, Plan, Remember, Wait
from longwatch.runner.turn.exchange import Exchange
from longwatch.runner.turn.toolbox import Offer
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.tasks import together
from longwatch.text import clip, one_line, storable

_REFUSALS = 3


class WorkJob(GoalJob):
    _folder: GoalFolder
    _exchange: Exchange

    def __init__(self, context: Context, turn: Turn) -> None:
        super().__init__(context, turn)
        self._todo = known(turn.todo)
        self._merger: Merger | None = None
        self._refusals = 0
        self._failure: str | None = None  # why the last finish was refused
        self._summary: str | None = None  # of a finish that was accepted
        self._verdict: Verdict | None = None  # its checks', if the files held still for them
        self._done = False  # that finish held for the files as the agent left them
        self._planned = False
        self._snapshot: str | None = None
        self._files: Files | None = None

    def attempt(self) -> Finished | Unfinished:
        snapshot, files, planned = self._snapshot, self._files, self._planned
        if self._done:
            return Finished(snapshot=snapshot, files=files, planned=planned, summary=known(self._summary))
        return Unfinished(snapshot=snapshot, files=files, planned=planned, failure=self._failure)

    async def work(self) -> None:
        goal = await self.load_goal()
        if goal.workers > 1:
            self._folder = await self.worktree_folder(self._todo)
            self._merger = Merger(self, await self.goal_folder(), self._todo)
        else:
            self._folder = await self.goal_folder()
        offers: list[Offer[Any]] = [
            Offer("finish", Finish, self._finish),
            Offer("plan", Plan, self._plan),
            Offer("ask_owner", AskOwner, self._ask_owner),
            Offer("wait", Wait, self._wait),
            Offer("note", Remember, self._note),
        ]
        host = await self.new_host(goal.agent, self._folder, True, INSTRUCTIONS, offers)
        session, text = await together(host.start(), self._prepare())
        self._exchange = Exchange(self, host, offers, goal.budget.turn_seconds)
        await self._exchange.run(session, Prompt(text))
        await host.close()
        await self._judge(await self.take_files(self._folder))

    async def wind_up(self) -> None:
        await super().wind_up()
        if self._snapshot is None:
            return
        # What `premerge` refuses in a commit stays in the branch's history, so then only a result goes in.
        fit = self._done or not self.goal.premerge
        if self.goal.worktree and not self._merger and fit:
            await self._commit()
        # Working out the whole change costs more as a goal grows, so only a turn that may be its last does.
        if not self._done or (await self.load_goal()).todos.unfinished == 1:
            folder = self._merger.target if self._merger else self._folder
            self._files = report_files(await folder.changes())

    async def tidy(self) -> None:
        if self._merger and self._done:
            await self._merger.remove()
        await super().tidy()

    async def _commit(self) -> None:
        """In a worktree, a todo is done only once its work is on the branch."""
        done, self._done = self._done, False
        title = (await self.store.aread(get, Todo, self._todo)).title
        await self.commit(self.goal.id, title if done else f"Unfinished: {title}")
        self._done = done

    async def _prepare(self) -> str:
        await self._folder.open_span(self.turn.id, await self._folder.snapshot())
        return await self.store.aread(brief.work_brief, self._todo, self.turn.kind is TurnKind.REPLAN)

    async def take_files(self, folder: GoalFolder) -> str:
        self._snapshot = await super().take_files(folder)
        return self._snapshot

    async def _verify(self, snapshot: str, agent_wrote: Callable[[], bool] = lambda: False) -> Verdict:
        """Everything that stands between a claim of "done" and its acceptance."""
        goal, todo = await self.store.aread(self._current)
        if goal.protect and (failure := self._folder.protection_failure(await self._folder.changes())):
            return Verdict(snapshot, snapshot, failure)
        if self._merger:
            conflict = await self._merger.catch_up(todo.title)
            snapshot = await self._folder.snapshot()
            if conflict:
                return Verdict(snapshot, snapshot, conflict)
        checks = finishing.required_checks(goal, todo)
        return await self._folder.check(checks, snapshot, todo.id, self.turn.id, agent_wrote=agent_wrote)

    def _current(self, tx: Transaction) -> tuple[Goal, Todo]:
        turns.live(tx, self.turn.id)
        return get(tx, Goal, self.goal.id), get(tx, Todo, self._todo)

    async def _judge(self, snapshot: str) -> None:
        """The agent is gone. A finish holds only for the files as it left them."""
        verdict = self._verdict
        if self._summary is None:
            return
        if verdict is None or snapshot != verdict.settled:
            verdict = await self._verify(snapshot)
        if self._merger and not verdict.failure:
            verdict = await self._merger.land(verdict, self._verify)
        if verdict.failure:
            self._failure = verdict.failure
        else:
            self._snapshot, self._failure, self._done = verdict.snapshot, None, True

    async def _finish(self, claim: Finish) -> ToolResult:
        _, todo = await self.store.aread(self._current)
        if todo.waits or todo.ended is not None:
            why = f"waits for a {todo.waits}" if todo.waits else "was dropped"
            return ToolResult(f"Refused: this todo {why}.", ok=False, ends_turn=True)
        self._summary, writes = None, self._exchange.writes

        def agent_wrote() -> bool:
            """A host may run other tools beside this one."""
            return self._exchange.writes != writes

        try:
            await self._exchange.end_commands()
            verdict = await self._verify(await self.take_files(self._folder), agent_wrote)
        except LongwatchError as error:
            self._exchange.cut(error)  # the fault is ours or the folder's, and no agent can mend it
            raise
        self._verdict = None if agent_wrote() else verdict
        await self._folder.open_span(self.turn.id, verdict.settled)
        if verdict.failure:
            return await self._refuse(verdict.failure)
        self._summary = clip(storable(claim.summary), 20_000)
        return ToolResult("Accepted.", ends_turn=True)

    async def _refuse(self, failure: str) -> ToolResult:
        self._refusals += 1
        self._failure = failure
        await self.store.awrite(
            turns.emit, EventKind.FINISH_REFUSED, self.turn, reason=one_line(failure.partition("\n")[0], 200)
        )
        return ToolResult(f"Not done. {failure}", ok=False, ends_turn=self._refusals >= _REFUSALS)

    async def _plan(self, plan: Plan) -> str:
        todos, changed = await self.store.awrite(planning.plan, self.turn.id, plan.todos)
        self._planned |= changed
        listed = "\n".join(f"{todo.id} ({todo.state}): {one_line(todo.title, 60)}" for todo in todos)
        return f"{listed}\nOther turns take these. Finish {self._todo} once they cover all that is left."

    async def _ask_owner(self, ask: AskOwner) -> ToolResult:
        await self.store.awrite(planning.ask_owner, self.turn.id, ask.question, ask.options)
        return ToolResult("Asked. The answer will be in this todo's next brief.", ends_turn=True)

    async def _wait(self, wait: Wait) -> ToolResult:
        await self.store.awrite(planning.wait, self.turn.id, wait.moment(), wait.command)
        return ToolResult("Parked.", ends_turn=True)

    async def _note(self, note: Remember) -> str:
        await self.store.awrite(planning.note, self.turn.id, note.text)
        return "Noted."
