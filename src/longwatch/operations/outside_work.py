"""Recording what outside workers write in the owner's folder, where they have no layer. It all blocks.

All that changes there during a lease is judged as the goal's work. It may be the owner's, so none is undone.
"""

from pathlib import Path

from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal, Todo
from longwatch.home import Home
from longwatch.store.database import Store


def watch_claim(home: Home, store: Store, todo: Todo | None) -> None:
    """Call it before the worker hears of its todo. A manual goal's change counts from its start anyway."""
    if todo is None:
        return
    goal = store.read(get, Goal, todo.goal)
    if goal.manual or goal.worktree or goal.machine != home.machine or not Path(goal.dir or "").is_dir():
        return
    # These are slow to load, and most claims need neither.
    from longwatch.core.goals import spans
    from longwatch.workspace.snapshots import Snapshots

    folder = str(goal.dir)
    store.write(spans.open_span, goal.id, todo.id, folder, Snapshots(home, Path(folder)).take())
