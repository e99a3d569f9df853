"""Turns what an ACP agent sends into text, activity, usage, questions and failures."""

import asyncio
import json
import time
from typing import Literal

from acp import RequestError

from longwatch.hosts import failures
from longwatch.hosts.failures import Failure, HostError
from longwatch.hosts.pipe import Json
from longwatch.hosts.piped import Turn
from longwatch.hosts.protocol import Activity, Launch, Outcome, Usage
from longwatch.texts import Phrase

END_NOW = "End your turn now."
LOOP_LIMIT = 25  # messages in a row, with no step between them
_RETRYING = 30  # seconds
_KINDS: dict[str, Literal["command", "edit", "read"]] = {
    "execute": "command",
    "edit": "edit",
    "delete": "edit",
    "move": "edit",
    "read": "read",
    "search": "read",
}
_LOG_IN = Phrase("log in with the agent's own program, or name its key in `pass_env`")


def classify(name: str, error: RequestError, silence: float = 0) -> HostError:
    """Turn an agent's error into ours. ACP carries no HTTP status, so most are known only by their words.

    Where those say nothing, the seconds of `silence` before the error do: a rejection comes at once, and an
    outage only after the agent's own retries, which take OpenCode over a minute.
    """
    failure = failures.classify(f"{error} {json.dumps(error.data)}", error.code)
    if failure is Failure.REJECTED and silence > _RETRYING:
        failure = Failure.UNAVAILABLE
    return failures.model_error(name, failure, str(error).removeprefix("Internal error: "), _LOG_IN)


class Reader:
    """Reads one turn."""

    def __init__(self, launch: Launch, turn: Turn) -> None:
        self.turn = turn
        self.looping: asyncio.Future[HostError] = asyncio.get_running_loop().create_future()
        self.told_to_end = False
        self.overran = False  # the agent began another step after that
        self._launch = launch
        self._listener = turn.listener
        self._unannounced: dict[str, Json] = {}
        self._messages: set[str] = set()  # since the last step
        self._heard = time.monotonic()

    @property
    def silence(self) -> float:
        return time.monotonic() - self._heard

    def read_update(self, update: Json) -> None:
        self._heard = time.monotonic()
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
        if (reason := reply.get("stopReason")) in ("refusal", "cancelled") and not self.overran:
            said = Phrase("the agent gave up the turn ({})", reason)
            raise failures.model_error(self._launch.host, failures.classify(said, reason), said, _LOG_IN)

    async def permit(self, request: Json) -> Json:
        """Answer a request for permission. It stays in the sandbox, so with nobody to ask it is yes."""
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
                cause = "{} went round in a loop; try again, or start a new conversation"
                self.looping.set_result(HostError(Failure.CRASHED, cause, self._launch.host))
        self.turn.say(text)

    def _read_step(self, step: str, update: Json) -> None:
        status = update.get("status", "pending")
        if update["sessionUpdate"] == "tool_call":
            self.overran |= self.told_to_end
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
                    Activity(kind or "tool", detail if kind else detail.removeprefix("longwatch_"), step)
                )
        if status == "in_progress":
            self.turn.waits.add(step)
        elif status != "pending":
            self.turn.waits.discard(step)
            self._listener.outcome(_outcome(step, update))
            # Calls reach us by another way, and can overtake updates. So only an update can tell.
            self.told_to_end |= self.turn.ending and END_NOW in str(update)


def _detail(call: Json) -> str:
    match call:
        case {"rawInput": {"command": str(command)}}:
            return command
        case {"locations": [{"path": str(path)}, *_]} if call.get("kind") != "execute":
            return path
    return str(call.get("title") or "")


def _outcome(step: str, update: Json) -> Outcome:
    """ACP has no field for an exit status. Agents put one in `rawOutput`, each in its own way."""
    blocks = (each.get("content") or {} for each in update.get("content", ()))
    output = "\n".join(block["text"] for block in blocks if isinstance(block.get("text"), str))
    match update.get("rawOutput"):
        case {"metadata": {"exit": int(code)}} | {"exit_code": int(code)} | {"exitCode": int(code)}:
            return Outcome(step, "failed" if code else "ok", output, code)
        case {"metadata": {"exit": None}}:  # OpenCode ended it
            return Outcome(step, "failed", output)
    return Outcome(step, "ok" if update["status"] == "completed" else "failed", output)
