"""The tools that a turn offers its agent."""

from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from longwatch.errors import LongwatchError
from longwatch.hosts.protocol import Tool, ToolResult

A = TypeVar("A", bound=Struct)


class Offer(Generic[A]):
    """A tool whose name, description and schema all come from the struct of its arguments."""

    def __init__(
        self, name: str, arguments: type[A], use: Callable[[A], Awaitable[str | ToolResult]]
    ) -> None:
        self._arguments = arguments
        self._use = use
        self.tool = _describe(name, arguments)

    async def call(self, arguments: dict[str, Any]) -> ToolResult:
        given = {name: value for name, value in arguments.items() if value is not None}
        try:
            result = await self._use(msgspec.convert(given, self._arguments, strict=False))
        except msgspec.ValidationError as error:
            return ToolResult(f"Wrong arguments: {error}", ok=False)
        except LongwatchError as error:
            return ToolResult(f"Refused: {error}", ok=False)
        return ToolResult(result) if isinstance(result, str) else result


@cache
def _describe(name: str, arguments: type) -> Tool:
    (root,), parts = msgspec.json.schema_components([arguments], ref_template="{name}")
    return Tool(name, " ".join((arguments.__doc__ or "").split()), _lean(root, parts))


def _lean(schema: dict[str, Any], parts: dict[str, Any]) -> dict[str, Any]:
    """Inline and trim a schema: the model reads it on every request, and some hosts follow no references."""
    if "anyOf" in schema:
        schema = next(choice for choice in schema["anyOf"] if choice.get("type") != "null")
    schema = parts.get(schema.get("$ref", ""), schema)
    lean = {key: schema[key] for key in ("type", "required", "enum") if schema.get(key)}
    if "items" in schema:
        lean["items"] = _lean(schema["items"], parts)
    if "properties" in schema:
        lean["properties"] = {name: _lean(part, parts) for name, part in schema["properties"].items()}
    return lean
