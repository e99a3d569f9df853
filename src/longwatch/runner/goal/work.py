"""A turn of work on one todo."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from longwatch.core.base.goal_parts import Files
from longwatch.core.base.lookup import known
from longwatch.core.base.model import Turn, TurnKind
from longwatch.core.goals import brief, evidence, planning, refusals
from longwatch.core.goals.attempts import Attempt, Finished, Unfinished
from longwatch.core.goals.review import contradictions
from longwatch.core.goals.steering.rounds import workers_now
from longwatch.errors import LongwatchError
from longwatch.hosts.protocol import Prompt, ToolResult
from longwatch.operations.as_committed import match_the_commit
from longwatch.operations.ask_for_access import ask_for_access
from longwatch.operations.goal_folder import GoalFolder
from longwatch.operations.setup import install
from longwatch.runner.context import Context
from longwatch.runner.goal.job import GoalJob
from longwatch.runner.goal.judging import Judge, Ruling, conflict_failure, conflicts_note, conversion_note
from longwatch.runner.goal.merging import Merger
from longwatch.runner.goal.work_tools import INSTRUCTIONS, AskOwner, Finish, Plan, Remember, Wait
from longwatch.runner.turn.exchange import Exchange
from longwatch.runner.turn.toolbox import Offer
from longwatch.runner.warm import WarmHosts
from longwatch.sandbox.confinement import Confinement
from longwatch.tasks import on_thread, together
from longwatch.text import clip, one_line, storable
from longwatch.texts import joined
from longwatch.workspace.layers.result import Result

_REFUSALS = 3


class WorkJob(GoalJob):
    _folder: GoalFolder
    _judge: Judge
    _exchange: Exchange

    def __init__(self, context: Context, turn: Turn, hosts: WarmHosts) -> None:
        super().__init__(context, turn, hosts)
        self._todo = known(turn.todo)
        self._merger: Merger | None = None
        self._opened = False  # the layer is this turn's
        self._refusals = 0
        self._ruling: Ruling | None = None  # on the last finish
        self._failure: str | None = None  # why a finish was last refused
        self._summary: str | None = None  # of a finish that was accepted
        self._done = False  # that finish held for the files as they landed
        self._planned = False
        self._result: Result | None = None  # once landed, if the agent had claimed to be done
        self._snapshot: str | None = None
        self._files: Files | None = None

    def attempt(self) -> Attempt:
        snapshot, files, planned = self._snapshot, self._files, self._planned
        if self._done:
            return Finished(snapshot=snapshot, files=files, planned=planned, summary=known(self._summary))
        return Unfinished(snapshot=snapshot, files=files, planned=planned, failure=self._failure)

    async def work(self) -> None:
        goal = await self.load_goal()
        self._folder = target = await self.goal_folder()
        if workers_now(goal) > 1:
            self._folder = await self.goal_folder(self._todo)
            self._merger = Merger(self._folder, target, self.turn.id)
        self._judge = Judge(self._folder, self.turn.id, self._todo, self._merger)
        offers: list[Offer[Any]] = [
            Offer("finish", Finish, self._finish),
            Offer("plan", Plan, self._plan),
            Offer("ask_owner", AskOwner, self._ask_owner),
            Offer("wait", Wait, self._wait),
            Offer("note", Remember, self._note),
        ]
        confinement, note = await self._open_layer()
        await self._run_agent(confinement, INSTRUCTIONS, offers, note)
        await self._land_and_judge()
        if self._summary is not None and not self._done and self._failure:
            await self.store.awrite(refusals.record_finish, self.turn, self._summary, self._failure)

    async def wind_up(self) -> None:
        await super().wind_up()
        if not self._opened:
            return
        done, self._done = self._done, False  # a todo is done only once its work is on the branch
        await on_thread(self._folder.land, self.turn.id, last=True)
        if not self._merger:
            await on_thread(self._folder.commit_turn, self._todo, self._summary if done else None)
            moved = await on_thread(self._folder.moved_since, self._result) if self._result else []
            if moved:
                self._snapshot = None  # so the goal is checked again
        self._done = done
        # Working out the whole change costs more as a goal grows, so only a turn that may be its last does.
        if self._merger and not done:
            self._files = await on_thread(self._merger.target.files)
        elif not self._merger and not (done and (await self.load_goal()).todos.unfinished > 1):
            result = self._result
            if not (done and result and result.snapshot != self._snapshot):  # or the goal is checked again
                self._files = await on_thread(self._folder.files, result)

    async def tidy(self) -> None:
        if self._merger and self._done:
            await on_thread(self._merger.remove)
        await super().tidy()

    @property
    def _papers(self) -> Path:
        return self.context.home.attachments(self.goal.id)

    async def _run_agent(
        self, confinement: Confinement, instructions: str, offers: list[Offer[Any]], note: str = ""
    ) -> None:
        """`note` ends its brief."""
        warm, text = await together(self.start_host(confinement, instructions, offers), self._brief(note))
        self._exchange = Exchange(self, warm.host, offers, self.goal.budget.turn_seconds)
        await self._exchange.run(warm.session, Prompt(text))
        await self.rest_host()

    async def _brief(self, note: str) -> str:
        text = await self.store.aread(brief.work_brief, self._todo, self.turn.kind is TurnKind.REPLAN)
        return text + note + await self._whole_output(text)

    async def _open_layer(self) -> tuple[Confinement, str]:
        """Gives the agent's sandbox, and what its brief must add."""
        self._opened = True
        stacks, conflicts = await on_thread(self._folder.open_layer, self.turn.id)
        confinement = await on_thread(self._folder.with_services, self._folder.confinement(stacks))
        confinement = replace(confinement, services_may_fail=bool(self.goal.spent.tokens))
        is_bare = self._merger or self.goal.measure  # its layer lacks the packages that earlier work added
        if is_bare and (command := await on_thread(lambda: self._folder.install(self._folder.result()))):
            await install(command, confinement)
        return confinement, conflicts_note(conflicts)

    async def _land_and_judge(self) -> None:
        """The agent is gone. A finish holds only for the files as they land."""
        if conflicts := await on_thread(self._folder.land, self.turn.id, last=True):
            self._failure = conflict_failure(conflicts)
        if (ruling := self._ruling) is None:
            return
        is_last = (
            self._summary is not None and not self._merger and (await self.load_goal()).todos.unfinished == 1
        )
        converted = await on_thread(match_the_commit, self._folder, self.turn.id) if is_last else []
        self._result = await on_thread(self._folder.result)
        self._snapshot = None if self._merger else self._result.snapshot
        if self._summary is None or conflicts:
            return
        passed = self._result.snapshot == ruling.snapshot or await self._passes_again()
        if converted and not passed:
            self._failure = joined("\n\n", [self._failure, conversion_note(converted)])
        if passed and (self._merger is None or await self._merger.land(self._passes_again)):
            self._snapshot, self._failure, self._done = known(self._ruling).snapshot, None, True

    async def _passes_again(self) -> bool:
        self._ruling = await self._judge.rule(known(self._summary))
        self._failure = self._ruling.failure
        if not self._merger:  # which has no use for it, and whose queue of workers is waiting
            self._result = await on_thread(self._folder.result)
        return self._failure is None

    async def _finish(self, claim: Finish) -> ToolResult:
        _, todo = await self.store.aread(self._judge.current)
        if todo.waits or todo.ended is not None:
            why = f"waits for a {todo.waits}" if todo.waits else "was dropped"
            return ToolResult(f"Refused: this todo {why}.", ok=False, ends_turn=True)
        self._summary, summary = None, clip(storable(claim.summary), 20_000)
        try:
            await self._exchange.end_commands()
            self._ruling = await self._judge.rule(summary)
        except LongwatchError as error:
            self._exchange.cut(error)  # the fault is ours or the folder's, and no agent can mend it
            raise
        await self.store.awrite(refusals.record_finish, self.turn, summary, self._ruling.failure)
        if self._ruling.failure:
            self._refusals, self._failure = self._refusals + 1, self._ruling.failure
            said = f"Not done. {self._failure}{await self._whole_output(self._failure)}"
            return ToolResult(said, ok=False, ends_turn=self._ruling.ends_turn or self._refusals >= _REFUSALS)
        self._summary = summary
        return ToolResult("Accepted.", ends_turn=True)

    async def _whole_output(self, text: str) -> str:
        """If `text` cuts a failed check's output, put all of that in a file, and say where."""
        if (failed := await self.store.aread(evidence.cut_short_in, self.goal.id, text)) is None:
            return ""
        file = self._papers / f"output-{self._todo}.txt"
        await on_thread(file.write_text, failed.output, encoding="utf-8")
        return f"\n\nThe check's whole output is in {file}."

    async def _plan(self, plan: Plan) -> str:
        todos, changed = await self.store.awrite(planning.plan, self.turn.id, plan.todos)
        self._planned |= changed
        listed = "\n".join(f"{todo.id} ({todo.state}): {one_line(todo.title, 200)}" for todo in todos)
        return f"{listed}\nOther turns take these. Finish {self._todo} once they cover all that is left."

    async def _ask_owner(self, ask: AskOwner) -> ToolResult:
        if ask.domains or ask.ports:
            asking = (self.context.home, self.store, self.turn.id, ask.domains, ask.ports, ask.question)
            await on_thread(ask_for_access, *asking)
        elif ask.check.strip():
            question = contradictions.question_about(self.goal.id, ask.check, ask.question)
            await self.store.awrite(planning.ask_owner, self.turn.id, question, contradictions.OPTIONS)
        else:
            await self.store.awrite(planning.ask_owner, self.turn.id, ask.question, ask.options)
        return ToolResult("Asked. The answer will be in this todo's next brief.", ends_turn=True)

    async def _wait(self, wait: Wait) -> ToolResult:
        await self.store.awrite(planning.wait, self.turn.id, wait.moment(), wait.command)
        return ToolResult("Parked.", ends_turn=True)

    async def _note(self, note: Remember) -> str:
        await self.store.awrite(planning.note, self.turn.id, note.text)
        return "Noted."
