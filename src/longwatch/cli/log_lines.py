"""The log, for a person: the story of the work, and on request every event."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from longwatch.cli.event_lines import WORDED, Data, Wording, clock, progress_line
from longwatch.cli.output import set_off
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Event
from longwatch.text import format_duration, one_line, printable

_COMMENTARY = {EventKind.TURN_TEXT, EventKind.TURN_ACTIVITY, EventKind.TURN_ACTIVITY_ENDED}
_ENDINGS = {"ok": "succeeded", "failed": "failed", "rejected": "was not allowed to run"}


def _ending(data: Data) -> str:
    how = f"exit status {data['exit_code']}" if data["exit_code"] else _ENDINGS[data["state"]]
    return f"    {how}" + (f", after {format_duration(data['seconds'])}" if data["seconds"] >= 1 else "")


def _goal_done(data: Data) -> str:
    return f"{data['goal']} is done" + (f" and {data['outcome']}" if data["outcome"] else "")


# What belongs to the story although `run` has no line for it, or says it in its report.
_MORE: Wording = {
    EventKind.APPROVAL_REQUESTED: "the agent asks {approval}".format_map,
    EventKind.APPROVAL_SETTLED: "{approval} is {state}".format_map,
    EventKind.FINISH_ACCEPTED: "the agent said done: {summary}".format_map,
    EventKind.GATE_WITHDRAWN: "{gate} is withdrawn".format_map,
    EventKind.GOAL_CANCELLED: "{goal} is cancelled".format_map,
    EventKind.GOAL_DONE: _goal_done,
    EventKind.GOAL_EDITED: lambda data: f"edited: {', '.join(data['changed'])}",
    EventKind.REPLY_REFUSED: "{channel} refused the reply {reply}".format_map,
    EventKind.RUNNER_ENDED: lambda data: f"a runner on {data['machine']} died" if data["crashed"] else None,
    EventKind.SCHEDULE_FIRED: "the schedule {schedule} came due".format_map,
    EventKind.STORE_RESTORED: "the store was restored from a backup".format_map,
    EventKind.TODO_EDITED: "{todo} is edited".format_map,
    EventKind.TODO_EXPIRED: "the lease on {todo} ran out".format_map,
    EventKind.TODO_WOKEN: "{todo} wakes".format_map,
    EventKind.TURN_ACTIVITY_ENDED: lambda data: None if data["state"] == "ok" else _ending(data),
    EventKind.TURN_QUEUED: "{by}: {text}".format_map,
    EventKind.USAGE_LIFTED: "{host} can work again".format_map,
    EventKind.USAGE_LIMITED: "{host} is at its usage limit".format_map,
}


class Log:
    """Turns events into entries. With `steps`, they include what agents said and ran."""

    def __init__(self, *, steps: bool, verbose: bool) -> None:
        self._verbose = verbose
        self.kinds = None if verbose else {*WORDED, *_MORE} - (set() if steps else _COMMENTARY)
        self._said: dict[str | None, list[Event]] = {}  # words arrive in pieces

    def entries(self, events: Iterable[Event], *, final: bool = True) -> list[str]:
        """Unless `final`, words are held back until their turn does something else."""
        whole = list(self._with_words_joined(e for e in events if not self.kinds or e.kind in self.kinds))
        if final:
            whole += [_joined(self._said.pop(turn)) for turn in list(self._said)]
        return [_entry(event, text) for event in whole if (text := self._text(event))]

    def _with_words_joined(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if event.kind == EventKind.TURN_TEXT:
                self._said.setdefault(event.turn, []).append(event)
                continue
            if event.turn in self._said:
                yield _joined(self._said.pop(event.turn))
            yield event

    def _text(self, event: Event) -> str | None:
        data = event.data
        if not self._verbose:
            return _line(event)
        if event.kind == EventKind.TURN_TEXT:
            return _quoted(data["text"], "  ")
        if event.kind == EventKind.TURN_ACTIVITY_ENDED:
            return f"{_ending(data)}\n{_quoted(data['output'], '    ')}".rstrip()
        if event.kind == EventKind.TURN_ACTIVITY and "whole" in data:
            return f"  {data['step']}\n{_quoted(data['whole'], '    ')}"
        name = event.kind.replace(".", " ").replace("_", " ")
        return _line(event) or one_line(": ".join(filter(None, [name, _plain(data)])), 400)


def _line(event: Event) -> str | None:
    return progress_line(event) or progress_line(event, _MORE)


def _joined(pieces: list[Event]) -> Event:
    return replace(pieces[0], data={"text": "".join(piece.data["text"] for piece in pieces)})


def _quoted(text: str, indent: str) -> str:
    return "\n".join(set_off(printable(text).strip().splitlines(), indent))


def _field(name: str, value: object) -> str:
    name = name.replace("_", " ")
    if value is True:
        return name
    return f"{name} ({_plain(value)})" if isinstance(value, dict | list) else f"{name} {_plain(value)}"


def _plain(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(_field(name, each) for name, each in value.items() if each)
    if isinstance(value, list):
        return ", ".join(map(_plain, value))
    return str(round(value, 3) if isinstance(value, float) else value)


def _entry(event: Event, text: str) -> str:
    about = " ".join(filter(None, [event.goal or event.conversation, event.todo, event.turn]))
    start = f"{clock(event.at)}  {about:12} "
    return start + text.replace("\n", "\n" + " " * len(start))
