"""One turn: passes what Codex says to a listener, and the listener's answers back."""

import asyncio
import re
import shlex
from typing import Any

import msgspec
from msgspec.json import decode

from longwatch.hosts.codex import messages
from longwatch.hosts.codex.config import TOOL_PREFIX
from longwatch.hosts.codex.connection import Connection
from longwatch.hosts.codex.messages import Envelope, Item, TurnState
from longwatch.hosts.protocol import Activity, Failure, HostError, Listener, ToolResult
from longwatch.text import one_line

# Codex gives up on a silent model after five minutes, and checks on a silent command as often.
SILENCE_LIMIT = 15 * 60.0
RETRY_LIMIT = 20  # in a row; twice what Codex makes by default


class Turn:
    def __init__(self, connection: Connection, listener: Listener, folder: str) -> None:
        self._loop = asyncio.get_running_loop()
        self.started: asyncio.Future[str] = self._loop.create_future()  # the turn's id
        self.ended: asyncio.Future[TurnState] = self._loop.create_future()
        self.listener = listener
        self.answer = ""
        self._connection = connection
        self._folder = folder
        self._heard = self._loop.time()
        self._retries = 0
        self._speaking: str | None = None  # the message that text last came from
        self._edits: dict[str, str] = {}
        self._answering: dict[int | str, asyncio.Task[None]] = {}

    @property
    def id(self) -> str | None:
        return self.started.result() if self.started.done() else None

    async def wait(self) -> TurnState:
        connection = self._connection
        while not self.ended.done():
            if connection.ended.done():
                raise connection.ended.result()
            patience = SILENCE_LIMIT if self._answering else self._heard + SILENCE_LIMIT - self._loop.time()
            if patience <= 0:
                raise connection.crash(f"said nothing for {SILENCE_LIMIT / 60:g} minutes")
            await asyncio.wait(
                [self.ended, connection.ended], timeout=patience, return_when="FIRST_COMPLETED"
            )
        return self.ended.result()

    async def drop_requests(self) -> None:
        tasks = list(self._answering.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def receive(self, message: Envelope) -> None:
        self._heard = self._loop.time()
        if self.ended.done():
            return
        if message.id is not None:
            self._answering[message.id] = asyncio.create_task(self._answer(message.id, message))
            return
        match message.method:
            case "turn/started" if not self.started.done():
                self.started.set_result(decode(message.params, type=messages.TurnNews).turn.id)
            case "turn/completed":
                self.ended.set_result(decode(message.params, type=messages.TurnNews).turn)
            case "item/agentMessage/delta":
                delta = decode(message.params, type=messages.Delta)
                self._say(delta.item_id, delta.delta)
            case "item/started":
                self._begin(decode(message.params, type=messages.ItemNews).item)
            case "item/completed":
                self._complete(decode(message.params, type=messages.ItemNews).item)
            case "error":
                self._retry(decode(message.params, type=messages.Retry))
            case "serverRequest/resolved":
                if task := self._answering.get(decode(message.params, type=messages.Withdrawal).request_id):
                    task.cancel()

    def _say(self, item: str, text: str) -> None:
        if text:
            self.listener.text(text if self._speaking in (None, item) else "\n\n" + text)
            self._speaking = item

    def _begin(self, item: Item) -> None:
        match item.type:
            case "commandExecution":
                self.listener.activity(Activity("command", _unwrapped(item.command)))
            case "fileChange":
                self._edits[item.id] = ", ".join(change.path for change in item.changes)
                self.listener.activity(Activity("edit", self._edits[item.id]))
            case "imageView":
                self.listener.activity(Activity("read", item.path))
            case "dynamicToolCall" | "mcpToolCall" | "webSearch":
                self.listener.activity(Activity("tool", item.tool.removeprefix(TOOL_PREFIX) or "web search"))
            case "contextCompaction":
                self.listener.activity(Activity("compaction"))

    def _complete(self, item: Item) -> None:
        self._retries = 0
        if item.type == "userMessage" and item.client_id:
            self.listener.steered(item.client_id)
        elif item.type == "agentMessage" and item.text:
            self.answer = item.text
            if self._speaking != item.id:  # some providers send no deltas
                self._say(item.id, item.text)

    def _retry(self, retry: messages.Retry) -> None:
        if not retry.will_retry:
            return
        self._retries += 1
        self.listener.activity(
            Activity("retry", one_line(retry.error.additional_details or retry.error.message))
        )
        if self._retries > RETRY_LIMIT:
            reason = (
                f"Codex could not reach its model in {RETRY_LIMIT} tries; check the provider and the network"
            )
            self._connection.end(HostError(Failure.UNAVAILABLE, reason))

    async def _answer(self, request: int | str, message: Envelope) -> None:
        try:
            result = await self._decide(message)
        except msgspec.DecodeError as error:
            self._connection.crash(f"sent nonsense ({error})")
        except Exception as error:  # the listener's own fault, which the caller of `run` must see
            if not self.ended.done():
                self.ended.set_exception(error)
        else:
            if result is None:
                self._connection.send(id=request, error={"code": -32601, "message": "not supported"})
            else:
                self._connection.send(id=request, result=result)
        finally:
            self._heard = self._loop.time()
            del self._answering[request]

    async def _decide(self, message: Envelope) -> dict[str, Any] | None:
        match message.method:
            case "item/tool/call":
                result = await self._call(decode(message.params, type=messages.ToolCall))
                return {"success": result.ok, "contentItems": [{"type": "inputText", "text": result.text}]}
            case "item/commandExecution/requestApproval" | "item/fileChange/requestApproval":
                approved = await self._approve(decode(message.params, type=messages.Approval))
                return {"decision": "accept" if approved else "decline"}
            case "item/tool/requestUserInput":
                questions = decode(message.params, type=messages.Questions).questions
                return {"answers": {question.id: await self._ask(question) for question in questions}}
        return None

    async def _call(self, call: messages.ToolCall) -> ToolResult:
        if not isinstance(call.arguments, dict):
            return ToolResult("The arguments must be a JSON object.", ok=False)
        return await self.listener.call(call.tool.removeprefix(TOOL_PREFIX), call.arguments)

    async def _approve(self, approval: messages.Approval) -> bool:
        if approval.command:
            elsewhere = approval.cwd not in (None, self._folder)
            shown = _unwrapped(approval.command) + (f"  # in {approval.cwd}" if elsewhere else "")
        elif approval.item_id in self._edits:
            shown = f"edit {self._edits[approval.item_id]}"
        else:  # there is no one command to show, as when a running one asks for a host
            return False
        return await self.listener.approve(shown, approval.reason or "")

    async def _ask(self, question: messages.Question) -> dict[str, list[str]]:
        options = tuple(option.label for option in question.options or ())
        answer = await self.listener.ask(question.question, options)
        return {"answers": [] if answer is None else [answer]}


def _unwrapped(command: str) -> str:
    """The command as the agent wrote it, without the system shell that Codex put around it."""
    try:
        words = shlex.split(command) if len(command) < 4096 else []
    except ValueError:
        return command
    wrapped = len(words) == 3 and re.fullmatch(r"(/usr)?/bin/(ba|z)?sh -c", " ".join(words[:2]))
    return words[2] if wrapped else command
