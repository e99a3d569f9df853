"""What the server needs from each model API, and the parts that they share."""

import uuid
from collections.abc import Iterator, Sequence
from typing import Any, Literal, Protocol

import msgspec

from longwatch.testing.model.script import Ask, Fail, Message, Native, Say, Shell, Tokens

Json = dict[str, Any]
Frame = tuple[bytes, Literal["text", "usage"] | None]  # with what it carries, where a script can stall


class Wire(Protocol):
    """How one model API is spoken. Each has a module that implements this."""

    def messages(self, body: Json) -> Iterator[Message]: ...

    def tools(self, body: Json) -> Iterator[str]: ...

    def native(self, step: Shell | Ask) -> Native:
        """The step as a call to the tool of the host that speaks this API."""

    def stream(self, steps: Sequence[Say | Native], tokens: Tokens, body: Json) -> Iterator[Frame]:
        """The response to the request in `body`."""

    def error(self, step: Fail) -> tuple[dict[str, str], Json]:
        """Give the headers and body of an error response."""


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:16]}"


def event(kind: str, **fields: Any) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), msgspec.json.encode({"type": kind, **fields}))


def pieces(step: Say) -> list[str]:
    size = max(1, -(-len(step.text) // step.chunks))
    return [step.text[start : start + size] for start in range(0, len(step.text), size)]


def text_of(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if "text" in part)
    return content or ""


def count_images(value: object) -> int:
    if isinstance(value, list):
        return sum(map(count_images, value))
    if isinstance(value, dict):
        is_image = value.get("type") in ("input_image", "image", "image_url")
        return 1 if is_image else count_images(list(value.values()))
    return 0
