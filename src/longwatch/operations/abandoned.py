"""Landing what agents had written when their runner died."""

from contextlib import suppress

from longwatch.core.base.model import Goal
from longwatch.errors import LongwatchError
from longwatch.home import Home
from longwatch.operations.goal_folder import GoalFolder
from longwatch.store.database import Store
from longwatch.workspace.layers.layer import read_state
from longwatch.workspace.layers.places import layers_of


def land_abandoned(home: Home, store: Store) -> None:
    """What can't land now is left to its goal's next turn, which says why. So is a chat's."""
    for place in layers_of(home):
        goal = store.read(lambda tx, id: tx.first(Goal, "id = ?", id), place.parent.name)
        if goal and goal.start and goal.machine == home.machine and read_state(place).turn:
            with suppress(LongwatchError, OSError):
                GoalFolder(home, store, goal, place.name).recover()
