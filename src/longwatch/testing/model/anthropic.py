"""The Anthropic Messages API, as Claude Code uses it."""

import json
from collections.abc import Iterator, Sequence

from longwatch.testing.model.script import Ask, Fail, Message, Native, Say, Shell, Tokens
from longwatch.testing.model.wire import Frame, Json, event, new_id, pieces, text_of

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def messages(body: Json) -> Iterator[Message]:
    yield Message("system", text_of(body.get("system")))
    for message in body["messages"]:
        content = message["content"]
        for block in [{"text": content}] if isinstance(content, str) else content:
            if block.get("type") == "tool_result":
                yield Message("tool", text_of(block.get("content")))
            elif "text" in block:
                # Claude Code puts remarks of its own among the user's words.
                remark = block["text"].lstrip().startswith("<system-reminder>")
                yield Message("system" if remark else message["role"], block["text"])


def tools(body: Json) -> Iterator[str]:
    return (tool.get("name") or tool["type"] for tool in body.get("tools", ()))


def native(step: Shell | Ask) -> Native:
    if isinstance(step, Ask):
        options = [{"label": option, "description": option} for option in step.options]
        question = {"header": "Question", "question": step.question, "options": options, "multiSelect": False}
        return Native("AskUserQuestion", {"questions": [question]}, step.usage)
    arguments: Json = {"command": step.command}
    if step.escalate:
        arguments |= {"dangerouslyDisableSandbox": True, "description": "The script asks for it."}
    if step.background:
        arguments["command"] = f"({step.command}) >/dev/null 2>&1 &"
    return Native("Bash", arguments, step.usage)


def stream(steps: Sequence[Say | Native], tokens: Tokens, body: Json) -> Iterator[Frame]:
    usage = {"input_tokens": tokens.input, "cache_read_input_tokens": tokens.cached, "output_tokens": 0}
    message = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": body["model"]}
    yield event("message_start", message={**message, "content": [], "usage": usage}), None
    for index, step in enumerate(steps):
        if isinstance(step, Say):
            yield event("content_block_start", index=index, content_block={"type": "text", "text": ""}), None
            for piece in pieces(step):
                delta = {"type": "text_delta", "text": piece}
                yield event("content_block_delta", index=index, delta=delta), "text"
        else:
            block = {"type": "tool_use", "id": new_id("toolu"), "name": step.name, "input": {}}
            yield event("content_block_start", index=index, content_block=block), None
            delta = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
            yield event("content_block_delta", index=index, delta=delta), None
        yield event("content_block_stop", index=index), None
    delta = {"stop_reason": "end_turn" if all(isinstance(step, Say) for step in steps) else "tool_use"}
    yield event("message_delta", delta=delta, usage={"output_tokens": tokens.output}), "usage"
    yield event("message_stop"), None


def error(step: Fail) -> tuple[dict[str, str], Json]:
    headers: dict[str, str] = {}
    if step.kind == "usage_limit":
        headers["anthropic-ratelimit-unified-status"] = "rejected"
        headers["anthropic-ratelimit-unified-representative-claim"] = "five_hour"
        if step.resets:
            headers["anthropic-ratelimit-unified-reset"] = str(int(step.resets))
    message = "prompt is too long: 300000 tokens > 200000 maximum" if step.kind == "context" else step.message
    detail = {"type": _ERROR_TYPES.get(step.status, "api_error"), "message": message}
    return headers, {"type": "error", "error": detail}
