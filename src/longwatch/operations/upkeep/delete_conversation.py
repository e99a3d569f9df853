"""Deleting a conversation from the store, and its files from this machine."""

from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Conversation
from longwatch.core.upkeep import erasing
from longwatch.errors import Code, Conflict, LongwatchError
from longwatch.home import Home
from longwatch.store.database import Store
from longwatch.workspace.checkouts import delete
from longwatch.workspace.guests import GuestCheckout
from longwatch.workspace.layers import places
from longwatch.workspace.worktrees import Worktree


class Deleted(Struct, frozen=True):
    id: str
    branch: str | None  # which stays in the repository
    kept: list[str]  # folders that hold work found nowhere else


def delete_conversation(home: Home, store: Store, actor: Actor, id: str) -> Deleted:
    actor.require("delete a conversation")
    if (chat := store.read(get, Conversation, id)).machine not in (None, home.machine):
        raise Conflict(Code.OTHER_MACHINE, "{}'s files are on {}; delete it there", chat.id, chat.machine)
    chat = store.write(erasing.erase_conversation, actor, id)
    delete(home.scratch(chat.id))
    if chat.dir and (home.worktrees() / chat.id).exists():
        with suppress(LongwatchError):  # its repository is gone, so this may be the last copy
            (GuestCheckout if chat.access.guest else Worktree)(home, Path(chat.dir), chat.id).remove()
    places.shrink(home, chat.id)
    left = [home.work / kind / chat.id for kind in ("worktrees", "layers")]
    return Deleted(chat.id, chat.branch, [str(folder) for folder in left if folder.exists()])
