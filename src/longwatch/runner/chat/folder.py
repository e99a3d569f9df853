"""Where a conversation works: the owner's folder, a layer on a branch of its own, or a guest's checkout."""

from pathlib import Path

from msgspec.structs import replace

from longwatch.core.base.model import Conversation
from longwatch.home import Home
from longwatch.operations.confining import confine
from longwatch.operations.setup import set_up, set_up_checkout
from longwatch.sandbox.confinement import Confinement
from longwatch.tasks import on_thread
from longwatch.workspace.commits import Message
from longwatch.workspace.guests import GuestCheckout
from longwatch.workspace.layers.elsewhere import through
from longwatch.workspace.layers.layer import Layer
from longwatch.workspace.layers.places import layer_on_branch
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
        self._layer: Layer | None = None

    async def prepare(self, turn: str) -> Confinement:
        home, conversation, checkout = self._home, self._conversation, self._checkout
        access, fresh = conversation.access, checkout is not None and not checkout.exists()
        if isinstance(checkout, GuestCheckout):
            await on_thread(checkout.refresh)
        folder = checkout.folder if isinstance(checkout, GuestCheckout) else self._dir
        confinement = confine(home, conversation.id, folder, conversation.path, access, access.write)
        if isinstance(checkout, Worktree):
            confinement = await self._open_layer(checkout, turn, confinement)
        elif checkout and access.write and (fresh or conversation.session is None):
            await set_up_checkout(home, self._setup(), confinement, fresh)
        return replace(confinement, allow_read=(home.attachments(conversation.id),))

    async def land(self, turn: str, *, last: bool) -> None:
        if self._layer and isinstance(self._checkout, Worktree):
            await on_thread(self._checkout.follow)
            await on_thread(self._layer.land, turn, lambda _: None, last=last)

    async def publish(self, turn: str, message: Message) -> str | None:
        """Commit what the turn wrote to the conversation's branch, and name it. None if it wrote nothing."""
        await self.land(turn, last=True)
        checkout = self._checkout
        if checkout is None or not self._conversation.access.write or not checkout.exists():
            return None
        if isinstance(checkout, GuestCheckout):
            return await on_thread(checkout.publish, self._branch, message)
        return checkout.branch if await on_thread(checkout.commit, message) else None

    async def left_off(self) -> list[str]:
        """What has been changed inside submodules, and so is not on the branch."""
        checkout = self._checkout
        return (
            await on_thread(checkout.submodule_edits)
            if isinstance(checkout, Worktree) and self._layer
            else []
        )

    async def _open_layer(self, worktree: Worktree, turn: str, confinement: Confinement) -> Confinement:
        home, conversation = self._home, self._conversation
        await on_thread(worktree.create, self._branch)
        layer = self._layer = await on_thread(
            layer_on_branch, home, conversation.id, conversation.id, self._dir
        )
        if layer.turn:  # it could not land as it ended
            await self.land(layer.turn, last=True)
        elif conversation.access.write and conversation.branch is None:  # so no agent has written a file
            await set_up(home, conversation.id, layer, self._setup, confinement)
        stacks, _ = await on_thread(layer.open, turn)
        return replace(through(confinement, stacks), outside=worktree.folder)

    def _setup(self) -> str | None:
        """It may have the network, so it comes from the owner's own folder."""
        return read_project(self._dir).setup
