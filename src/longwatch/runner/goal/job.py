"""What a goal's turns share: finding their folder, and clearing up once the goal has ended."""

from pathlib import Path
from typing import Any

from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Conversation, Goal, GoalState, Turn
from longwatch.core.goals import attempts
from longwatch.hosts.protocol import Host, Launch
from longwatch.hosts.registry import create_host
from longwatch.operations.delivery import record_delivered
from longwatch.operations.goal_folder import GoalFolder
from longwatch.operations.measuring import keeping
from longwatch.operations.rounds.files import clear_away
from longwatch.operations.setup import set_up
from longwatch.operations.upkeep.make_room import drop_scratch
from longwatch.runner.context import Context
from longwatch.runner.turn.job import Job
from longwatch.runner.turn.toolbox import Offer
from longwatch.runner.warm import Warm, WarmHosts
from longwatch.sandbox.confinement import Confinement
from longwatch.tasks import on_thread, to_the_end
from longwatch.workspace.layers.hiding import Hiding
from longwatch.workspace.worktrees import Worktree


class GoalJob(Job):
    goal: Goal

    def __init__(self, context: Context, turn: Turn, hosts: WarmHosts) -> None:
        super().__init__(context, turn)
        self._hosts = hosts
        self._host: Host | None = None
        self._warm: Warm | None = None
        self._rested = False

    async def load_goal(self) -> Goal:
        self.goal = await self.store.aread(get, Goal, known(self.turn.goal))
        self.folders = (self.goal.dir, *self.goal.access.allow_write)
        return self.goal

    def worktree(self, name: str) -> Worktree:
        return Worktree(self.context.home, Path(known(self.goal.dir)), name)

    async def goal_folder(self, todo: str | None = None) -> GoalFolder:
        """The owner's folder or the goal's worktree, or with `todo` that of one of its workers."""
        home, id = self.context.home, self.goal.id
        if self.goal.worktree:
            worktree, wanted = (
                self.worktree(todo or id),
                f"longwatch/{id}-{todo}" if todo else f"longwatch/{id}",
            )
            branch = await on_thread(worktree.create, wanted, self.goal.branch, self.goal.base)
            if self.goal.folder is None and not todo:
                self.goal = await self.store.awrite(
                    attempts.place_goal, self.turn.id, str(worktree.folder), branch
                )
        folder = await on_thread(GoalFolder, home, self.store, self.goal, todo)
        await on_thread(folder.watch_branch)
        await on_thread(keeping.recover, folder)
        if self.goal.hide:  # the owner may have committed them since
            await on_thread(Hiding(folder.layer.ground.path, self.goal.hide).require_secret)
        await on_thread(record_delivered, home, self.store, self.goal)
        if self.goal.worktree and not todo:
            start = self.goal.start.snapshot if self.goal.start else None
            await set_up(home, id, folder.layer, folder.setup, folder.confinement(()), start)
        return folder

    async def start_host(self, confinement: Confinement, instructions: str, offers: list[Offer[Any]]) -> Warm:
        """Start the agent that this turn was given to, if possible in the last turn's process."""
        conversation = await self.store.aread(get, Conversation, known(self.turn.conversation))
        agent, session = conversation.agent, conversation.session
        launch = Launch(
            host=agent.host,
            model=agent.model,
            provider=agent.provider,
            effort=agent.effort,
            confinement=confinement,
            instructions=instructions,
            tools=tuple(offer.tool for offer in offers),
            resume=session.id if session else None,
        )
        host = self._host = create_host(launch, self.context.settings)
        if (earlier := self._hosts.take(self.goal.id)) and not host.take_over(earlier.host):
            await to_the_end(earlier.host.close())
        self._warm = Warm(host, launch, await host.start())
        return self._warm

    async def rest_host(self) -> None:
        """End the agent's conversation. Its process may stay, for the goal's next turn."""
        await known(self._host).rest()
        self._rested = True

    async def end_host(self) -> None:
        if self._host:
            await self._host.close()

    async def wind_up(self) -> None:
        warm = self._warm if self._rested and not self.ending.error else None
        if warm and await warm.host.has_rested() and self.goal.id not in self._hosts:
            self._hosts.keep(self.goal.id, warm)
            self._host = None
        await self.end_host()

    async def tidy(self) -> None:
        if (await self.load_goal()).state is GoalState.DONE:
            await on_thread(clear_away, self.context.home, self.store, self.goal.id)
        elif self.goal.state is GoalState.CANCELLED:
            await on_thread(drop_scratch, self.context.home, self.store, self.goal.id)
