"""Events as lines of text, for `run` and `log`."""

import time
from collections.abc import Callable
from typing import Any

from longwatch.core.measures import words
from longwatch.errors import Code
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Event
from longwatch.text import format_duration, one_line

Data = dict[str, Any]
Wording = dict[str, Callable[[Data], str | None]]
_STARTS = {
    "work": "working on {todo}",
    "replan": "replanning {todo}",
    "review": "reviewing the result",
    "plan": "planning",
    "assess": "asking a reviewer whether the work is getting anywhere",
}
_SELF_EVIDENT = ("finish", "plan", "ask_owner", "wait", "note", "verdict")  # what they cause has its own line


def clock(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def _ended(data: Data) -> str | None:
    if data["goal"] and data["error"] and data["error"]["code"] == Code.INTERRUPTED:
        return "turn interrupted; its work is taken up again"  # only a chat's message must be sent again
    if data["error"]:
        return f"turn failed: {data['error']['message']}"
    return "turn stopped" if data["state"] == "stopped" else None


def _activity(data: Data) -> str | None:
    if data["step"] == "tool" and data["detail"] in _SELF_EVIDENT:
        return None
    return f"  {'$' if data['step'] == 'command' else data['step']} {data['detail']}"


def _parked(data: Data) -> str:
    return f"{data['todo']} waits " + (
        f"for `{data['command']}`" if data["command"] else f"until {clock(data['until'])}"
    )


def _timed(data: Data) -> str:
    return f"{data['command']} ({format_duration(data['seconds'])})"


def _tried(data: Data) -> str:
    return ": ".join(filter(None, [words.tell_try(data), data["summary"]]))


# What is worth a line while watching a goal. `log` shows these too, and `--verbose` any other.
_LINES: Wording = {
    EventKind.GOAL_ADDED: "goal {goal}: {objective}".format_map,
    EventKind.GOAL_LEFT_OUT: "left out, because you have not committed them: {files}".format_map,
    EventKind.GOAL_UNMATCHED: "--protect matches no file yet, so check the spelling: {files}".format_map,
    EventKind.GOAL_UNFILLED: (
        "the branch lacks the content of {files}; submodules and Git LFS files must be fetched in your "
        "checkout, and a filter must be set up outside the project"
    ).format_map,
    EventKind.AGENT_CHANGED: "{message}".format_map,
    EventKind.PULL_CHANGED: lambda data: data["message"],
    EventKind.GOAL_PAUSED: "paused: {message}".format_map,
    EventKind.GOAL_DISCARDED: "{message}".format_map,
    EventKind.GOAL_APPLIED: "{message}".format_map,
    EventKind.GOAL_APPLY_REFUSED: "{message}".format_map,
    EventKind.GOAL_UNDONE: lambda data: data.get("message", "undone, or redone"),  # version 0.1 did not say
    EventKind.GOAL_REDONE: "{message}".format_map,
    EventKind.GOAL_RESUMED: "resumed".format_map,
    EventKind.GOAL_RESTARTED: "restarted, away from {machine}".format_map,
    EventKind.TODO_IMPORTED: "new todos {first} to {last}".format_map,
    EventKind.TODO_ADDED: lambda data: (
        None if data["by"] == "longwatch" else "new todo {todo}: {title}".format_map(data)
    ),
    EventKind.TODO_CLAIMED: "{todo} goes to {holder}: {title}".format_map,
    EventKind.TODO_DONE: "{todo} is done".format_map,
    EventKind.TODO_DROPPED: "{todo} is dropped: {title}".format_map,
    EventKind.TODO_REOPENED: "{todo} is open again".format_map,
    EventKind.TODO_PARKED: _parked,
    EventKind.TURN_STARTED: lambda data: (
        _STARTS.get(data["kind"], "").format_map(data) if data["kind"] != "work" else None
    ),
    EventKind.TURN_ACTIVITY: _activity,
    EventKind.TURN_TEXT: lambda data: f"  {data['text'].lstrip()}" if data["text"].strip() else None,
    EventKind.TURN_PROMPTED: lambda data: None if data["exact_usage"] else "this host under-reports tokens",
    EventKind.TURN_STEERED: lambda _: "the correction reached the agent",
    EventKind.TURN_ENDED: _ended,
    EventKind.TURN_AFRESH: lambda _: (
        "the provider refused the history, so work starts afresh in a new conversation"
    ),
    EventKind.CHECK_PASSED: lambda data: f"check passed: {_timed(data)}",
    EventKind.CHECK_BROKEN: "the work on {todo} broke this check: {command}".format_map,
    EventKind.CHECK_RED_AT_START: "this fails already, so the first todo must mend it: {command}".format_map,
    EventKind.CHECK_FLAKY: "check is FLAKY, since it had passed on the same files: {command}".format_map,
    EventKind.CHECK_FAILED: "check FAILED: {command} (see `longwatch goal evidence {evidence}`)".format_map,
    EventKind.FINISH_REFUSED: lambda data: f"the agent said done; refused: {data['reason'].rstrip(':')}",
    EventKind.MEASURE_STARTED: words.tell_start,
    EventKind.MEASURE_CONFIRMED: words.tell_confirmation,
    EventKind.TRY_KEPT: _tried,
    EventKind.TRY_DROPPED: _tried,
    EventKind.NOTE_ADDED: "note from {by}: {text}".format_map,
    EventKind.GATE_OPENED: "question {gate}: {question}".format_map,
    EventKind.GATE_ANSWERED: "{gate} is answered: {answer}".format_map,
    EventKind.REVIEW_DUE: lambda data: f"a review is needed: {'; '.join(data['doubts'])}",
    EventKind.HEADWAY_SEEN: "the reviewer sees progress: {reasons}".format_map,
    EventKind.HEADWAY_DOUBTED: "the reviewer sees no progress: {reasons}".format_map,
    EventKind.GOAL_CONTINUED: "round {round}: {text}".format_map,
    EventKind.REVIEW_ACCEPTED: "the reviewer accepts: {reasons}".format_map,
    EventKind.REVIEW_REFUSED: "the reviewer refuses: {reasons}".format_map,
}
WORDED = frozenset(_LINES)
REPEATED: Wording = {EventKind.CHECK_PASSED: lambda data: f"check passed again: {_timed(data)}"}


def progress_line(event: Event, wording: Wording = _LINES) -> str | None:
    line = wording.get(event.kind)
    text = line({**event.data, "goal": event.goal, "todo": event.todo}) if line else None
    return text[: len(text) - len(text.lstrip(" "))] + one_line(text, 400) if text else None
