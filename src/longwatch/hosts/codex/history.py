"""What longwatch adds to a thread's history."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from longwatch.hosts.codex.config import TOOL_PREFIX
from longwatch.hosts.protocol import ToolResult
from longwatch.hosts.sandboxed import ADVICE_OPENING

_ENDED = (
    "The user did not interrupt that turn: longwatch ended it, as it does after some of its tools. The calls "
    "below may show as cancelled or aborted, but they were carried out, and these are their results. Any "
    "other aborted call may not have run."
)
_CHANGED = "The sandbox has changed, and this replaces what you were told of it. "


def ending_note(results: Iterable[tuple[str, ToolResult]]) -> dict[str, Any]:
    """A note that corrects Codex's record of an interrupt. It may quote a check, so it goes as a user's."""
    quoted = (f"<result tool={TOOL_PREFIX}{tool}>\n{result.text}\n</result>" for tool, result in results)
    content = [{"type": "input_text", "text": "\n".join([_ENDED, *quoted])}]
    return {"type": "message", "role": "user", "content": content}


def sandbox_correction(rollout: str | None, advice: str) -> dict[str, Any] | None:
    """A resumed thread keeps its first instructions, so it must be told if its sandbox has changed since."""
    if advice in _last_advice(rollout):
        return None
    return {
        "type": "message",
        "role": "developer",
        "content": [{"type": "input_text", "text": _CHANGED + advice}],
    }


def _last_advice(rollout: str | None) -> str:
    last, opening = "", ADVICE_OPENING.encode()
    with suppress(OSError), open(rollout or "", "rb") as file:
        for line in (line for line in file if opening in line):
            with suppress(ValueError, KeyError, TypeError):
                if (item := json.loads(line)["payload"])["role"] == "developer":
                    last = "".join(part["text"] for part in item["content"])
    return last
