"""One prompt to a host and all that comes back: text, usage, tool calls, approvals and corrections."""

import asyncio
import os
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal, TypeVar

from msgspec.structs import replace

from longwatch.core.base.actors import AGENT
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Conversation, HostSession, Turn
from longwatch.core.base.values import Problem
from longwatch.core.goals.notes import Note, add_note
from longwatch.core.turns import approvals, conversations, spending, turns
from longwatch.core.turns.approvals import Approval
from longwatch.errors import Code, LongwatchError
from longwatch.hosts.protocol import Activity, Host, Outcome, Prompt, Session, ToolResult, Usage
from longwatch.operations.pricing.prices import price_of
from longwatch.runner.context import Message
from longwatch.runner.turn.job import Job
from longwatch.runner.turn.toolbox import Offer
from longwatch.sandbox.limits.warden import watching
from longwatch.sandbox.limits.watch import Watch
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.tasks import OwnedTasks, background, on_thread, to_the_end, wait_at_most
from longwatch.text import clip, format_duration, storable
from longwatch.texts import Action, Phrase
from longwatch.texts.actions import Do

T = TypeVar("T")
_HISTORY_LOST = Problem(
    Code.HISTORY_LOST, Phrase("the host no longer had this conversation, so its earlier history is gone")
)
_UNPAID = Phrase(
    "the turn reached a limit of its budget while the store could not be written; {}",
    Action(Do.SEE_STATUS, "see `longwatch status`"),
)
_LONGEST_ANSWER = 32 * 2**20
_LONGEST_NOTE = 20_000
_SLOW_STORE = 0.5  # seconds that a charge may take before the agent is held to what it last had left


class Exchange:
    """The host's `Listener` for one turn. Unless the agent ends the turn itself, the host is closed."""

    def __init__(self, job: Job, host: Host, offers: Sequence[Offer[Any]], seconds: float) -> None:
        self.closed = False
        self.writes = 0  # steps so far that may have changed files
        self.corrections: list[str] = []  # the messages that joined it and reached the model
        self.tools_used: list[tuple[str, str]] = []  # ours, each with its result, if it succeeded
        self._job, self._host, self._turn, self._store = job, host, job.turn, job.store
        self._offers = {offer.tool.name: offer for offer in offers}
        self._seconds = seconds
        self._unpaid = Usage()
        self._calls = 0  # of our tools, under way
        self._ending = False  # a tool's result has asked for the turn's end
        self._overspent: LongwatchError | None = None
        self._told = [job.ending.text]  # a chat may try its message again, and what was told stays told
        self._offered: dict[str, str | None] = {}  # the words of corrections, by key
        self._used = asyncio.Event()
        self._cut = asyncio.Event()
        self._one_tool = asyncio.Lock()
        self._asked = OwnedTasks()  # tool calls, approvals and questions under way
        self._writes = OwnedTasks()  # they may wait out an outage, so are awaited only once the host is gone
        self._arrived: asyncio.Queue[str] = asyncio.Queue()

    async def run(self, session: Session, prompt: Prompt) -> None:
        """Prompt the host, and put its answer, or what went wrong, into the job's ending."""
        known = HostSession(session.id, session.model, session.provider, session.exact_usage)
        context, account = self._job.context, (session.model, session.provider, session.subscribed)
        price = await on_thread(price_of, context.home, context.settings, *account)

        def attach(tx: Transaction) -> spending.Allowance:
            turns.attach_session(tx, self._turn.id, known, price)
            return spending.charge(tx, self._turn.id)

        allowance = await self._store.awrite(attach)
        if session.history_lost:
            self._job.remark(_HISTORY_LOST)
        watch = Watch(self._host.confinement)
        async with watching(watch, self._host.sandboxed, self.cut):
            await self._converse(prompt, allowance)
        if watch.breach:  # it may have been found only as the turn ended
            self._job.fail(watch.breach)
            self.closed = True
            await self._host.close()

    async def _converse(self, prompt: Prompt, allowance: spending.Allowance) -> None:
        answer = asyncio.create_task(self._host.run(prompt, self))
        answer.add_done_callback(lambda _: self._cut.set())
        try:
            async with background(
                self._meter(allowance), self._pass_corrections(), self._confirm_corrections()
            ):
                await self._cut.wait()
        finally:
            await to_the_end(self._finish(answer))
        if not self.closed:
            await self.end_commands()

    def cut(self, cause: LongwatchError) -> None:
        """End the turn now, from our side."""
        if not self._cut.is_set():
            self._job.fail(cause)
        self._cut.set()

    async def end_commands(self) -> None:
        await self._host.end_commands()

    async def _finish(self, answer: "asyncio.Task[str]") -> None:
        for task in self._asked:
            task.cancel()
        by_itself = answer.done() and not answer.cancelled()
        if not by_itself or answer.exception():
            self.closed = True
            await self._host.close()
            answer.cancel()
        await asyncio.gather(answer, *self._asked, *self._writes, return_exceptions=True)
        while not self._arrived.empty():
            await self._job.context.persist(conversations.settle_steer, self._arrived.get_nowait(), True)
        if self._unpaid != Usage():
            await self._pay()
        if by_itself:
            try:
                self._told.append(answer.result())
            except LongwatchError as error:
                self._job.fail(error)
        text = "\n\n".join(filter(None, self._told))
        self._job.ending = replace(self._job.ending, text=clip(storable(text), _LONGEST_ANSWER))

    def text(self, delta: str) -> None:
        self._job.context.transcript.text(self._turn, delta)

    def tell(self, message: str) -> None:
        """It goes out with the answer. Nobody waits for a goal's answers, so there it is a note too."""
        self._told.append(message)
        if subject := self._turn.todo or self._turn.goal:
            self._writes.start(self._leave_note(subject, clip(storable(message), _LONGEST_NOTE)))

    async def _leave_note(self, subject: str, text: str) -> None:
        with suppress(LongwatchError):  # the goal has ended, or the message is blank
            await self._job.context.persist(add_note, AGENT, subject, text)

    def activity(self, activity: Activity) -> None:
        self._ending = False  # the agent goes on, so its budget must be able to stop it
        self.writes += activity.kind in ("command", "edit")
        self._job.steps.begin(activity)

    def outcome(self, outcome: Outcome) -> None:
        self._job.steps.end(outcome)

    def usage(self, usage: Usage) -> None:
        self._job.tab.note(_tokens(usage), usage.cached, usage.output, usage.written)
        self._unpaid += usage
        self._used.set()

    def steered(self, key: str) -> None:
        self._ending = False
        self._used.set()
        if key.startswith("u"):
            self._arrived.put_nowait(key)
        if text := self._offered.pop(key, None):
            self.corrections.append(text)
        self._job.context.transcript.add(self._turn, EventKind.TURN_STEERED, {"by": key})

    async def call(self, tool: str, arguments: dict[str, Any]) -> ToolResult:
        if tool not in self._offers:
            return ToolResult(f"There is no tool {tool!r}.", ok=False)
        self._calls += 1
        try:
            result = await self._run_for_host(self._use(self._offers[tool], arguments))
        finally:
            self._calls -= 1
        if result.ok:
            self.tools_used.append((tool, result.text))
        if self._overspent and not result.ends_turn:
            self._job.fail(self._overspent)
            result = replace(result, ends_turn=True)
        self._ending |= result.ends_turn
        return result

    async def approve(self, command: str, reason: str) -> bool:
        allowed = (await self._run_for_host(self._request("command", command, reason))).state == "allowed"
        if allowed:
            await self._run_for_host(self._job.before_leaving_sandbox())
        return allowed

    async def ask(self, question: str, options: tuple[str, ...]) -> str | None:
        return (await self._run_for_host(self._request("question", question, options=options))).answer

    async def _run_for_host(self, work: Coroutine[Any, Any, T]) -> T:
        """Run what the host asked for in a task that we end, so that no check outlives its turn."""
        task = self._asked.start(work)
        if self._cut.is_set():
            task.cancel()
        return await task

    async def _use(self, offer: Offer[Any], arguments: dict[str, Any]) -> ToolResult:
        async with self._one_tool:
            await self._job.context.transcript.flush()  # so that the log shows things in order
            return await offer.call(arguments)

    async def _request(
        self, kind: Literal["command", "question"], text: str, reason: str = "", options: tuple[str, ...] = ()
    ) -> Approval:
        def request(tx: Transaction) -> Approval:
            turn = turns.live(tx, self._turn.id)
            return approvals.request(
                tx, turn, kind, storable(text), storable(reason), tuple(map(storable, options))
            )

        await self._job.context.transcript.flush()
        feed = self._job.context.feed
        after = feed.last
        id = (await self._store.awrite(request)).id
        try:
            await feed.wait_for(
                after,
                lambda e: e.kind == EventKind.APPROVAL_SETTLED and e.data["approval"] == id,
                approvals.PATIENCE,
            )
        finally:
            await self._store.awrite(approvals.deny_pending, self._turn.id, id)
        return await self._store.aread(get, Approval, id)

    async def _meter(self, allowance: spending.Allowance) -> None:
        """Charge each report as it comes, and cut the turn when tokens or time run out.

        Our tools use no tokens, so a call that is paid for, such as a finish, is seen through first.
        """
        loop = asyncio.get_running_loop()
        deadline = loop.time() + self._seconds
        while True:
            if allowance.shortage:
                self._overspent = LongwatchError(Code.BUDGET, allowance.shortage)
                if allowance.seconds <= 0 or not (self._calls or self._ending):
                    return self.cut(self._overspent)
            if loop.time() >= deadline:
                limit = format_duration(self._seconds)
                why = "the turn reached its time limit of {}; ask for less at once"
                return self.cut(LongwatchError(Code.TIMEOUT, why, limit))
            ends = min(deadline, loop.time() + allowance.seconds)
            await wait_at_most(max(min(ends - loop.time(), 60), 0.01), self._used)
            self._used.clear()
            left, paying = allowance.tokens - _tokens(self._unpaid), self._pay()
            while not (await asyncio.wait([paying], timeout=_SLOW_STORE))[0]:
                if _tokens(self._unpaid) >= left or loop.time() >= ends:
                    return self.cut(LongwatchError(Code.BUDGET, _UNPAID))
            allowance = paying.result()

    def _pay(self) -> "asyncio.Task[spending.Allowance]":
        usage, self._unpaid = self._unpaid, Usage()
        charge = partial(spending.charge, output=usage.output, written=usage.written)
        paying = self._job.context.persist(
            charge, self._turn.id, _tokens(usage), usage.cached, usage.estimated
        )
        return self._writes.start(paying)

    async def _pass_corrections(self) -> None:
        while True:
            key = await self._job.corrections.get()
            if key.startswith("n"):
                note = await self._store.aread(get, Note, key)
                await self._host.steer(key, f"A correction from the {note.author}: {note.text}")
                continue
            message = await self._store.aread(get, Turn, key)
            if message.ended is not None:
                continue
            text = await self._admit_correction(message)
            self._offered[key] = text
            if text is None or not await self._host.steer(key, text):
                await self._store.awrite(conversations.settle_steer, key, False)

    async def _admit_correction(self, message: Turn) -> str | None:
        """Verify a correction like any request, and give its words. None leaves it to a turn of its own."""
        if message.route is None:
            here = all(map(os.path.exists, message.attachments))
            return Message(message.input, message.attachments).words if here else None
        if channel := self._job.context.channels.get(message.route.channel):
            with suppress(LongwatchError):  # that turn will meet it again, and report it
                conversation = await self._store.aread(get, Conversation, message.conversation or "")
                admitted = await channel.admit(message, conversation)
                return None if admitted.attachments or admitted.remarks else admitted.text
        return None

    async def _confirm_corrections(self) -> None:
        while True:
            key = await self._arrived.get()
            await asyncio.shield(
                self._writes.start(self._job.context.persist(conversations.settle_steer, key, True))
            )


def _tokens(usage: Usage) -> int:
    return usage.input + usage.output
