"""Running a goal's hidden checks, in a sandbox from which nothing gets out but whether they passed."""

import time

from msgspec.structs import replace

from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal
from longwatch.core.goals.evidence import HIDDEN, CheckResult
from longwatch.core.goals.owners import hidden
from longwatch.core.goals.review import facts
from longwatch.errors import Code, LongwatchError
from longwatch.operations.confining import describe
from longwatch.operations.goal_folder import GoalFolder, protection_failure
from longwatch.sandbox.commands import run_command
from longwatch.sandbox.confinement import Confinement
from longwatch.tasks import on_thread
from longwatch.text import storable
from longwatch.texts import Phrase, joined
from longwatch.workspace.git import listed, readable
from longwatch.workspace.layers.result import Result
from longwatch.workspace.layers.trial import Trial


async def run_hidden(
    folder: GoalFolder,
    trial: Trial,
    result: Result,
    visible: Confinement,
    todo: str | None,
    trouble: str | None = None,
) -> CheckResult:
    """Gives what may be stored as evidence. `todo` is the one whose finish this is.

    They go on from what the other checks built, in the private `trial` that those had as `visible`. Nothing
    may be read from it afterwards. `trouble` is what went wrong in installing there.
    """
    began, store = time.monotonic(), folder.store
    goal = await store.aread(get, Goal, folder.goal.id)
    if not (commands := await store.aread(hidden.to_run, goal.id)):
        return hidden.as_evidence(commands is not None, 0)
    shut, outputs = await on_thread(_reveal, folder, trial, visible), []
    for command in commands:
        ran, started = await _run(folder, trial, result, command, shut, goal.budget.check_seconds)
        if not ran.passed:
            ran = replace(ran, output=joined("\n", [ran.output, trouble and f"[{trouble}]"]))
            break
        outputs.append(ran.output)
    await store.awrite(hidden.record, goal.id, todo, ran, started)
    hollow = await store.aread(facts.of_counts, goal, HIDDEN, outputs)
    return hidden.as_evidence(ran.passed, time.monotonic() - began, bool(hollow))


async def survey_hidden(
    folder: GoalFolder, trial: Trial, visible: Confinement, limit: float
) -> list[CheckResult]:
    """Run them all, for a baseline. That is no guess."""
    commands = await folder.store.aread(hidden.to_run, folder.goal.id) or ()
    shut = await on_thread(_reveal, folder, trial, visible)
    return [(await _run(folder, trial, None, command, shut, limit))[0] for command in commands]


def _reveal(folder: GoalFolder, trial: Trial, visible: Confinement) -> Confinement:
    ground = folder.layer.ground
    return replace(
        folder.with_services(folder.confinement(trial.reveal())),
        scratch=visible.scratch,
        network=False,
        domains=(),
        ports=(),
        allow_write=(),
        hide=(),
        allow_read=tuple(path for path in ground.hiding.paths if not path.is_relative_to(ground.path)),
    )


async def _run(
    folder: GoalFolder,
    trial: Trial,
    result: Result | None,
    command: str,
    confinement: Confinement,
    limit: float,
) -> tuple[CheckResult, bool]:
    """No error leaves this, since the agent's code may have chosen its words, such as a file's name."""
    try:
        await on_thread(trial.outdate_builds)
        ran = await run_command(command, confinement, timeout=limit)
        breach = await on_thread(_tampering, folder, trial, result) if result and ran.passed else None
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
