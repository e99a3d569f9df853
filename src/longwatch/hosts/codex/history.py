"""What longwatch adds to a thread's history."""

from collections.abc import Iterable
from typing import Any

from longwatch.hosts.codex.config import TOOL_PREFIX
from longwatch.hosts.protocol import ToolResult

_ENDED = (
    "The user did not interrupt that turn: longwatch ended it, as it does after some of its tools. The calls "
    "below may show as cancelled or aborted, but they were carried out, and these are their results. Any "
    "other aborted call may not have run."
)


def ending_note(results: Iterable[tuple[str, ToolResult]]) -> dict[str, Any]:
    """Puts right what Codex records of an interrupt. It may quote a check, so it has no developer's rank."""
    quoted = (f"<result tool={TOOL_PREFIX}{tool}>\n{result.text}\n</result>" for tool, result in results)
    content = [{"type": "input_text", "text": "\n".join([_ENDED, *quoted])}]
    return {"type": "message", "role": "user", "content": content}
