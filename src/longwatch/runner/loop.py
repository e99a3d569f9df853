"""The runner: hears of changes, takes turns from the store, and owns each until it has ended."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Goal, Turn, TurnKind
from longwatch.core.base.values import Problem
from longwatch.core.dispatch import dispatch, runners
from longwatch.core.dispatch.dispatch import Advance
from longwatch.core.goals import full_disks
from longwatch.core.goals.decision import Decision, Reason
from longwatch.disks import shortage
from longwatch.errors import Code, Unavailable
from longwatch.home import Home
from longwatch.runner.agenda import Agenda
from longwatch.runner.chat.job import ChatJob
from longwatch.runner.context import Context
from longwatch.runner.goal.closing import CheckJob
from longwatch.runner.goal.job import GoalJob
from longwatch.runner.goal.plan import PlanJob
from longwatch.runner.goal.review import AssessJob, ReviewJob
from longwatch.runner.goal.trying import TryJob
from longwatch.runner.goal.work import WorkJob
from longwatch.runner.presence import Presence
from longwatch.runner.transcript import Transcript
from longwatch.runner.turn.job import problem_of
from longwatch.runner.workload import Workload
from longwatch.settings import Settings
from longwatch.store.database import Store
from longwatch.store.feed import open_feed
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Event, Transaction
from longwatch.tasks import background, log, retrying, to_the_end, wait_at_most

_GOAL_JOBS: dict[TurnKind, type[GoalJob]] = {
    TurnKind.WORK: WorkJob,
    TurnKind.REPLAN: WorkJob,
    TurnKind.PLAN: PlanJob,
    TurnKind.ASSESS: AssessJob,
    TurnKind.REVIEW: ReviewJob,
    TurnKind.CHECK: CheckJob,
}
_PROGRESS = (
    EventKind.TURN_TEXT,
    EventKind.TURN_ACTIVITY,
    EventKind.TURN_USAGE,
    EventKind.TURN_PROMPTED,
    "check.",
    "note.",
    "attention.",
    "reply.",
)
_AFFECTS_ALL = ("runner.", "cap.", EventKind.USAGE_LIFTED, "workspace.")
_PASSING = (Code.STORE_UNREACHABLE, Code.STORE_BUSY, Code.DISK_FULL, Code.RUNNER_RETIRED)
_SWEEP_SECONDS = 600


class Runner:
    """Takes turns and runs them. One that is `serving` takes any; another only what it was told to adopt."""

    def __init__(self, context: Context, serving: bool, tasks: asyncio.TaskGroup) -> None:
        self.context = context
        self.workload = Workload(context, serving, tasks, self._task_ended)
        self.presence = Presence(context, serving, self.workload.abandon)
        self.waits: asyncio.Queue[Decision] = asyncio.Queue()  # each time that an adopted goal falls idle
        self._serving = serving
        self._adopted: set[str] = set()
        self._last_turns: set[str] = set()
        self._stepping = asyncio.Lock()
        self._agenda = Agenda()
        self._chats_changed = True
        self._sweep_due = 0.0
        self._changed = asyncio.Event()
        self._begun = asyncio.Event()

    def begin(self) -> None:
        """Start taking turns."""
        self._begun.set()

    async def adopt_goal(self, goal: Callable[[Transaction], Goal]) -> Goal:
        """Keep a goal for this runner. `goal` adds or resumes it, in the same transaction."""
        held = await self.context.store.awrite(lambda tx: runners.hold_goal(tx, self.context.id, goal(tx).id))
        self._adopted.add(held.id)
        self._look_at(held.id)
        return held

    async def adopt_turn(self, send: Callable[[Transaction], Turn], last: bool = False) -> Turn:
        """`send` queues a message. It runs here, unless another runner has that conversation's host alive.

        After one that is the `last`, later messages are left to a runner that is going to stay.
        """

        def send_and_hold(tx: Transaction) -> Turn:
            turn = send(tx)
            runners.hold_conversation(tx, self.context.id, known(turn.conversation))
            return turn

        turn = await self.context.store.awrite(send_and_hold)
        self._adopted.add(known(turn.conversation))
        if last:
            self._last_turns.add(turn.id)
        self._look_at(None)
        return turn

    async def let_go(self, conversation: str) -> None:
        """Give up an adopted conversation, and its idle host."""
        self._adopted.discard(conversation)
        await self.workload.hosts.close(conversation)

    async def stop_taking(self) -> list[Turn]:
        """Give up all that was adopted. Gives the turns that are still running here."""
        async with self._stepping:
            self._adopted.clear()
        return [job.turn for job in self.workload.jobs.values()]

    async def until_idle(self) -> None:
        await self.workload.until_idle()

    def _task_ended(self, goal: str | None, failed: bool) -> None:
        if failed:
            self._sweep_due = 0  # which ends any turn that is left running with no job
        self._look_at(goal)
        self._look_at(None)

    def _look_at(self, goal: str | None) -> None:
        if goal is None:
            self._chats_changed = True
        elif self._serving or goal in self._adopted:
            self._agenda.add([goal])
        self._changed.set()

    async def _listen(self, after: int) -> None:
        async for events in self.context.feed.follow(after):
            for event in events:
                if not event.kind.startswith(_PROGRESS):
                    self._hear(event)

    def _hear(self, event: Event) -> None:
        if event.turn and (job := self.workload.jobs.get(event.turn)):
            if event.kind in (EventKind.TURN_STOPPING, EventKind.TURN_ENDED):
                job.abort()
            elif event.kind == EventKind.TURN_STEERING:
                job.corrections.put_nowait(event.data.get("message") or event.data["note"])
        if event.kind in (EventKind.GOAL_PAUSED, EventKind.GOAL_CANCELLED):
            self.workload.end_probes(event.goal)
        if event.kind == EventKind.CONVERSATION_DELETED and event.conversation:
            self.workload.hosts.expire(event.conversation)
        if event.kind == EventKind.TURN_ENDED:
            error = event.data["error"]
            log.info("turn %s %s%s", event.turn, event.data["state"], f": {error['code']}" if error else "")
            self._agenda.turn_ended()
            self._look_at(None)
        if event.kind.startswith(_AFFECTS_ALL) and event.kind != EventKind.RUNNER_STARTED:
            self._sweep_due = 0
        self._look_at(event.goal)

    async def _dispatch(self) -> None:
        def passes(error: Exception) -> bool:
            self._sweep_due = 0  # in case a turn had started in the store
            return self._serving or getattr(error, "code", None) in _PASSING

        await self._begun.wait()
        while True:
            await retrying("taking turns", self._take_turns, passes)
            pause = min(self._agenda.ring_timers(), self.workload.hosts.next_expiry(), 30)
            await wait_at_most(
                0 if self._agenda and self.workload.has_room_for_goal() else pause, self._changed
            )

    async def _take_turns(self) -> None:
        await self.presence.until_held()
        self._changed.clear()
        more = True
        while more:
            async with self._stepping:
                # A turn that has started in the store must get its job, even if we are shutting down.
                more = await to_the_end(self._step())

    async def _step(self) -> bool:
        """Start what can start, chats first. False once there is nothing more to look at."""
        await self.workload.hosts.close_expired()
        if time.time() >= self._sweep_due:
            # A connection that died during a commit may have started a turn without our hearing of it.
            await self.context.store.awrite(
                runners.drop_unheard, self.context.id, frozenset(self.workload.jobs)
            )
            self._sweep_due, self._chats_changed = time.time() + _SWEEP_SECONDS, True
            active = await self.context.store.aread(dispatch.active_goals)
            self._agenda.add(goal for goal in active if self._serving or goal in self._adopted)
        if self._chats_changed:
            self._chats_changed = False
            for conversation in await self.context.store.aread(dispatch.waiting_chats):
                if (self._serving or conversation in self._adopted) and self.workload.has_room():
                    async with self._set_aside_on_error(conversation, dispatch.fail_next_message):
                        await self._take_chat(conversation)
        if self.workload.has_room_for_goal() and (goal := self._agenda.pop()):
            async with self._set_aside_on_error(goal, dispatch.halt_goal):
                await self._advance(goal)
            return True
        return self._chats_changed

    @asynccontextmanager
    async def _set_aside_on_error(
        self, id: str, set_aside: Callable[[Transaction, str, Problem], None]
    ) -> AsyncIterator[None]:
        """Store why one conversation or goal can't start, so that it holds up no other."""
        try:
            yield
        except Exception as error:
            if isinstance(error, Unavailable) or getattr(error, "code", None) in _PASSING:
                raise  # the trouble is the store's or this runner's
            self._sweep_due = 0  # in case its turn had started in the store
            await self.context.store.awrite(set_aside, id, problem_of(error, id))

    async def _take_chat(self, id: str) -> None:
        context = self.context
        if taken := await context.store.awrite(dispatch.take_chat_turn, context.id, id):
            if taken[0].id in self._last_turns:
                self._adopted.discard(id)
            await self.workload.start(ChatJob(context, *taken, self.workload.hosts))
        elif await context.store.aread(dispatch.needs_other_runner, context.id, id):
            await self.workload.hosts.close(id)

    async def _advance(self, goal: str) -> None:
        def advance(tx: Transaction) -> tuple[Advance, float]:
            return dispatch.advance_goal(tx, self.context.id, goal), tx.now

        step, now = await self.context.store.awrite(advance)
        for monitor in step.probes:
            self.workload.start_probe(monitor)
        if step.turn:
            self._agenda.add([goal])  # it may have room for another worker
            job = TryJob if step.is_try else _GOAL_JOBS[step.turn.kind]
            await self.workload.start(job(self.context, step.turn, self.workload.hosts))
        elif step.crowded:
            self._agenda.add_when_a_turn_ends(goal)
        if not step.turn and step.idle and goal in self.workload.hosts:
            await self.workload.hosts.close(goal)
        if step.wait and step.wait.reason is Reason.DISK_FULL and await self._look_for_room(goal):
            self._agenda.add([goal])
            return
        if step.wait and step.wait.until is not None:
            self._agenda.add_later(goal, step.wait.until - now)
        if step.wait and step.idle and goal in self._adopted:
            self.waits.put_nowait(step.wait)

    async def _look_for_room(self, id: str) -> bool:
        """Whether this has ended the goal's wait."""
        context = self.context
        goal = await context.store.aread(get, Goal, id)
        if await asyncio.to_thread(
            shortage, context.home, context.settings, goal.dir, *goal.access.allow_write
        ):
            return False
        return await context.store.awrite(full_disks.found_room, goal)

    async def _leave(self) -> None:
        await self.workload.abandon()
        await self.workload.until_idle()
        await self.workload.hosts.end_all()
        with suppress(Unavailable):  # then the next runner on this machine does it
            await self.context.store.awrite(runners.retire, self.context.id, crashed=False)


@asynccontextmanager
async def open_runner(
    home: Home, settings: Settings, store: Store, serving: bool = False, held: bool = False
) -> AsyncIterator[Runner]:
    """Run until the block ends. Then every process is gone, and every turn has its ending.

    A runner that is `held` takes no turn before `begin`.
    """
    async with open_feed(store) as feed, background() as tasks:
        runner = Runner(Context(home, settings, store, feed, Transcript(store)), serving, tasks)
        presence = runner.presence
        await presence.join()
        if not held:
            runner.begin()
        try:
            loops = runner._listen(feed.last), runner._dispatch(), presence.keep(), presence.watch()
            async with background(runner.context.transcript.run(), *loops):
                try:
                    yield runner
                finally:
                    runner.context.closing = True  # or a loop could wait out an outage before it ends
        finally:
            runner.context.closing = True
            await to_the_end(runner._leave())
