"""The first turn of a goal that plans first. It can run commands, and nothing that it writes is kept."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from longwatch.core.goals.attempts import Attempt, Planned, Unfinished
from longwatch.hosts.protocol import ToolResult
from longwatch.operations.trials import confine_trial
from longwatch.runner.goal.work import WorkJob
from longwatch.runner.goal.work_tools import AskOwner, Plan, Remember
from longwatch.runner.turn.toolbox import Offer
from longwatch.tasks import on_thread
from longwatch.text import clip, storable
from longwatch.workspace.layers.trial import trial_of

_INSTRUCTIONS = """\
You are planning a goal for other agents. The owner approves the plan before any work begins. Nobody reads \
your replies; act through tools.
- Read the project, and run what you need to. Change nothing: whatever you write is thrown away.
- Call longwatch_plan with todos that together cover the whole objective. Give each the details that a fresh \
agent needs, and a check where one can prove it. Keep the owner's own todos. Small work needs no todo.
- If the owner has commented on an earlier plan, revise its todos by id to meet that.
- Then call longwatch_finish."""


class Submit(Struct, frozen=True):
    """Show the plan to the owner. This ends the turn. summary: the approach, its risks and the choices that
    you made, in a few lines."""

    summary: str


class PlanJob(WorkJob):
    def attempt(self) -> Attempt:
        if self._summary is not None:
            return Planned(self._summary)
        return Unfinished(planned=self._planned)

    async def work(self) -> None:
        await self.load_goal()
        folder = await self.goal_folder()
        offers: list[Offer[Any]] = [
            Offer("finish", Submit, self._submit),
            Offer("plan", Plan, self._plan),
            Offer("ask_owner", AskOwner, self._ask_owner),
            Offer("note", Remember, self._note),
        ]
        async with trial_of(folder.layer) as trial:
            confinement = await confine_trial(folder, trial, await on_thread(trial.show, {}))
            confinement = replace(confinement, allow_write=(), allow_read=(self._papers,))
            try:
                await self._run_agent(confinement, _INSTRUCTIONS, offers)
            finally:
                await self.end_host()
        if self._summary is None and self._planned and not self.ending.error:
            self._summary = clip(self.ending.text, 4000)

    async def _submit(self, claim: Submit) -> ToolResult:
        self._summary = clip(storable(claim.summary), 4000)
        return ToolResult("The owner will be asked.", ends_turn=True)
