"""How long work may show nothing new. It imports little, since every decision asks."""

from longwatch.core.base.model import Goal

PATIENCE = 3
DETOURS = 5


def needs_assessing(goal: Goal) -> bool:
    """Whether a reviewer must look before any more work. A measure has a rule of its own."""
    way, workers = goal.headway, goal.workers
    is_long = way.turns >= PATIENCE * workers or way.detours >= DETOURS * workers
    return is_long and goal.measure is None and goal.todos.unfinished > 0
