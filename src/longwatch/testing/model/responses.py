"""The OpenAI Responses API, as Codex uses it."""

import json
from collections.abc import Iterator, Sequence

from longwatch.testing.model import codex_tools
from longwatch.testing.model.script import Ask, Fail, Message, Native, Say, Shell, Tokens
from longwatch.testing.model.wire import Frame, Json, event, new_id, pieces, text_of


def messages(body: Json) -> Iterator[Message]:
    yield Message("system", body.get("instructions", ""))
    for item in body["input"]:
        if "role" in item and "content" in item:
            role = "system" if item["role"] == "developer" else item["role"]
            yield Message(role, text_of(item.get("content")))
        elif "output" in item:
            yield Message("tool", codex_tools.result(text_of(item["output"])))


def tools(body: Json) -> Iterator[str]:
    return codex_tools.names(body)


def native(step: Shell | Ask) -> Native:
    if isinstance(step, Ask):
        options = [{"label": option, "description": option} for option in step.options]
        question = {"id": "question", "header": "Question", "question": step.question, "options": options}
        return Native("request_user_input", {"questions": [question]}, step.usage)
    arguments = {"cmd": step.command, "yield_time_ms": 250 if step.background else 30_000}
    if step.escalate:
        arguments |= {"sandbox_permissions": "require_escalated", "justification": "The script asks for it."}
    return Native("exec_command", arguments, step.usage)


def stream(steps: Sequence[Say | Native], tokens: Tokens, body: Json) -> Iterator[Frame]:
    response = new_id("resp")
    yield event("response.created", response={"id": response}), None
    for step in steps:
        if isinstance(step, Say):
            yield from _message(step)
        else:
            yield event("response.output_item.done", item=_call(codex_tools.route(step, body))), None
    usage = {
        "input_tokens": tokens.input + tokens.cached,
        "input_tokens_details": {"cached_tokens": tokens.cached},
        "output_tokens": tokens.output,
        "total_tokens": tokens.input + tokens.cached + tokens.output,
    }
    yield event("response.completed", response={"id": response, "usage": usage}), "usage"


def _message(step: Say) -> Iterator[Frame]:
    item: Json = {"type": "message", "id": new_id("item"), "role": "assistant", "content": []}
    yield event("response.output_item.added", item=item), None
    for piece in pieces(step):
        yield event("response.output_text.delta", item_id=item["id"], delta=piece), "text"
    item["content"] = [{"type": "output_text", "text": step.text}]
    yield event("response.output_item.done", item=item), None


def _call(step: Native) -> Json:
    item = {"call_id": new_id("item"), "name": step.name}
    if step.namespace:
        item["namespace"] = step.namespace
    if isinstance(step.arguments, str):
        return item | {"type": "custom_tool_call", "input": step.arguments}
    return item | {"type": "function_call", "arguments": json.dumps(step.arguments)}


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
