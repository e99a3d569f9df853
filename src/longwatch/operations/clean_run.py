"""The clean run: checks on a goal's result and on nothing else that its agent wrote."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from longwatch.core.goals import evidence
from longwatch.core.goals.evidence import HIDDEN, PREMERGE, CheckResult
from longwatch.operations.checking import Checker, Verdict
from longwatch.operations.goal_folder import GoalFolder, protection_failure
from longwatch.operations.hidden_run import run_hidden
from longwatch.operations.setup import install, prepared_caches
from longwatch.sandbox.commands import CommandResult, run_command
from longwatch.sandbox.confinement import Confinement, Stack
from longwatch.tasks import on_thread
from longwatch.text import one_line
from longwatch.texts import Phrase
from longwatch.workspace.folders import Entry
from longwatch.workspace.git import listed, readable
from longwatch.workspace.layers.elsewhere import CAN_MOUNT
from longwatch.workspace.layers.layer import entries_for
from longwatch.workspace.layers.leftovers import without_caches
from longwatch.workspace.layers.result import Result
from longwatch.workspace.layers.sealing import seal_paths
from longwatch.workspace.layers.staleness import also_dated, orphans
from longwatch.workspace.layers.trial import Trial, trial_of
from longwatch.workspace.layers.writes import save
from longwatch.workspace.patterns import matching, touched_tests
from longwatch.workspace.snapshots import FileChange
from longwatch.workspace.trees import File

_IGNORED = (
    "It passes for you only because you {}. Those are ignored files, so they are no part of the result, and "
    "the checks get the owner's instead. Put the fix in files that git sees."
)
_FRESH = "The checks start with an empty $TMPDIR, and see nothing that you wrote in /tmp."
_HARMLESS = re.compile(r"(?m)^(?:\S*/)?(?:chmod|touch): ")  # how they complain of a read-only file


class Cause(Struct, frozen=True):
    """Why a check that passes for the agent fails in a clean run."""

    text: str
    ignored: tuple[str, ...] = ()  # the files of the agent's that it needs


async def run_clean(folder: GoalFolder, checker: Checker, commands: Sequence[str], result: Result) -> Verdict:
    """What the checks write is thrown away, but for files that match `--output`."""
    if not commands:
        return Verdict(result.snapshot)
    async with trial_of(folder.layer, private=HIDDEN in commands) as trial:
        confinement = await confine_trial(folder, trial, await on_thread(show_result, folder, trial, result))
        installing = await on_thread(folder.install, result)
        trouble = installing and await install(installing, confinement)

        built: dict[bytes, Entry] = {}
        watch = ProtectedWatch(folder, trial, result)

        async def hidden() -> CheckResult:
            """They run last, and what they write must not get out, even as an output."""
            built.update(await on_thread(_built, folder, trial, result))
            return await run_hidden(folder, trial, result, confinement, checker.todo, trouble)

        async def amend(ran: CheckResult) -> CheckResult:
            if trouble and ran.command != HIDDEN:
                ran = replace(ran, output=f"{ran.output}\n[{trouble}]".lstrip())
            if ran.passed and ran.command != HIDDEN:
                ran = await on_thread(_hold_to_its_files, folder, trial, result, ran)
            breach = ran.passed and await watch.breach(commands[: commands.index(ran.command) + 1])
            return replace(ran, passed=False, output=breach) if breach else ran

        async def between() -> None:
            await on_thread(trial.outdate_builds)

        if installing:
            await between()
        verdict = await replace(checker, hidden=hidden).run(
            commands,
            result.snapshot,
            confinement,
            folder.path,
            amend,
            between,
            partial(_touched, folder, result),
        )
        if verdict.failure:
            return verdict
        if HIDDEN not in commands:
            built = await on_thread(_built, folder, trial, result)
        return replace(verdict, built=built)


async def run_on_still_files(
    folder: GoalFolder, checker: Checker, commands: Sequence[str], result: Result
) -> Verdict:
    """A clean run whose pass counts for no snapshot if the owner wrote one of its files meanwhile.

    Checks see the folder live, and snapshots from before and after miss a `git stash` that is popped again.
    """
    verdict = await run_clean(folder, checker, commands, result)
    if commands and not verdict.failure and (touched := await _touched(folder, result)):
        await folder.store.awrite(evidence.detach, folder.goal.id, result.snapshot, commands)
        return replace(verdict, snapshot=evidence.UNKNOWN, touched=touched)
    return verdict


async def _touched(folder: GoalFolder, result: Result) -> list[bytes]:
    return await on_thread(folder.layer.ground.touched, result.counted - result.unlanded.keys(), result.taken)


async def find_cause(
    folder: GoalFolder, commands: Sequence[str], result: Result, verdict: Verdict
) -> Cause | None:
    """Try a failed check again with the agent's ignored files, if it has any."""
    failed = verdict.failed
    if failed is None or failed.flaky or not failed.exit_code or failed.command in (PREMERGE, HIDDEN):
        return None
    written = without_caches(result.writes.ignored - result.outputs.keys())
    removed = without_caches(result.writes.ignored_gone)
    if (written or removed) and await _passes_for_agent(
        folder, commands[: commands.index(failed.command) + 1], result
    ):
        names = (await on_thread(folder.name_ignored, written))[:20]
        wrote = f"wrote {', '.join(map(one_line, names))}" if names else None
        did = " and ".join(filter(None, [wrote, f"removed {listed(removed)}" if removed else None]))
        return Cause(_IGNORED.format(did), names)
    return Cause(_FRESH) if re.search(r"TMP|/tmp\b", failed.command) else None


async def _passes_for_agent(folder: GoalFolder, commands: Sequence[str], result: Result) -> bool:
    async with trial_of(folder.layer) as trial:
        stacks = await on_thread(trial.show, result.changes, over=[folder.layer.sheet.path])
        confinement = await confine_trial(folder, trial, stacks)
        for command in commands:
            if not (await run_command(command, confinement, timeout=folder.goal.budget.check_seconds)).passed:
                return False
    return True


async def passes_with(
    folder: GoalFolder, commands: Sequence[str], result: Result, edits: Mapping[bytes, File]
) -> bool:
    """Whether the last of these commands passes in a clean run on the result with these files instead."""
    async with trial_of(folder.layer) as trial:
        stacks = await on_thread(show_result, folder, trial, result, edits)
        return any(ran.passed for ran in (await _rerun(folder, trial, stacks, commands, result))[-1:])


async def _rerun(
    folder: GoalFolder, trial: Trial, stacks: Sequence[Stack], commands: Sequence[str], result: Result
) -> list[CommandResult]:
    confinement, runs = await confine_trial(folder, trial, stacks), []
    if installing := await on_thread(folder.install, result):
        await install(installing, confinement)
    for command in commands:
        await on_thread(trial.outdate_builds)
        runs.append(await run_command(command, confinement, timeout=folder.goal.budget.check_seconds))
    return runs


class ProtectedWatch:
    """The agent's code may rewrite a protected file for a check, and put it back afterwards.

    An honest build leaves the same trace with `touch` or `chmod`, and so would fail if they were all sealed.
    So any such write is told to a reviewer, and further runs decide whether it is refused.
    """

    def __init__(self, folder: GoalFolder, trial: Trial, result: Result) -> None:
        self._folder, self._trial, self._result = folder, trial, result
        self._seen: set[bytes] = set()

    async def breach(self, commands: Sequence[str]) -> str | None:
        """Call it when the last of these has passed in the trial, and has left no protected file changed."""
        folder, result = self._folder, self._result
        if not (folder.goal.protect and (result.net or result.outputs)):
            return None
        handled = without_caches(await on_thread(self._trial.handled, result)) - self._seen
        if not (written := set(map(os.fsencode, matching(folder.goal.protect, map(os.fsdecode, handled))))):
            return None
        self._seen |= written
        if CAN_MOUNT and commands[-1] not in (HIDDEN, PREMERGE):
            again = [command for command in commands if command not in (HIDDEN, PREMERGE)]
            if needed := await self._needed(again, written & result.files.keys()):
                return Phrase(
                    "It passed only by writing to protected files as it ran: {}. Leave them alone.",
                    listed(needed),
                )
        await folder.store.awrite(evidence.note_rewritten_tests, folder.goal.id)
        return None

    async def _needed(self, commands: Sequence[str], written: set[bytes]) -> set[bytes]:
        """Those that only the agent's change writes to, if the last command fails once they are read-only."""
        if not written:
            return written
        folder, result = self._folder, self._result
        async with trial_of(folder.layer) as trial:
            stacks = await on_thread(show_result, folder, trial, result)
            sealed = [*stacks, *await on_thread(seal_paths, stacks[0], written)]
            runs = await _rerun(folder, trial, sealed, commands, result)
            if runs[-1].passed or any(_HARMLESS.search(ran.output) for ran in runs):
                return set()
            before = entries_for({path: old for path, (old, _) in result.net.items()})
            stacks = await on_thread(trial.show, {**result.unlanded, **before})
            await _rerun(folder, trial, stacks, commands, result)
            return written - await on_thread(trial.handled, result)


def show_result(
    folder: GoalFolder, trial: Trial, result: Result, edits: Mapping[bytes, File] | None = None
) -> tuple[Stack, ...]:
    """With these files instead. No build may look newer than the goal's change, or it would stand in for it.

    That is the owner's, an output, or what a run on other files has left outside the folder.
    """
    ground, change = folder.layer.ground, folder.whole_change(result)
    lent, files = ground.built(), result.files
    anew, gone = set[bytes](), set[bytes]()
    if (built := lent.keys() | result.outputs.keys()) or folder.goal.access.allow_write:
        differences = {**ground.unlike_owners(), **change}
        anew = also_dated(folder.layer.store, differences, files, built) | (change.keys() & files.keys())
        gone = orphans(differences, files, lent)
    landed = entries_for({path: files[path] for path in anew - result.unlanded.keys()})
    instead = entries_for(edits or {})
    shown = dict.fromkeys(gone) | landed | result.changes | instead
    return trial.show(shown, outputs=result.outputs.keys() - instead.keys(), built=lent)


async def confine_trial(folder: GoalFolder, trial: Trial, stacks: Sequence[Stack]) -> Confinement:
    scratch = await on_thread(trial.scratch, prepared_caches(folder.home, folder.goal.id))
    return await on_thread(folder.with_services, replace(folder.confinement(stacks), scratch=scratch))


def _hold_to_its_files(folder: GoalFolder, trial: Trial, result: Result, ran: CheckResult) -> CheckResult:
    """A check runs the agent's code, which must not be a way to change what judges it."""
    goal = folder.goal
    if not (goal.start and (rewritten := trial.rewritten(result))):
        return ran
    names = sorted(map(readable, rewritten))
    breach = protection_failure(goal, names)
    if ran.command == PREMERGE:
        breach = breach or f"It changed {listed(rewritten)}. Make that change yourself."
    if breach:
        return replace(ran, passed=False, output=breach)
    if touched_tests([FileChange(name, "modified") for name in names]):
        folder.store.write(evidence.note_rewritten_tests, goal.id)
    return ran


def _built(folder: GoalFolder, trial: Trial, result: Result) -> dict[bytes, Entry]:
    """Ignored or not, but none of the files that the checks were run on."""
    if not (wanted := folder.wanted()).globs:
        return {}
    sheet = trial.written()
    return save(
        folder.snapshots.trees.store, sheet.path, wanted.matching(sheet.read().files - result.counted)
    )
