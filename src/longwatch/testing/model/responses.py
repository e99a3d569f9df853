"""The OpenAI Responses API, as Codex uses it."""

import json
from collections.abc import Iterator

from longwatch.testing.model.script import Ask, Fail, Message, Native, Say, Shell
from longwatch.testing.model.wire import Json, event, new_id, pieces, text_of


def messages(body: Json) -> Iterator[Message]:
    yield Message("system", body.get("instructions", ""))
    for item in body["input"]:
        if "role" in item:
            role = "system" if item["role"] == "developer" else item["role"]
            yield Message(role, text_of(item.get("content")))
        elif "output" in item:
            yield Message("tool", text_of(item["output"]))


def native(step: Shell | Ask) -> Native:
    if isinstance(step, Ask):
        options = [{"label": option, "description": option} for option in step.options]
        question = {"id": "question", "header": "Question", "question": step.question, "options": options}
        return Native("request_user_input", {"questions": [question]}, step.usage)
    arguments = {"cmd": step.command, "yield_time_ms": 250 if step.background else 30_000}
    if step.escalate:
        arguments |= {"sandbox_permissions": "require_escalated", "justification": "The script asks for it."}
    return Native("exec_command", arguments, step.usage)


def stream(step: Say | Native, model: str) -> Iterator[tuple[bytes, bool]]:
    response, item_id = new_id("resp"), new_id("item")
    yield event("response.created", response={"id": response}), False
    item: Json
    if isinstance(step, Say):
        item = {"type": "message", "id": item_id, "role": "assistant", "content": []}
        yield event("response.output_item.added", item=item), False
        for piece in pieces(step):
            yield event("response.output_text.delta", item_id=item_id, delta=piece), True
        item["content"] = [{"type": "output_text", "text": step.text}]
    elif isinstance(step.arguments, str):
        item = {"type": "custom_tool_call", "call_id": item_id, "name": step.name, "input": step.arguments}
    else:
        arguments = json.dumps(step.arguments)
        item = {"type": "function_call", "call_id": item_id, "name": step.name, "arguments": arguments}
        if step.namespace:
            item["namespace"] = step.namespace
    yield event("response.output_item.done", item=item), False
    tokens = step.usage
    usage = {
        "input_tokens": tokens.input + tokens.cached,
        "input_tokens_details": {"cached_tokens": tokens.cached},
        "output_tokens": tokens.output,
        "total_tokens": tokens.input + tokens.cached + tokens.output,
    }
    yield event("response.completed", response={"id": response, "usage": usage}), False


def error(step: Fail) -> tuple[dict[str, str], Json]:
    headers: dict[str, str] = {}
    detail: Json = {"message": step.message}
    if step.kind == "usage_limit":
        detail["type"] = "usage_limit_reached"
        if step.resets:
            detail["resets_at"] = int(step.resets)
            headers["x-codex-primary-used-percent"] = "100"
            headers["x-codex-primary-window-minutes"] = "300"
            headers["x-codex-primary-reset-at"] = str(int(step.resets))
    elif step.kind:
        detail["code"] = {"context": "context_length_exceeded", "model": "model_not_found"}[step.kind]
    return headers, {"error": detail}
