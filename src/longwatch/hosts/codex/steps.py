"""Reads commands and edits, and how they ended, from Codex's items and from its rollout."""

import re
import shlex
from contextlib import suppress

import msgspec

from longwatch.hosts.codex.messages import Item
from longwatch.hosts.protocol import Activity, Outcome

_NOT_STARTED = "Failed to create unified exec process"  # the one rejection that has an item as well
_LONGEST_UNWRAPPED = 65_536  # `shlex` is slow


def outcome_of(item: Item) -> Outcome:
    output = item.aggregated_output or ""
    if item.status == "declined" or (item.exit_code == -1 and output.startswith(_NOT_STARTED)):
        return Outcome(item.id, "rejected", output)
    return Outcome(item.id, "ok" if item.status == "completed" else "failed", output, item.exit_code)


def rejection(id: str, tool: str, given: str, parts: list[str]) -> tuple[Activity, Outcome] | None:
    """The step that a tool's result shows Codex to have refused. No notification tells of such a step.

    In code mode the refusal is an error of the script, so one that the script catches stays unknown.
    """
    why = parts[-1] if parts else ""
    if tool in ("exec", "wait") and parts and parts[0].startswith("Script failed"):
        why = why.rpartition("Script error:\n")[2]
    elif tool not in ("exec_command", "apply_patch") or re.match("Chunk ID:|Wall time:|Exit code:", why):
        return None
    if _NOT_STARTED in why or "aborted by user" in why[:200]:
        return None
    if tool == "apply_patch" or why.startswith("apply_patch"):
        paths = re.findall(r"\*\*\* \w+ File: ([^\n\\]+)", given)
        return Activity("edit", ", ".join(paths), id), Outcome(id, "rejected", why)
    if quoted := re.search(r'message: ("Rejected\(.*\)") }', why, re.DOTALL):
        with suppress(msgspec.DecodeError):  # Rust's quoting, twice over, which is nearly JSON's
            why = msgspec.json.decode(msgspec.json.decode(quoted[1])[len("Rejected(") : -1])
    if named := re.fullmatch(r"`(.*)` rejected: (.*)", why, re.DOTALL):
        given, why = unwrapped(named[1]), named[2]
    elif tool == "exec_command":
        with suppress(msgspec.DecodeError, KeyError):
            given = str(msgspec.json.decode(given, type=dict)["cmd"])
    return Activity("command", given, id), Outcome(id, "rejected", why)


def unwrapped(command: str) -> str:
    """The command as the agent wrote it, without the system shell that Codex put around it."""
    try:
        words = shlex.split(command) if len(command) < _LONGEST_UNWRAPPED else []
    except ValueError:
        return command
    wrapped = len(words) == 3 and re.fullmatch(r"(/usr)?/bin/(ba|z)?sh -c", " ".join(words[:2]))
    return words[2] if wrapped else command
