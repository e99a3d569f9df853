"""One turn: passes what Codex says to a listener, and the listener's answers back."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from msgspec import ValidationError, convert

from longwatch.hosts.codex import messages, outside, steps
from longwatch.hosts.codex.config import TOOL_PREFIX
from longwatch.hosts.codex.connection import Connection, Refused
from longwatch.hosts.codex.messages import Envelope, Item, TurnState
from longwatch.hosts.codex.meter import Meter
from longwatch.hosts.failures import Failure, HostError
from longwatch.hosts.protocol import Activity, Launch, Listener, Outcome, ToolResult
from longwatch.tasks import OwnedTasks
from longwatch.text import one_line
from longwatch.texts import Phrase

# Codex gives up on a silent model after five minutes, and checks on a silent command as often.
SILENCE_LIMIT = 15 * 60.0
RETRY_LIMIT = 20  # in a row; twice what Codex makes by default
CALL_LIMIT = 2.0  # seconds for a call to reach us. One that is queued behind a command never does.


class Turn:
    def __init__(self, connection: Connection, listener: Listener, launch: Launch, meter: Meter) -> None:
        self._loop = asyncio.get_running_loop()
        self.started: asyncio.Future[str] = self._loop.create_future()  # the turn's id
        self.ended: asyncio.Future[TurnState] = self._loop.create_future()
        self.listener = listener
        self.answer = ""
        self.concluding = asyncio.Event()  # we have interrupted it, because a tool's result ends it
        self.results: list[tuple[str, ToolResult]] = []  # of our tools, in the latest response
        self.corrections: set[str] = set()  # keys of those that have not reached the model yet
        self._meter = meter
        self._connection = connection
        self._launch = launch
        self._heard = self._loop.time()
        self._retries = 0
        self._speaking: str | None = None  # the message that text last came from
        self._answering = OwnedTasks()
        self._calls = OwnedTasks()
        self._called: set[str] = set()  # ids of the calls that have reached us
        self._following = OwnedTasks()
        self._outside = OwnedTasks()

    @property
    def id(self) -> str | None:
        return self.started.result() if self.started.done() else None

    @property
    def concluded(self) -> bool:
        return self.concluding.is_set()

    async def wait(self) -> TurnState:
        connection = self._connection
        while not self.ended.done():
            if connection.ended.done():
                raise connection.ended.result()
            patience = SILENCE_LIMIT if self._answering else self._heard + SILENCE_LIMIT - self._loop.time()
            if patience <= 0:
                raise connection.crash(Phrase("said nothing for {:g} minutes", SILENCE_LIMIT / 60))
            await connection.wait(self.ended, timeout=patience)
        return self.ended.result()

    async def end_approved_commands(self) -> None:
        await self._outside.cancel()

    async def abandon(self) -> None:
        """Stop waiting for the turn, and for any answer that it asked for."""
        self.ended.cancel()
        await self._answering.cancel()
        await self._following.cancel()

    def fail(self, error: Exception) -> None:
        """Pass an error that the listener raised on to the caller of `wait`."""
        if not self.ended.done():
            self.ended.set_exception(error)

    def receive(self, message: Envelope) -> None:
        self._heard = self._loop.time()
        if self.ended.done():
            return
        if message.id is not None:
            self._answering.start(self._answer(message))
            return
        match message.method:
            case "turn/started" if not self.started.done():
                self._meter.turn = convert(message.params, messages.TurnNews).turn.id
                self.started.set_result(self._meter.turn)
            case "thread/tokenUsage/updated" if not self.concluded:  # a response's tools have all returned
                self.results.clear()
            case "turn/completed":
                self.ended.set_result(convert(message.params, messages.TurnNews).turn)
            case "item/agentMessage/delta":
                delta = convert(message.params, messages.Delta)
                self._say(delta.item_id, delta.delta)
            case "item/started":
                self._begin(convert(message.params, messages.ItemNews).item)
            case "item/completed":
                self._complete(convert(message.params, messages.ItemNews).item)
            case "error":
                self._retry(convert(message.params, messages.Retry))

    def tool_returned(self, id: str, tool: str, given: str, parts: list[str]) -> None:
        if rejected := steps.rejection(id, tool, given, parts):
            self.listener.activity(rejected[0])
            self.listener.outcome(rejected[1])

    def _say(self, item: str, text: str) -> None:
        if text:
            self.listener.text(text if self._speaking in (None, item) else "\n\n" + text)
            self._speaking = item

    def _begin(self, item: Item) -> None:
        match item.type:
            case "userMessage":  # a correction cuts the response short
                self._meter.settle()
            case "reasoning" | "agentMessage" if not item.delivery:
                self._meter.responding()
            case "commandExecution":
                self.listener.activity(Activity("command", steps.unwrapped(item.command), item.id))
                self._charge_response()
            case "fileChange":
                paths = ", ".join(change.path for change in item.changes)
                self.listener.activity(Activity("edit", paths, item.id))
            case "imageView":
                self.listener.activity(Activity("read", item.path))
            case "dynamicToolCall" | "mcpToolCall" | "webSearch":
                self.listener.activity(Activity("tool", item.tool.removeprefix(TOOL_PREFIX) or "web search"))
            case "contextCompaction":
                self.listener.activity(Activity("compaction"))

    def _complete(self, item: Item) -> None:
        self._retries = 0
        if item.type == "userMessage" and item.client_id:
            self.corrections.discard(item.client_id)
            self.listener.steered(item.client_id)
        elif item.type in ("commandExecution", "fileChange"):
            self.listener.outcome(steps.outcome_of(item))
        elif item.type == "contextCompaction":
            self._meter.read()
        elif item.type == "agentMessage" and item.delivery:
            self._say(item.id, item.text)
            self.listener.tell(item.text)
        elif item.type == "agentMessage" and item.text:
            self.answer = item.text
            if self._speaking != item.id:  # some providers send no deltas
                self._say(item.id, item.text)

    def _charge_response(self) -> None:
        """Charge a response as it ends, since its tools may run for long and the runner die meanwhile."""
        if not self._following:
            self._following.start(self._follow_response())

    async def _follow_response(self) -> None:
        try:
            await self._meter.follow_response()
        except Exception as error:
            self.fail(error)

    def _retry(self, retry: messages.Retry) -> None:
        if not retry.will_retry:
            return
        self._meter.settle()
        self._retries += 1
        self.listener.activity(
            Activity("retry", one_line(retry.error.additional_details or retry.error.message))
        )
        if self._retries > RETRY_LIMIT:
            reason = Phrase(
                "Codex could not reach its model in {} tries; check the provider and the network", RETRY_LIMIT
            )
            self._connection.end(HostError(Failure.UNAVAILABLE, reason))

    async def _answer(self, message: Envelope) -> None:
        try:
            result = await self._decide(message)
        except ValidationError as error:
            self._connection.crash(Phrase("sent nonsense ({})", error))
        except Exception as error:
            self.fail(error)
        else:
            if self.concluded:  # an answer could get in before the interrupt, and bring a request
                return
            if result is None:
                self._connection.send(id=message.id, error={"code": -32601, "message": "not supported"})
            else:
                self._connection.send(id=message.id, result=result)
        finally:
            self._heard = self._loop.time()

    async def _decide(self, message: Envelope) -> dict[str, Any] | None:
        match message.method:
            case "item/tool/call":
                call = convert(message.params, messages.ToolCall)
                with self._script_held(call):
                    calling = self._calls.start(self._call(call))
                    self._called.add(call.call_id)
                    self._charge_response()
                    result = await calling
                    if result.ends_turn:
                        await self._conclude(call.thread_id)
                return {"success": result.ok, "contentItems": [{"type": "inputText", "text": result.text}]}
            case "item/tool/requestUserInput":
                questions = convert(message.params, messages.Questions).questions
                return {"answers": {question.id: await self._ask(question) for question in questions}}
        return None

    async def _conclude(self, thread: str) -> None:
        """Interrupt the turn while its call is unanswered: that alone spares the next request.

        First the response must end, or its tokens would be lost, and its other calls to us must return.
        """
        calls = await self._meter.follow_response(waiting=True)
        ours = {id for id, tool in calls.items() if tool.startswith(TOOL_PREFIX)}
        with suppress(TimeoutError):
            async with asyncio.timeout(CALL_LIMIT):
                while not ours <= self._called:
                    await asyncio.sleep(0.005)
        while self._calls:
            await asyncio.wait(self._calls)
        if not self.corrections:  # an interrupt would throw them away
            self.concluding.set()
            with suppress(Refused):  # it is over already
                await self._connection.request(
                    "turn/interrupt", {"threadId": thread, "turnId": self.id}, dict
                )

    @contextmanager
    def _script_held(self, call: messages.ToolCall) -> Iterator[None]:
        """Keep a script from going back to the model, which might end the turn and so cancel the call.

        A script can call our tools where the thread has them as plain functions: it was begun on another
        maker's model, or by longwatch 0.1.
        """
        if call.namespace:
            yield
            return
        self._connection.tell("thread/increment_elicitation", {"threadId": call.thread_id})
        try:
            yield
        finally:
            self._connection.tell("thread/decrement_elicitation", {"threadId": call.thread_id})

    async def _call(self, call: messages.ToolCall) -> ToolResult:
        if not isinstance(call.arguments, dict):
            return ToolResult("The arguments must be a JSON object.", ok=False)
        tool = call.tool.removeprefix(TOOL_PREFIX)
        if self.concluded:
            return ToolResult("The turn is over.", ok=False)
        if tool == outside.TOOL.name:
            result = await self._run_outside(call.call_id, call.arguments)
        else:
            result = await self.listener.call(tool, call.arguments)
        self.results.append((tool, result))
        return result

    async def _run_outside(self, id: str, arguments: dict[str, Any]) -> ToolResult:
        try:
            wish = convert(arguments, outside.Arguments)
        except ValidationError as error:
            return ToolResult(str(error), ok=False)
        # A conversation keeps its tools when it is resumed, so being offered this one proves nothing.
        may_ask, step = outside.may_ask(self._launch), Activity("command", wish.command, id)
        if not may_ask:
            self.listener.activity(step)
            self.listener.outcome(Outcome(id, "rejected", "No command can leave the sandbox here."))
        approved = may_ask and await self.listener.approve(wish.command, wish.reason)
        if not approved or self._connection.ended.done():
            return ToolResult("The user did not approve this command.", ok=False)
        self.listener.activity(step)
        ran = await self._outside.start(outside.run(id, wish.command, self._launch.confinement))
        self.listener.outcome(ran)
        status = "Timed out" if ran.exit_code is None else f"Exit status {ran.exit_code}"
        return ToolResult(f"{status}. Output:\n{ran.output}", ok=ran.state == "ok")

    async def _ask(self, question: messages.Question) -> dict[str, list[str]]:
        options = tuple(option.label for option in question.options or ())
        answer = await self.listener.ask(question.question, options)
        return {"answers": [] if answer is None else [answer]}
