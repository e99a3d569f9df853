"""Where a conversation works: the owner's folder, a worktree of its own, or a guest's checkout."""

import asyncio
from pathlib import Path

from msgspec.structs import replace

from longwatch.core.base.model import Conversation
from longwatch.home import Home
from longwatch.operations.goal_folder import confine
from longwatch.operations.setup import set_up
from longwatch.sandbox.confinement import Confinement
from longwatch.workspace.guests import GuestCheckout
from longwatch.workspace.project import read_project
from longwatch.workspace.worktrees import Worktree


class ChatFolder:
    def __init__(self, home: Home, conversation: Conversation) -> None:
        self._home, self._conversation = home, conversation
        self._branch = f"longwatch/{conversation.id}"
        self._dir = Path(conversation.dir) if conversation.dir else home.scratch(conversation.id)
        self._checkout: GuestCheckout | Worktree | None = None
        if conversation.access.guest:
            self._checkout = GuestCheckout(home, self._dir, conversation.id)
        elif conversation.worktree and (conversation.access.write or conversation.branch):
            self._checkout = Worktree(home, self._dir, conversation.id)

    async def prepare(self) -> Confinement:
        home, conversation, checkout = self._home, self._conversation, self._checkout
        fresh = checkout is not None and not checkout.exists()
        if isinstance(checkout, GuestCheckout):
            await asyncio.to_thread(checkout.refresh)
        elif checkout:
            await asyncio.to_thread(checkout.create, self._branch)
        folder, access = checkout.folder if checkout else self._dir, conversation.access
        confinement = confine(home, conversation.id, folder, conversation.path, access, access.write)
        if checkout and access.write and (fresh or conversation.session is None):
            # It has the network, so it comes from the owner's own folder, and runs before any agent has.
            await set_up(home, read_project(self._dir).setup, confinement, fresh)
        return replace(confinement, allow_read=(home.attachments(conversation.id),))

    async def publish(self, message: str) -> str | None:
        """Commit what the turn wrote to the conversation's branch, and name it. None if it wrote nothing."""
        checkout = self._checkout
        if checkout is None or not self._conversation.access.write or not checkout.exists():
            return None
        if isinstance(checkout, GuestCheckout):
            return await asyncio.to_thread(checkout.publish, self._branch, message)
        return checkout.branch if await asyncio.to_thread(checkout.commit, message) else None
