"""Driving one goal from a terminal, until it ends or needs something that the terminal can't give."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from longwatch.cli.commands import gate
from longwatch.cli.commands.run.progress import Progress
from longwatch.cli.commands.stop import wait_for_stops
from longwatch.cli.goal_report import goal_report
from longwatch.cli.output import answer, fail, say
from longwatch.cli.prompts import can_prompt, prompt
from longwatch.cli.pulls import publish_asking
from longwatch.cli.session import Session
from longwatch.cli.signals import signalled
from longwatch.core.base.actors import OWNER
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Gate, Goal, GoalState, Turn
from longwatch.core.github import pulls
from longwatch.core.goals import decision, gates, goals
from longwatch.core.goals.decision import Decision, Reason
from longwatch.core.turns import turns
from longwatch.errors import Code, Conflict, LongwatchError
from longwatch.operations import changes
from longwatch.operations.add_goal import PreparedGoal, add_goal
from longwatch.operations.edit_goal import GoalChange, edit_goal
from longwatch.operations.goal_folder import report_files
from longwatch.runner.loop import Runner, open_runner
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Event, Transaction
from longwatch.tasks import background, first_of

_STATUSES = {Reason.GATE: 3, Reason.DEPENDENCY: 3, Reason.BUDGET: 4}
_SLOW_STORE = 0.5  # seconds that Ctrl-C waits for the pause to be stored before it ends the agents anyway


async def run_goal(session: Session, request: PreparedGoal | GoalChange, id: str | None = None) -> int:
    """Add a goal, or change and resume the goal `id`, and work on it."""

    def add_or_resume(tx: Transaction) -> Goal:
        if isinstance(request, PreparedGoal):
            return add_goal(tx, OWNER, request, attended=True)
        return goals.resume_goal(
            tx, OWNER, edit_goal(tx, OWNER, session.home, session.settings, known(id), request).id
        )

    if id is not None and (goal := session.store.read(get, Goal, id)).ended:
        return _close(session, goal.id, _unpublished(goal) or session.store.read(decision.decide, goal))
    interrupted = signalled()
    async with open_runner(session.home, session.settings, session.store) as runner:
        seen = runner.context.feed.last
        goal = await runner.adopt_goal(add_or_resume)
        with Progress(session, goal, seen) as progress:
            if id is not None:
                progress.go_on(_elsewhere(runner, await session.store.aread(turns.running_turns, goal.id)))
            async with background(progress.follow(runner.context.feed)):
                ending = await first_of(
                    _work_and_publish(session, runner, goal.id, progress),
                    _pause_on(interrupted, runner, goal.id),
                )
            await progress.catch_up()
    await asyncio.to_thread(wait_for_stops, session, goal.id)  # another runner may have had a turn of it
    return _close(session, goal.id, None if interrupted.is_set() else ending)


def _unpublished(goal: Goal) -> LongwatchError | None:
    """Why a goal that was done already is no success yet."""
    if pulls.is_due(goal):
        return Conflict(
            Code.PULL_REQUEST, "{}", known(goal.pull).trouble or "its result is not on GitHub yet"
        )
    if goal.state is GoalState.DONE and goal.pull and (hold := goal.pull.hold):
        return Conflict(hold.problem.code, "{}", hold.problem.message)
    return None


async def _work_and_publish(
    session: Session, runner: Runner, id: str, progress: Progress
) -> Decision | LongwatchError:
    """An error is why its pull request is not up to date. Publishing may call for another round."""
    while True:
        ending = await _see_through(runner, id, progress)
        goal = await session.store.aread(get, Goal, id)
        if not (goal.followed and ending.reason is Reason.DONE):
            return ending
        try:
            if (await _publish(session, id, progress)).ended:
                return ending
        except LongwatchError as error:
            if error.code != Code.STALE:
                return error
        await runner.adopt_goal(lambda tx: get(tx, Goal, id))


async def _publish(session: Session, id: str, progress: Progress) -> Goal:
    from longwatch.github.asking import publish_now, with_site

    return await publish_asking(session, id, with_site(session, publish_now, id), lambda _: progress.aside())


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
        if wait.reason is Reason.GATE and can_prompt():
            for question in (await store.aread(gates.list_gates, goal, limit=1)).items:
                await _ask(runner, question, progress)
        elif wait.until is None and wait.reason is not Reason.CLAIMED:
            return wait
        else:
            progress.wait(wait.detail)


async def _ask(runner: Runner, question: Gate, progress: Progress) -> None:
    store, seen = runner.context.store, runner.context.feed.last

    def overtakes(event: Event) -> bool:
        """Whether another door may have answered, or other work may go on."""
        return event.goal == question.goal and event.kind.startswith(("gate.", "goal.", EventKind.TURN_ENDED))

    async with progress.aside():
        say(f"\n{gate.describe(question)}", err=True)
        text = await first_of(prompt("Your answer: "), runner.context.feed.wait_for(seen, overtakes))
    if text is not None:
        with suppress(Conflict):
            await store.awrite(gates.answer_gate, OWNER, question.id, text)


def _close(session: Session, id: str, ending: Decision | LongwatchError | None) -> int:
    """Print the closing report, and give the exit status. `ending` is None after an interruption."""
    goal = session.store.read(get, Goal, id)
    if goal.state is GoalState.DONE and goal.followed and not isinstance(ending, Decision):
        if not session.json:
            say("\n" + session.store.read(goal_report, goal, left=True))
        again = f"open or update its pull request with `longwatch goal pr {id}`"
        if ending is None:
            return fail(session, Code.INTERRUPTED, f"interrupted, and {id} is done; {again}", 130, goal)
        held = goal.pull and goal.pull.hold
        message = f"{ending.message}{'' if held else '; ' + again}"
        return fail(session, ending.code, message, 3 if held else 1, goal)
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
    if isinstance(ending, LongwatchError):
        return fail(session, ending.code, ending.message, 1, goal)
    if goal.pause:
        return fail(session, goal.pause.code, f"{goal.pause.message}; then {again}", 1, goal)
    message = ending.detail if goal.ended else f"{ending.detail}; then {again}"
    return fail(session, Code(ending.reason), message, _STATUSES.get(ending.reason, 1), goal)
