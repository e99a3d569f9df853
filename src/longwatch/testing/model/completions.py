"""The OpenAI chat completions API, as OpenCode uses it."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from longwatch.testing.model.script import Ask, Fail, Message, Native, Say, Shell, Tokens
from longwatch.testing.model.wire import Frame, Json, new_id, pieces, text_of

_ERROR_CODES = {
    "usage_limit": "insufficient_quota",
    "context": "context_length_exceeded",
    "model": "model_not_found",
}


def messages(body: Json) -> Iterator[Message]:
    for message in body["messages"]:
        yield Message(message["role"], text_of(message.get("content")))


def tools(body: Json) -> Iterator[str]:
    return (tool["function"]["name"] for tool in body.get("tools", ()))


def native(step: Shell | Ask) -> Native:
    if isinstance(step, Ask):
        options = [{"label": option, "description": option} for option in step.options]
        question = {"header": "Question", "question": step.question, "options": options}
        return Native("question", {"questions": [question]}, step.usage)
    command = f"({step.command}) >/dev/null 2>&1 &" if step.background else step.command
    return Native("bash", {"command": command, "description": "The script asks for it."}, step.usage)


def stream(steps: Sequence[Say | Native], tokens: Tokens, body: Json) -> Iterator[Frame]:
    response = new_id("chatcmpl")

    def chunk(delta: Json, reason: str | None = None, **fields: Any) -> bytes:
        choices = [{"index": 0, "delta": delta, "finish_reason": reason}]
        data = json.dumps({"id": response, "model": body["model"], "choices": choices, **fields})
        return f"data: {data}\n\n".encode()

    calls = 0
    for step in steps:
        if isinstance(step, Say):
            for piece in pieces(step):
                yield chunk({"role": "assistant", "content": piece}), "text"
        else:
            function = {"name": step.name, "arguments": json.dumps(step.arguments)}
            call = {"index": calls, "id": new_id("call"), "type": "function", "function": function}
            yield chunk({"role": "assistant", "tool_calls": [call]}), None
            calls += 1
    usage = {
        "prompt_tokens": tokens.input + tokens.cached,
        "prompt_tokens_details": {"cached_tokens": tokens.cached},
        "completion_tokens": tokens.output,
        "total_tokens": tokens.input + tokens.cached + tokens.output,
    }
    yield chunk({}, "tool_calls" if calls else "stop", usage=usage), "usage"
    yield b"data: [DONE]\n\n", None


def error(step: Fail) -> tuple[dict[str, str], Json]:
    code = _ERROR_CODES[step.kind] if step.kind else None
    return {}, {"error": {"message": step.message, "type": code or "api_error", "code": code}}
