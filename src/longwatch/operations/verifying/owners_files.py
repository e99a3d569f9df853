"""Checks on the owner's folder as it is, or as it would be after `goal apply`. Nothing is written there."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp

from msgspec.structs import replace

from longwatch.core.base.lookup import known
from longwatch.core.base.model import Goal, Todo
from longwatch.core.goals import attempts
from longwatch.core.goals.evidence import UNKNOWN, CheckResult
from longwatch.core.goals.final.checks import for_other_files
from longwatch.home import Home
from longwatch.operations.checking import Checker, Verdict
from longwatch.operations.clean_run import run_clean
from longwatch.operations.confining import require_folder
from longwatch.operations.goal_folder import GoalFolder, held_back
from longwatch.operations.hidden_run import run_hidden
from longwatch.operations.setup import set_up
from longwatch.operations.trials import build_may_miss_change, confine_trial
from longwatch.store.database import Store
from longwatch.tasks import on_thread
from longwatch.texts import Phrase, joined
from longwatch.workspace.checkouts import delete
from longwatch.workspace.folders import Entry
from longwatch.workspace.heads import Advance
from longwatch.workspace.layers.as_applied import git_after
from longwatch.workspace.layers.bare import BareFolder
from longwatch.workspace.layers.grounds import OwnersFolder
from longwatch.workspace.layers.layer import SHEET, Draft, Layer
from longwatch.workspace.layers.leftovers import is_log
from longwatch.workspace.layers.outputs import Wanted
from longwatch.workspace.layers.places import setup_place
from longwatch.workspace.layers.result import Result, merge_result
from longwatch.workspace.layers.trial import trial_of
from longwatch.workspace.project import read_project
from longwatch.workspace.snapshots import Snapshots
from longwatch.workspace.trees import Edit, Span

_OLD_BUILD = Phrase("The checks pass only with the folder's old build. They fail once that is made again.")


class _OwnersFiles(GoalFolder):
    """The owner's folder under an empty layer, which is kept in `place` and is not the goal's own."""

    def __init__(self, home: Home, store: Store, goal: Goal, place: Path, advance: Advance | None) -> None:
        self.home, self.store, self.name = home, store, goal.id
        self.goal = replace(goal, worktree=False, folder=goal.dir, rounds=())
        require_folder(path := Path(known(goal.dir)))
        self.path, self.snapshots = path, Snapshots(home, path)
        setup = setup_place(home, goal.id) / SHEET if goal.worktree else None
        hide, real = held_back(store, goal), path.resolve()
        ground = (  # the checks run the agent's code, and it hears why they fail
            BareFolder(home, real, place, hide, setup, advance.new if advance else None)
            if goal.access.repository_only
            else OwnersFolder(
                home, real, place, list, hide, setup, git_after(advance, place / "git") if advance else ()
            )
        )
        self.layer = Layer(home, goal.id, place, ground)

    def spans(self) -> list[Span]:
        return []

    def wanted(self) -> Wanted:
        return Wanted(self.path, ())

    def with_edits(self, edits: Mapping[bytes, Edit]) -> Result:
        draft = Draft(dict(edits))
        return merge_result(self.layer, self.snapshots, self.spans(), self.wanted(), None, False, draft)


class _ManualWork(_OwnersFiles):
    """All that has changed since a manual goal began is its work. Its worker installs what that needs."""

    def spans(self) -> list[Span]:
        return [(known(self.goal.start).snapshot, self._present)]

    @cached_property
    def _present(self) -> str:
        return self.snapshots.take()

    def install(self, result: Result) -> None:
        return None


async def run_on_merge(
    home: Home,
    store: Store,
    goal: Goal,
    checks: Sequence[str],
    edits: Mapping[bytes, Edit],
    outputs: Mapping[bytes, Entry],
    advance: Advance,
) -> Verdict:
    """Its `touched` are what the owner wrote meanwhile. Untracked files count: they may be new tests."""
    async with _owners_files(home, store, goal, advance=advance) as folder:
        # The branch's checks had what `setup` makes, which the owner's folder may well lack.
        await set_up(
            home, goal.id, folder.layer, lambda: read_project(folder.path).setup, folder.confinement(())
        )
        # Of no snapshot, so that the evidence says nothing about the files that the goal ended on.
        result = replace(await on_thread(folder.with_edits, edits), snapshot=UNKNOWN, outputs=outputs)
        verdict = await run_clean(folder, Checker(home, store, goal, None, None, True), checks, result)

        def moved() -> list[bytes]:
            ground, trees = folder.layer.ground, folder.snapshots.trees
            paths = {path for path, *_ in trees.compare(result.present, ground.take())}
            paths.update(ground.touched(trees.files(result.present), result.taken))
            return sorted(path for path in paths if path in result.counted or not is_log(path))

        return replace(verdict, touched=await on_thread(moved))


async def run_hidden_in_place(home: Home, store: Store, goal: Goal, todo: str | None) -> CheckResult:
    """For a manual goal, whose other checks may write in the folder."""
    async with _owners_files(home, store, goal) as folder:
        result = await on_thread(folder.with_edits, {})
        async with trial_of(folder.layer, private=True) as trial:
            confinement = await confine_trial(folder, trial, await on_thread(trial.show, {}))
            return await run_hidden(folder, trial, result, confinement, todo)


async def look_over_manual_work(checker: Checker, last: Todo | None) -> str | None:
    """Once its final checks have passed in the folder: note what changed, and give why that pass is void."""
    home, store, goal = checker.home, checker.store, checker.goal
    async with _owners_files(home, store, goal, _ManualWork) as folder:
        result = replace(await on_thread(folder.with_edits, {}), snapshot=UNKNOWN)
        await store.awrite(attempts.note_files, goal.id, await on_thread(folder.files, result))
        if not await on_thread(build_may_miss_change, folder, result):
            return None
        verdict = await run_clean(folder, checker, await store.aread(for_other_files, goal, last), result)
    return verdict.failure and joined("\n\n", [_OLD_BUILD, verdict.failure])


@asynccontextmanager
async def _owners_files(
    home: Home,
    store: Store,
    goal: Goal,
    kind: type[_OwnersFiles] = _OwnersFiles,
    advance: Advance | None = None,
) -> AsyncIterator[_OwnersFiles]:
    layers = home.layers(goal.id)
    layers.mkdir(parents=True, exist_ok=True)
    place = Path(mkdtemp(prefix="owners-", dir=layers))
    try:
        yield await on_thread(kind, home, store, goal, place / "layer", advance)
    finally:
        await on_thread(delete, place)
        with suppress(OSError):
            layers.rmdir()
