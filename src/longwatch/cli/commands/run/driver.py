"""Driving one goal from a terminal, until it ends or needs something that the terminal can't give."""

import asyncio
import signal
import sys
from contextlib import suppress

from msgspec.structs import replace

from longwatch.cli.commands import gate
from longwatch.cli.commands.run.progress import Progress
from longwatch.cli.commands.stop import wait_for_stops
from longwatch.cli.goal_report import goal_report
from longwatch.cli.output import answer, fail, say
from longwatch.cli.session import Session
from longwatch.cli.signals import signalled
from longwatch.core.base.actors import OWNER
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Gate, Goal, GoalState, Turn
from longwatch.core.goals import decision, gates, goals
from longwatch.core.goals.decision import Decision, Reason
from longwatch.core.turns import turns
from longwatch.errors import Code, Conflict
from longwatch.operations import changes
from longwatch.operations.add_goal import GoalRequest, add_goal, prepare_goal
from longwatch.operations.edit_goal import GoalChange, edit_goal
from longwatch.operations.goal_folder import report_files
from longwatch.runner.loop import Runner, open_runner
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Event, Transaction
from longwatch.tasks import background, first_of

_STATUSES = {Reason.GATE: 3, Reason.DEPENDENCY: 3, Reason.BUDGET: 4}
_SLOW_STORE = 0.5  # seconds that Ctrl-C waits for the pause to be stored before it ends the agents anyway


async def run_goal(session: Session, request: GoalChange, id: str | None = None) -> int:
    """Add the goal that a `GoalRequest` asks for, or change and resume the goal `id`, and work on it."""
    if isinstance(request, GoalRequest):
        prepared = prepare_goal(session.home, session.store, session.settings, OWNER, request)

    def add_or_resume(tx: Transaction) -> Goal:
        if id is None:
            return add_goal(tx, OWNER, prepared, attended=True)
        return goals.resume_goal(
            tx, OWNER, edit_goal(tx, OWNER, session.home, session.settings, id, request).id
        )

    if id is not None and (goal := session.store.read(get, Goal, id)).ended:
        return _close(session, goal.id, session.store.read(decision.decide, goal))
    interrupted = signalled()
    async with open_runner(session.home, session.settings, session.store) as runner:
        seen = runner.context.feed.last
        goal = await runner.adopt_goal(add_or_resume)
        with Progress(session, goal, seen) as progress:
            if id is not None:
                progress.go_on(_elsewhere(runner, await session.store.aread(turns.running_turns, goal.id)))
            async with background(progress.follow(runner.context.feed)):
                ending = await first_of(
                    _see_through(runner, goal.id, progress), _pause_on(interrupted, runner, goal.id)
                )
            await progress.catch_up()
    await asyncio.to_thread(wait_for_stops, session, goal.id)  # another runner may have had a turn of it
    return _close(session, goal.id, None if interrupted.is_set() else ending)


def _elsewhere(runner: Runner, running: list[Turn]) -> list[str]:
    return [turn.id for turn in running if turn.runner != runner.context.id]


async def _pause_on(interrupted: asyncio.Event, runner: Runner, goal: str) -> None:
    async def end_agents() -> None:
        await asyncio.sleep(_SLOW_STORE)
        await runner.workload.abandon()

    await interrupted.wait()
    with suppress(Conflict):  # it ended just now
        async with background(end_agents()):
            await runner.context.store.awrite(goals.pause_goal, OWNER, goal)


async def _see_through(runner: Runner, goal: str, progress: Progress) -> Decision:
    store = runner.context.store
    while True:
        wait = await runner.waits.get()
        if (
            wait.reason is not Reason.CLAIMED
            and (await store.aread(decision.next_todo, goal)).reason is not wait.reason
        ):
            continue  # overtaken already
        if wait.reason is Reason.GATE and sys.stdin.isatty() and sys.stderr.isatty():
            for question in (await store.aread(gates.list_gates, goal, limit=1)).items:
                await _ask(runner, question, progress)
        elif wait.until is None and wait.reason is not Reason.CLAIMED:
            return wait
        else:
            progress.wait(wait.detail)


async def _ask(runner: Runner, question: Gate, progress: Progress) -> None:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.output import create_output

    store, seen = runner.context.store, runner.context.feed.last

    def overtakes(event: Event) -> bool:
        """Whether another door may have answered, or other work may go on."""
        return event.goal == question.goal and event.kind.startswith(("gate.", "goal.", EventKind.TURN_ENDED))

    async def typed() -> str:
        prompt = PromptSession[str]("Your answer: ", output=create_output(sys.stderr))
        try:
            while not (text := (await prompt.prompt_async(handle_sigint=False)).strip()):
                pass
        except (KeyboardInterrupt, EOFError):
            signal.raise_signal(signal.SIGINT)
            await asyncio.Event().wait()
        return text

    await progress.catch_up()
    with progress.aside():
        say(f"\n{gate.describe(question)}", err=True)
        text = await first_of(typed(), runner.context.feed.wait_for(seen, overtakes))
    if text is not None:
        with suppress(Conflict):
            await store.awrite(gates.answer_gate, OWNER, question.id, text)


def _close(session: Session, id: str, ending: Decision | None) -> int:
    """Print the closing report, and give the exit status. `ending` is None after an interruption."""
    goal = session.store.read(get, Goal, id)
    if goal.state is GoalState.DONE:
        answer(session, goal, lambda: "\n" + session.store.read(goal_report, goal))
        return 0
    goal = replace(
        goal, files=report_files(changes.changed_files(session.home, session.store, id), goal.files)
    )
    if not session.json:
        say("\n" + session.store.read(goal_report, goal, left=True))
    again = f"go on with `longwatch run --goal {id}`"
    if ending is None:
        return fail(session, Code.INTERRUPTED, f"interrupted, and {id} is paused; {again}", 130, goal)
    if goal.pause:
        return fail(session, goal.pause.code, f"{goal.pause.message}; then {again}", 1, goal)
    message = ending.detail if goal.ended else f"{ending.detail}; then {again}"
    return fail(session, Code(ending.reason), message, _STATUSES.get(ending.reason, 1), goal)
