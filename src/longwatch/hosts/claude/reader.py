"""Turns Claude Code's messages into text, activity, usage and the end of a turn."""

import os
import re
from contextlib import suppress

import claude_agent_sdk as sdk

from longwatch.hosts.claude.access import SERVER, TOOL_PREFIX
from longwatch.hosts.failures import Failure, HostError, classify, model_error
from longwatch.hosts.pipe import Json
from longwatch.hosts.piped import Turn
from longwatch.hosts.protocol import BYTES_PER_TOKEN, Activity, Listener, Outcome, Usage
from longwatch.texts import Action, Phrase

_ENDS = 2**16  # bytes that are read from each end of a long output
LOG_IN = Action(
    Phrase("log in to Claude Code on the machine that runs it, or set ANTHROPIC_API_KEY there"),
    "run `longwatch login --host claude`, or set ANTHROPIC_API_KEY",
)


class Meter:
    """Counts each response as it streams, so that a budget can stop a turn, and settles up at the end.

    Only the totals at a turn's end include compaction, and responses that were not streamed.
    """

    def __init__(self, *, resumed: bool) -> None:
        self._response = Usage()
        self._uncounted = 0  # bytes streamed since the last count of output, which ends a response
        self._total = None if resumed else Usage()  # totals include earlier processes' turns

    def count(self, event: Json, listener: Listener) -> None:
        if event["type"] == "message_start":
            self.estimate_unfinished(listener)
            self._response = Usage()
        elif event["type"] == "content_block_delta":
            pieces = (event["delta"].get(key, "") for key in ("text", "thinking", "partial_json"))
            self._uncounted += len("".join(pieces).encode(errors="replace"))
        elif event["type"] == "message_delta":
            self._uncounted = 0
        counts = {k: v or 0 for k, v in (event.get("message", event).get("usage") or {}).items()}
        so_far = Usage(
            counts.get("input_tokens", 0) + counts.get("cache_creation_input_tokens", 0),
            counts.get("cache_read_input_tokens", 0),
            counts.get("output_tokens", 0),
            written=counts.get("cache_creation_input_tokens", 0),
        )
        if (new := so_far.beyond(self._response)) != Usage():
            self._response += new
            self._total = self._total and self._total + new
            listener.usage(new)

    def estimate_unfinished(self, listener: Listener) -> None:
        """Charge for what a response had written when it was cut off."""
        if tokens := -(-self._uncounted // BYTES_PER_TOKEN):
            listener.usage(Usage(output=tokens, estimated=tokens))
        self._uncounted = 0

    def settle(self, result: sdk.ResultMessage, listener: Listener) -> None:
        total = Usage()
        for used in (result.model_usage or {}).values():
            written, read = used["cacheCreationInputTokens"], used["cacheReadInputTokens"]
            total += Usage(used["inputTokens"] + written, read, used["outputTokens"], written=written)
        if self._total and (new := total.beyond(self._total)) != Usage():
            listener.usage(new)
        self._total = total


class Reader:
    """Reads one turn."""

    def __init__(self, turn: Turn, meter: Meter) -> None:
        self.turn = turn
        self.corrections: dict[str, str] = {}  # keys of those not yet delivered, by message id
        self._listener = turn.listener
        self._meter = meter
        self._streamed: str | None = None
        self._commands: set[str] = set()  # ids of those under way
        self._error: str | None = None
        self._limit: sdk.RateLimitInfo | None = None

    def read(self, message: sdk.Message) -> bool:
        """Whether the turn is over. Raises `HostError` if it failed."""
        match message:
            case sdk.StreamEvent(event=event):
                self._read_event(event)
            case sdk.AssistantMessage(error=str(error)):
                self._error = error
            case sdk.AssistantMessage():
                self._read_blocks(message)
            case sdk.UserMessage(uuid=str(message_id)) if message_id in self.corrections:
                self._listener.steered(self.corrections.pop(message_id))
            case sdk.UserMessage(content=list(blocks)):
                for block in blocks:
                    if isinstance(block, sdk.ToolResultBlock):
                        self._read_outcome(block, message.tool_use_result)
            case sdk.RateLimitEvent(rate_limit_info=limit):
                self._limit = limit if limit.status == "rejected" else None
            case sdk.SystemMessage(subtype="compact_boundary"):
                self._listener.activity(Activity("compaction"))
            case sdk.SystemMessage(subtype="api_retry" | "model_fallback", data=data):
                self._listener.activity(Activity("retry", str(data.get("content") or data.get("error", ""))))
            case sdk.ResultMessage():
                return self._read_result(message)
        return False

    def _read_event(self, event: Json) -> None:
        self._meter.count(event, self._listener)
        match event:
            case {"type": "message_start", "message": {"id": message_id}}:
                self._streamed = message_id
                self.turn.end_message()
            case {"delta": {"type": "text_delta", "text": text}}:
                self.turn.say(text)

    def _read_blocks(self, message: sdk.AssistantMessage) -> None:
        for block in message.content:
            if isinstance(block, sdk.ToolUseBlock):
                if block.name == "Bash":
                    self._commands.add(block.id)
                self._listener.activity(_activity(block))
            elif isinstance(block, sdk.TextBlock) and message.message_id != self._streamed:
                self.turn.end_message()  # after a broken stream, Claude Code asks again without one
                self.turn.say(block.text)

    def _read_outcome(self, result: sdk.ToolResultBlock, details: object) -> None:
        id, said = result.tool_use_id, result.content or ""
        text = said if isinstance(said, str) else "\n".join(part.get("text", "") for part in said)
        if id in self._commands:
            self._commands.remove(id)
            self._listener.outcome(_command_outcome(id, text, bool(result.is_error), details))
        else:
            self._listener.outcome(Outcome(id, "failed" if result.is_error else "ok", text))

    def _read_result(self, result: sdk.ResultMessage) -> bool:
        self._meter.settle(result, self._listener)
        # Claude Code answers a correction that came too late as a turn of its own. To us it is the same one.
        if self.corrections or (result.origin and result.origin["kind"] == "task-notification"):
            self._error = None
            return False
        if result.is_error:
            raise self._failure(result)
        return True

    def _failure(self, result: sdk.ResultMessage) -> HostError:
        said = result.result or "; ".join(result.errors or ()) or result.subtype
        name = result.terminal_reason if result.terminal_reason == "prompt_too_long" else self._error
        if result.stop_reason == "refusal":
            name = result.stop_reason
        # A plan stays "rejected" while extra usage pays for its requests, and those can fail in other ways.
        if self._limit and (name == "rate_limit" or result.api_error_status == 429):
            return model_error("Claude Code", Failure.USAGE_LIMIT, said, LOG_IN, self._limit.resets_at)
        return model_error("Claude Code", classify(said, name, result.api_error_status), said, LOG_IN)


def _activity(call: sdk.ToolUseBlock) -> Activity:
    match call.name.removeprefix(f"mcp__{SERVER}__"):
        case "Bash":
            return Activity("command", str(call.input.get("command", "")), call.id)
        case "Read":
            return Activity("read", str(call.input.get("file_path", "")))
        case "Edit" | "Write":
            return Activity("edit", str(call.input.get("file_path", "")), call.id)
    return Activity("tool", call.name.removeprefix(TOOL_PREFIX))


def _command_outcome(id: str, text: str, is_error: bool, details: object) -> Outcome:
    """Claude Code gives an exit status only in words, and only if it is not 0."""
    if is_error and (exited := re.match(r"Exit code (\d+)\n?", text)):
        return Outcome(id, "failed", text[exited.end() :], int(exited[1]))
    match details:
        case _ if is_error:
            return Outcome(id, "rejected", re.sub("</?tool_use_error>", "", text))
        case {"interrupted": True} | {"backgroundTaskId": str()}:  # it ran out of time
            return Outcome(id, "failed", text)
        case {"persistedOutputPath": str(path)}:
            with suppress(OSError):
                text = _both_ends(path)
        case {"stdout": str(output), "stderr": str(errors)}:
            text = "\n".join(filter(None, (output, errors)))
    return Outcome(id, "ok", text, 0)


def _both_ends(path: str) -> str:
    with open(path, "rb") as file:
        head = file.read(_ENDS)
        file.seek(max(os.path.getsize(path) - _ENDS, len(head)))
        return (head + file.read(_ENDS)).decode(errors="replace")
