"""The tools that Codex offers its model, and how a call reaches each.

Most of Codex's models are in code mode: they call a few tools directly, and the rest from JavaScript that
they hand to the tool `exec`.
"""

import json
import re
from collections.abc import Iterator

from msgspec.structs import replace

from longwatch.testing.model.script import Native
from longwatch.testing.model.wire import Json

_DEFAULT_NAMESPACE = "functions"
# Longer than a command waits, so that each step of a script has one result.
_PATIENCE = '// @exec: {"yield_time_ms": 120000}'
# What the model is shown of a result: the same as a direct call would show it.
_SHOW = """\
if (result?.image_url) image(result);
else if (result?.content) for (const part of result.content) text(part.text ?? part);
else if (result?.output === undefined) text(result);
else if (result.session_id) text(`Process running with session ID ${result.session_id}\\n${result.output}`);
else text(`Process exited with code ${result.exit_code}\\nOutput:\\n${result.output}`);"""


def names(body: Json) -> Iterator[str]:
    """Every tool on offer, without its namespace."""
    for name, (_, tool) in _direct(body).items():
        yield name
        if name == "exec":
            yield from re.findall(r"declare const tools: \{ (\w+)\(", tool["description"])


def route(call: Native, body: Json) -> Native:
    """The call as this request's model would make it: in the tool's namespace, or from JavaScript."""
    direct = _direct(body)
    if call.name in direct:
        namespace = call.namespace or direct[call.name][0]
        return replace(call, namespace=None if namespace == _DEFAULT_NAMESPACE else namespace)
    if "exec" not in direct:
        return call
    name = "__".join(filter(None, (call.namespace, call.name)))
    source = f"const result = await tools[{json.dumps(name)}]({json.dumps(call.arguments)});"
    return Native("exec", f"{_PATIENCE}\n{source}\n{_SHOW}", call.usage)


def result(output: str) -> str:
    """What a tool gave, without the heading that Codex puts on a script that ran to its end."""
    return re.sub(r"\AScript completed\nWall time .*\nOutput:\n\n?", "", output)


def _direct(body: Json) -> dict[str, tuple[str | None, Json]]:
    """Each tool's namespace and definition. In code mode they come as items of the history."""
    added = (item["tools"] for item in body["input"] if item.get("type") == "additional_tools")
    return {
        tool.get("name") or tool["type"]: (entry["name"] if "tools" in entry else None, tool)
        for entries in (body.get("tools") or (), *added)
        for entry in entries
        for tool in entry.get("tools", [entry])
    }
