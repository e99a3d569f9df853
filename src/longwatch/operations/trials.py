"""Showing a goal's result in a throwaway layer, and running commands there that are no evidence."""

import os
import stat
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from longwatch.operations.goal_folder import GoalFolder
from longwatch.operations.setup import install, prepared_caches
from longwatch.sandbox.commands import CommandResult, run_command
from longwatch.sandbox.confinement import Confinement, Stack
from longwatch.tasks import on_thread
from longwatch.workspace.folders import Entry, Folder
from longwatch.workspace.layers.layer import entries_for, entry_of
from longwatch.workspace.layers.lookup import content
from longwatch.workspace.layers.result import Result
from longwatch.workspace.layers.staleness import Age, also_dated, copies, made_among, never_remade, orphans
from longwatch.workspace.layers.trial import Trial, trial_of
from longwatch.workspace.trees import File


def show_result(
    folder: GoalFolder, trial: Trial, result: Result, edits: Mapping[bytes, File] | None = None
) -> tuple[Stack, ...]:
    """With these files instead. No build may look newer than the goal's change, or it would stand in for it.

    That is the owner's, an output, or what a run on other files has left outside the folder.
    """
    ground, files, instead = folder.layer.ground, result.files, entries_for(edits or {})
    lent = ground.built()
    anew, ages, gone = _against_old_builds(folder, result, lent.keys(), instead.keys())
    landed = _with_modes(ground.folder, {path: files[path] for path in anew - result.unlanded.keys()})
    shown = dict.fromkeys(gone) | landed | result.changes | instead
    return trial.show(shown, outputs=result.outputs.keys() - instead.keys(), ages=ages, built=lent)


def build_may_miss_change(folder: GoalFolder, result: Result) -> bool:
    """Whether it takes more than a new date on each changed file to have that built."""
    _, ages, gone = _against_old_builds(folder, result, folder.layer.ground.built().keys(), set())
    return bool(ages or gone)


def _against_old_builds(
    folder: GoalFolder, result: Result, lent: Set[bytes], replaced: Set[bytes]
) -> tuple[set[bytes], dict[bytes, Age], set[bytes]]:
    """The files to date anew, the ages of those that are not the newest, and the built files to leave out."""
    ground, change, files = folder.layer.ground, folder.whole_change(result), result.files
    made = made_among(change, files, read := partial(_read, folder, result))
    if not ((built := lent | result.outputs.keys() | made.keys()) or folder.goal.access.allow_write):
        return set(), {}, set()
    differences = {**ground.unlike_owners(), **change}
    anew = also_dated(folder.layer.store, differences, files, built) | (change.keys() & files.keys())
    gone = orphans(differences, files, lent) | copies(differences, lent, ground.path)
    gone |= never_remade(differences, files, lent, read)
    unchanged = anew - differences.keys() - replaced
    return anew, dict.fromkeys(unchanged, Age.UNCHANGED) | made, gone


def _read(folder: GoalFolder, result: Result, path: bytes, size: int) -> bytes:
    """From the folder if it is there, since the store may need git for it."""
    if path in result.unlanded:
        return content(folder.layer.store, result.files[path])[:size]
    with suppress(OSError), Folder(folder.layer.ground.folder) as files, files.reading(path) as descriptor:
        return os.read(descriptor, size)
    return b""


def _with_modes(folder: Path, files: Mapping[bytes, File]) -> dict[bytes, Entry]:
    """As they have them in the folder. Git knows only one bit of a mode, and a check may read the rest."""
    entries = {path: entry_of(file) for path, file in files.items()}
    for path, entry in entries.items():
        with suppress(OSError):
            found = replace(entry, mode=os.lstat(folder / os.fsdecode(path)).st_mode)
            if stat.S_ISREG(found.mode) and File.of(found) == files[path]:
                entries[path] = found
    return entries


async def confine_trial(folder: GoalFolder, trial: Trial, stacks: Sequence[Stack]) -> Confinement:
    scratch = await on_thread(trial.scratch, prepared_caches(folder.home, folder.goal.id))
    return await on_thread(folder.with_services, replace(folder.confinement(stacks), scratch=scratch))


async def passes_with(
    folder: GoalFolder, commands: Sequence[str], result: Result, edits: Mapping[bytes, File]
) -> bool:
    """Whether the last of these commands passes in a clean run on the result with these files instead."""
    async with trial_of(folder.layer) as trial:
        stacks = await on_thread(show_result, folder, trial, result, edits)
        return any(ran.passed for ran in (await run_unrecorded(folder, trial, stacks, commands, result))[-1:])


async def prepare_trial(
    folder: GoalFolder, trial: Trial, stacks: Sequence[Stack], result: Result
) -> tuple[Confinement, str | None]:
    """Install the dependencies that the result changes. Gives the sandbox, and what went wrong in that."""
    confinement, trouble = await confine_trial(folder, trial, stacks), None
    if installing := await on_thread(folder.install, result):
        trouble = await install(installing, confinement)
        await on_thread(trial.outdate_builds)
    return confinement, trouble


async def run_unrecorded(
    folder: GoalFolder, trial: Trial, stacks: Sequence[Stack], commands: Sequence[str], result: Result
) -> list[CommandResult]:
    (confinement, _), runs = await prepare_trial(folder, trial, stacks, result), []
    for command in commands:
        await on_thread(trial.outdate_builds)
        runs.append(await run_command(command, confinement, timeout=folder.goal.budget.check_seconds))
    return runs
