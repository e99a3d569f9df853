"""What a goal's turns share: finding their folder, and clearing up once the goal has ended."""

import asyncio
import shutil
from pathlib import Path
from typing import Any

import msgspec

from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Agent, Conversation, Goal, GoalState, Turn
from longwatch.core.goals import attempts, spans
from longwatch.errors import Conflict
from longwatch.hosts.protocol import Host, Launch
from longwatch.hosts.registry import create_host
from longwatch.operations.goal_folder import GoalFolder
from longwatch.operations.setup import set_up
from longwatch.runner.context import Context
from longwatch.runner.turn.job import Job
from longwatch.runner.turn.toolbox import Offer
from longwatch.text import one_line
from longwatch.workspace.git import EMAIL, NAME
from longwatch.workspace.project import Project, read_project
from longwatch.workspace.worktrees import Worktree, current_branch


class GoalJob(Job):
    goal: Goal

    def __init__(self, context: Context, turn: Turn) -> None:
        super().__init__(context, turn)
        self.host: Host | None = None
        self._folders: list[GoalFolder] = []

    async def load_goal(self) -> Goal:
        self.goal = await self.store.aread(get, Goal, known(self.turn.goal))
        return self.goal

    def worktree(self, name: str) -> Worktree:
        return Worktree(self.context.home, Path(known(self.goal.dir)), name)

    async def commit(self, worktree: str, subject: str) -> None:
        if self.goal.premerge:  # it scans each message, and no agent could take back one that it refuses
            subject = await asyncio.to_thread(self._redact, subject[:1000])
        signed = bool(self.goal.start and self.goal.start.project["scan"]["sign_off"])
        trailer = f"\n\nSigned-off-by: {NAME} <{EMAIL}>" if signed else ""
        await asyncio.to_thread(self.worktree(worktree).commit, one_line(subject, 72) + trailer)

    def _redact(self, text: str) -> str:
        from longwatch.premerge.scanner import Scanner  # slow to import

        project = msgspec.convert(self.goal.start.project if self.goal.start else {}, Project)
        return Scanner(self.context.home, project.scan).redact(text)

    async def goal_folder(self) -> GoalFolder:
        """The owner's folder, or the goal's own worktree."""
        if not self.goal.worktree:
            await self.watch_branch()
            return await self._enter(Path(known(self.goal.dir)))
        return await self.worktree_folder(self.goal.id)

    async def worktree_folder(self, name: str) -> GoalFolder:
        own, worktree = name == self.goal.id, self.worktree(name)
        fresh = not worktree.exists()
        wanted = f"longwatch/{name}" if own else f"longwatch/{self.goal.id}-{name}"
        branch = await asyncio.to_thread(worktree.create, wanted, self.goal.branch)
        if own and self.goal.folder is None:
            self.goal = await self.store.awrite(
                attempts.place_goal, self.turn.id, str(worktree.folder), branch
            )
        folder = await self._enter(worktree.folder)
        # Read only before any agent has had the files: it runs with the network.
        setup = (
            self.goal.start.project.get("setup") if self.goal.start else read_project(worktree.folder).setup
        )
        await set_up(self.context.home, setup, folder.confinement(), fresh)
        return folder

    async def _enter(self, path: Path) -> GoalFolder:
        folder = GoalFolder(self.context.home, self.store, self.goal, path)
        self._folders.append(folder)
        await folder.recover()
        return folder

    async def take_files(self, folder: GoalFolder) -> str:
        """End the folder's span. Gives the files as they stand."""
        try:
            await self.watch_branch()
        except Conflict:
            await folder.discard_span()
            raise
        snapshot = await folder.snapshot()
        await self.context.persist(spans.close_span, str(folder.path), snapshot, self.goal.id)
        folder.in_span = False
        return snapshot

    async def watch_branch(self) -> None:
        branch = current_branch(Path(known(self.goal.dir))) or ""
        if self.goal.start and not self.goal.worktree and branch != self.goal.start.branch:
            await self.store.awrite(attempts.watch_branch, self.goal.id, branch)

    async def new_host(
        self, agent: Agent, folder: GoalFolder, write: bool, instructions: str, offers: list[Offer[Any]]
    ) -> Host:
        session = (await self.store.aread(get, Conversation, known(self.turn.conversation))).session
        launch = Launch(
            host=agent.host,
            model=agent.model,
            provider=agent.provider,
            confinement=folder.confinement(write),
            instructions=instructions,
            tools=tuple(offer.tool for offer in offers),
            resume=session.id if session else None,
        )
        self.host = create_host(launch, self.context.settings)
        return self.host

    async def wind_up(self) -> None:
        if self.host:
            await self.host.close()
        for folder in self._folders:
            if folder.in_span:
                await self.take_files(folder)

    async def tidy(self) -> None:
        goal = await self.load_goal()
        if goal.state is GoalState.DONE:
            if goal.worktree:
                await asyncio.to_thread(self.worktree(goal.id).remove)
            await asyncio.to_thread(shutil.rmtree, self.context.home.scratch(goal.id), ignore_errors=True)
