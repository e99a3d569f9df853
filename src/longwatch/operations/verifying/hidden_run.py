"""Running a goal's hidden checks, in a sandbox from which nothing gets out but whether they passed."""

import time

from msgspec.structs import replace

from longwatch.core.goals.evidence import CheckResult
from longwatch.core.goals.owners import hidden
from longwatch.errors import Code, LongwatchError
from longwatch.operations.confining import describe
from longwatch.operations.goal_folder import GoalFolder, protection_failure
from longwatch.operations.setup import install, prepared_caches
from longwatch.sandbox.commands import run_command
from longwatch.sandbox.confinement import Confinement
from longwatch.tasks import on_thread
from longwatch.text import storable
from longwatch.texts import Phrase, joined
from longwatch.workspace.git import listed, readable
from longwatch.workspace.layers.result import Result
from longwatch.workspace.layers.trial import Trial, trial_of


async def run_hidden(folder: GoalFolder, result: Result, todo: str | None) -> CheckResult:
    """Gives what may be stored as evidence. `todo` is the one whose finish this is."""
    began, store, goal = time.monotonic(), folder.store, folder.goal
    if not (commands := await store.aread(hidden.to_run, goal.id)):
        return hidden.as_evidence(commands is not None, 0)
    async with trial_of(folder.layer, private=True) as trial:
        stacks = await on_thread(trial.show, result.changes)
        scratch = await on_thread(trial.scratch, prepared_caches(folder.home, goal.id))
        # An install may need the network, so it is over before the hidden files are shown.
        installing = await on_thread(folder.install, result)
        trouble = installing and await install(
            installing, replace(folder.confinement(stacks), scratch=scratch)
        )
        revealed = await on_thread(folder.with_services, folder.confinement(await on_thread(trial.reveal)))
        shut = replace(
            revealed,
            scratch=scratch,
            network=False,
            domains=(),
            ports=(),
            allow_write=(),
            hide=(),
            allow_read=tuple(
                path
                for path in folder.layer.ground.hiding.paths
                if not path.is_relative_to(folder.layer.ground.path)
            ),
        )
        for command in commands:
            ran, started = await _run(folder, trial, result, command, shut)
            if not ran.passed:
                ran = replace(ran, output=joined("\n", [ran.output, trouble and f"[{trouble}]"]))
                break
        await store.awrite(hidden.record, goal.id, todo, ran, started)
    return hidden.as_evidence(ran.passed, time.monotonic() - began)


async def _run(
    folder: GoalFolder, trial: Trial, result: Result, command: str, confinement: Confinement
) -> tuple[CheckResult, bool]:
    """No error leaves this, since the agent's code may have chosen its words, such as a file's name."""
    limit = folder.goal.budget.check_seconds
    try:
        await on_thread(trial.outdate_builds)
        ran = await run_command(command, confinement, timeout=limit)
        breach = await on_thread(_tampering, folder, trial, result) if ran.passed else None
    except (LongwatchError, OSError) as error:
        return CheckResult(command, False, None, storable(str(error)), 0), False
    # Its hint would name a flag that opens nothing here.
    output = breach or describe(
        ran if ran.refusal or ran.exit_code == 137 else replace(ran, hint=None), limit
    )
    started = ran.started or bool(ran.refusal and ran.refusal.code is Code.SERVICE_FAILED)
    return CheckResult(command, ran.passed and not breach, ran.exit_code, output, ran.seconds), started


def _tampering(folder: GoalFolder, trial: Trial, result: Result) -> str | None:
    """The check ran the agent's code, which must not be a way to change what judges it."""
    if changed := trial.rewritten_hidden():
        return Phrase("It passed, but hidden files were changed as it ran: {}.", listed(changed))
    return protection_failure(folder.goal, sorted(map(readable, trial.rewritten(result))))
