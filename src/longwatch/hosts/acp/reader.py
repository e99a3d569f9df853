"""Turns what an ACP agent sends into text, activity, usage, questions and failures."""

import asyncio
import re
from typing import Literal

from acp import RequestError

from longwatch.hosts.failures import Failure, HostError
from longwatch.hosts.pipe import Json
from longwatch.hosts.piped import Turn
from longwatch.hosts.protocol import Activity, Launch, Usage
from longwatch.text import one_line

LOOP_LIMIT = 25  # messages in a row, with no step between them
_AUTH_REQUIRED = -32000
_KINDS: dict[str, Literal["command", "edit", "read"]] = {
    "execute": "command",
    "edit": "edit",
    "delete": "edit",
    "move": "edit",
    "read": "read",
    "search": "read",
}
_LOG_IN = (Failure.LOGIN, "log in with the agent's own program, or name its key in `pass_env`")
# The protocol has no codes for a model's errors, so their words are all there is to go on.
_FAILURES = {
    r"context.?(length|limit|window|overflow)|prompt is too long": (
        Failure.CONTEXT,
        "start a new conversation",
    ),
    r"quota|usage.?limit|credit balance|billing": (Failure.USAGE_LIMIT, "wait, or raise the account's limit"),
    r"rate.?limit|too many requests|\b429\b": (Failure.RATE_LIMIT, "try again shortly"),
    r"api.?key|unauthori[sz]ed|authenticat|\b401\b": _LOG_IN,
    r"model.*(not.?found|not exist)|unknown model": (Failure.MODEL, "choose another with --model"),
}


def classify(name: str, error: RequestError) -> HostError:
    words = f"{error} {error.data or ''}"[:2000]
    matches = (found for pattern, found in _FAILURES.items() if re.search(pattern, words, re.IGNORECASE))
    failure, advice = (
        _LOG_IN if error.code == _AUTH_REQUIRED else next(matches, (Failure.UNAVAILABLE, "try again"))
    )
    said = one_line(str(error).removeprefix("Internal error: "), 300)
    return HostError(failure, f"{name} failed ({said}); {advice}")


class Reader:
    """Reads one turn."""

    def __init__(self, launch: Launch, turn: Turn) -> None:
        self.turn = turn
        self.looping: asyncio.Future[HostError] = asyncio.get_running_loop().create_future()
        self._launch = launch
        self._listener = turn.listener
        self._unannounced: dict[str, Json] = {}
        self._messages: set[str] = set()  # since the last step

    def read_update(self, update: Json) -> None:
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(text)}}:
                self._read_text(text, update.get("messageId"))
            case {"sessionUpdate": "tool_call" | "tool_call_update", "toolCallId": str(step)}:
                self._read_step(step, {key: value for key, value in update.items() if value is not None})

    def read_reply(self, reply: Json) -> None:
        if counts := reply.get("usage"):
            used = {key: value or 0 for key, value in counts.items()}
            uncached = used.get("inputTokens", 0) + used.get("cachedWriteTokens", 0)
            output = used.get("outputTokens", 0) + used.get("thoughtTokens", 0)
            self._listener.usage(Usage(uncached, used.get("cachedReadTokens", 0), output))
        if (reason := reply.get("stopReason")) in ("refusal", "cancelled"):
            message = f"{self._launch.host} gave up the turn ({reason}); reword the message, or try again"
            raise HostError(Failure.UNAVAILABLE, message)

    async def permit(self, request: Json) -> Json:
        """Whatever the answer, the agent stays in the sandbox. So where nobody can be asked, it is yes."""
        reason = "The agent asks before this step. It stays inside the sandbox."
        allowed = not self._launch.interactive or await self.turn.wait_for(
            self._listener.approve(_detail(request["toolCall"]), reason)
        )
        for option in request["options"]:
            if option["kind"] == ("allow_once" if allowed else "reject_once"):
                return {"outcome": "selected", "optionId": option["optionId"]}
        return {"outcome": "cancelled"}

    async def elicit(self, request: Json) -> Json:
        """Puts each field of a form to the person, if all take text."""
        fields = (request.get("requestedSchema") or {}).get("properties") or {}
        if not self._launch.interactive or {field.get("type") for field in fields.values()} != {"string"}:
            return {"action": "decline"}
        content = {}
        for name, field in fields.items():
            choices = {value: value for value in field.get("enum") or ()}
            choices |= {
                choice.get("title", choice["const"]): choice["const"] for choice in field.get("oneOf") or ()
            }
            label = f" ({field.get('title') or name})" if len(fields) > 1 else ""
            answer = await self.turn.wait_for(self._listener.ask(request["message"] + label, tuple(choices)))
            if answer is None:
                return {"action": "cancel"}
            content[name] = choices.get(answer, answer)
        return {"action": "accept", "content": content}

    def _read_text(self, text: str, message: str | None) -> None:
        if message and message not in self._messages:
            self._messages.add(message)
            self.turn.end_message()
            # As when a context overflows, is summarised, and overflows again, with no end.
            if len(self._messages) > LOOP_LIMIT and not self.looping.done():
                cause = f"{self._launch.host} went round in a loop; try again, or start a new conversation"
                self.looping.set_result(HostError(Failure.CRASHED, cause))
        self.turn.say(text)

    def _read_step(self, step: str, update: Json) -> None:
        status = update.get("status", "pending")
        if update["sessionUpdate"] == "tool_call":
            self._unannounced[step] = {}
            self._messages.clear()
            self.turn.end_message()
        if step in self._unannounced:
            self._unannounced[step] |= update
            if status != "pending":  # until then its input may be incomplete
                call = self._unannounced.pop(step)
                kind = _KINDS.get(call.get("kind", ""))
                detail = _detail(call)
                self._listener.activity(
                    Activity(kind or "tool", detail if kind else detail.removeprefix("longwatch_"))
                )
        if status == "in_progress":
            self.turn.waits.add(step)
        elif status != "pending":
            self.turn.waits.discard(step)


def _detail(call: Json) -> str:
    match call:
        case {"rawInput": {"command": str(command)}}:
            return command
        case {"locations": [{"path": str(path)}, *_]} if call.get("kind") != "execute":
            return path
    return str(call.get("title") or "")
