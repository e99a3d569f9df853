"""Landing what agents had written when their runner died."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Conversation, Goal, Turn
from longwatch.core.turns import conversations
from longwatch.errors import LongwatchError
from longwatch.home import Home
from longwatch.operations.goal_folder import GoalFolder
from longwatch.operations.measuring import keeping
from longwatch.operations.messages import chat_message
from longwatch.store.database import Store
from longwatch.workspace.layers.layer import read_state
from longwatch.workspace.layers.places import layer_on_branch, layers_of
from longwatch.workspace.worktrees import Worktree


def land_abandoned(home: Home, store: Store, wanted: Callable[[Turn], bool]) -> None:
    """Only `wanted` turns: another goal may have been cancelled so that what its layer keeps never lands.

    What can't land now is left to its next turn, which says why.
    """
    for place in layers_of(home):
        if id := read_state(place).turn:
            turn = store.read(lambda tx, id: tx.first(Turn, "id = ? AND ended IS NOT NULL", id), id)
            if (
                turn
                and turn.machine == home.machine
                and wanted(turn)
                and place.parent.name == (turn.goal or turn.conversation)
            ):
                with suppress(LongwatchError, OSError):
                    _land(home, store, turn, place.name)


def _land(home: Home, store: Store, turn: Turn, name: str) -> None:
    if turn.goal:
        keeping.recover(GoalFolder(home, store, store.read(get, Goal, turn.goal), name))
        return
    chat = store.read(get, Conversation, name)
    folder = Path(known(chat.dir))
    layer_on_branch(home, name, name, folder).land(turn.id, lambda _: None, last=True)
    if (worktree := Worktree(home, folder, name)).commit(chat_message(chat, turn.input, "")):
        store.write(conversations.set_branch, name, worktree.branch)
