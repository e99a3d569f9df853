"""The clean run: checks on a goal's result and on nothing else that its agent wrote."""

import re
from collections.abc import Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from longwatch.core.goals import evidence
from longwatch.core.goals.evidence import HIDDEN, PREMERGE, CheckResult
from longwatch.operations.checking import Checker, Verdict
from longwatch.operations.goal_folder import GoalFolder
from longwatch.operations.hidden_run import run_hidden
from longwatch.operations.tampering import TamperWatch
from longwatch.operations.trials import confine_trial, prepare_trial, show_result
from longwatch.sandbox.commands import run_command
from longwatch.tasks import on_thread
from longwatch.text import one_line
from longwatch.workspace.folders import Entry
from longwatch.workspace.git import listed
from longwatch.workspace.layers.leftovers import without_caches
from longwatch.workspace.layers.result import Result
from longwatch.workspace.layers.trial import Trial, trial_of
from longwatch.workspace.layers.writes import save

_IGNORED = (
    "It passes for you only because you {}. Those are ignored files, so they are no part of the result, and "
    "the checks get the owner's instead. Put the fix in files that git sees."
)
_FRESH = "The checks start with an empty $TMPDIR, and see nothing that you wrote in /tmp."


class Cause(Struct, frozen=True):
    """Why a check that passes for the agent fails in a clean run."""

    text: str
    ignored: tuple[str, ...] = ()  # the files of the agent's that it needs


async def run_clean(folder: GoalFolder, checker: Checker, commands: Sequence[str], result: Result) -> Verdict:
    """What the checks write is thrown away, but for files that match `--output`."""
    if not commands:
        return Verdict(result.snapshot)
    async with trial_of(folder.layer, private=HIDDEN in commands) as trial:
        stacks = await on_thread(show_result, folder, trial, result)
        confinement, trouble = await prepare_trial(folder, trial, stacks, result)

        built: dict[bytes, Entry] = {}
        watch = TamperWatch(folder, trial, result)

        async def hidden() -> CheckResult:
            """They run last, and what they write must not get out, even as an output."""
            built.update(await on_thread(_built, folder, trial, result))
            return await run_hidden(folder, trial, result, confinement, checker.todo, trouble)

        async def amend(ran: CheckResult) -> CheckResult:
            if trouble and ran.command != HIDDEN:
                ran = replace(ran, output=f"{ran.output}\n[{trouble}]".lstrip())
            breach = ran.passed and await watch.breach(commands[: commands.index(ran.command) + 1])
            return replace(ran, passed=False, output=breach) if breach else ran

        verdict = await replace(checker, hidden=hidden).run(
            commands,
            result.snapshot,
            confinement,
            folder.path,
            amend,
            partial(on_thread, trial.outdate_builds),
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


def _built(folder: GoalFolder, trial: Trial, result: Result) -> dict[bytes, Entry]:
    """Ignored or not, but none of the files that the checks were run on."""
    if not (wanted := folder.wanted()).globs:
        return {}
    sheet = trial.written()
    return save(
        folder.snapshots.trees.store, sheet.path, wanted.matching(sheet.read().files - result.counted)
    )
