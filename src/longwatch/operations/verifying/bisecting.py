"""Finding the todo that broke a final check, by running it on the files less the latest work."""

from collections.abc import Sequence

from longwatch.core.base.goal_parts import Blame
from longwatch.core.base.model import Evidence, Goal, Todo
from longwatch.core.goals.final import blame
from longwatch.core.goals.final.blame import Suspect
from longwatch.core.goals.final.checks import with_preceding
from longwatch.operations.goal_folder import GoalFolder
from longwatch.operations.trials import passes_with
from longwatch.tasks import on_thread
from longwatch.workspace.git import readable
from longwatch.workspace.layers.result import Result
from longwatch.workspace.trees import NONE, File, Trees

_NAMED = 20


async def trace_failure(
    folder: GoalFolder,
    goal: Goal,
    result: Result,
    failed: Evidence,
    last: Todo | None = None,
    landed: str | None = None,
) -> None:
    """Store whose work broke this check, if it has ever passed. The trial runs are no evidence.

    `last` is the todo that is being finished. Its work is how the result differs from the snapshot `landed`,
    which is the folder unless it has a worktree of its own.
    """
    store, trees = folder.store, folder.snapshots.trees
    if not await store.aread(blame.needs_tracing, goal, failed):
        return
    passed = await store.aread(blame.last_pass, failed)
    if passed is None or (last and passed.todo == last.id):
        return
    suspects = await store.aread(blame.suspects, goal, passed)
    if last:
        unlanded = {path: File.of(entry) for path, entry in result.unlanded.items()}
        span = landed or result.present, await on_thread(trees.write, unlanded, result.present)
        earlier = suspects.pop().spans if suspects and suspects[-1].todo == last.id else []
        if earlier or span[0] != span[1]:
            suspects.append(Suspect(last.id, [*earlier, span]))
    commands = await store.aread(with_preceding, goal, failed.command)
    if await passes_with(folder, commands, result, {}):  # bad luck, for which the search would blame someone
        return

    async def passes_before(index: int) -> bool:
        edits = await on_thread(_without, trees, result, suspects[index:])
        if await on_thread(trees.write, edits, result.snapshot) == passed.snapshot:
            return True
        return await passes_with(folder, commands, result, edits)

    good, bad = 0, len(suspects)  # it fails with that many of them
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if await passes_before(middle) else (good, middle)
    found = Blame(failed.command, passed.id, None)
    if suspects and (good or await passes_before(0)):
        changed = sorted(await on_thread(trees.edits, suspects[good].spans))[:_NAMED]
        found = Blame(failed.command, passed.id, suspects[good].todo, tuple(map(readable, changed)))
    await store.awrite(blame.record, goal.id, found)


def _without(trees: Trees, result: Result, work: Sequence[Suspect]) -> dict[bytes, File]:
    """The files that this work changed, with it taken out. The owner's edits stay unless they conflict."""
    backwards = [(after, before) for each in reversed(work) for before, after in reversed(each.spans)]
    return {
        path: trees.replay(result.files.get(path, NONE), edits) or edits[-1][1]
        for path, edits in trees.edits(backwards).items()
    }
