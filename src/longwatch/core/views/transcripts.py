"""The record of a turn: what was said, run, asked and claimed, in order, from the event log.

It holds commands and their output, so it is for those who may see the turn itself, and never for a chat.
"""

from itertools import groupby
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from longwatch.core.base.lookup import get
from longwatch.core.base.model import Gate, Turn
from longwatch.core.goals.notes import Note
from longwatch.core.goals.refusals import Refusal
from longwatch.core.turns.approvals import Approval
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Event, Transaction

StepKind = Literal["command", "edit", "read", "tool", "compaction", "retry", "check"]
Kind = Literal["said", "approval", "question", "steer", "finish", "verdict"] | StepKind
_STEPS = get_args(StepKind)
_SHOWN_ANYWAY = ("finish", "verdict", "run_outside", "AskUserQuestion")  # tools with an entry of their own


class Entry(Struct, frozen=True):
    """One thing that happened. `id` is that of its first event.

    | kind          | text             | state                                   | reply              |
    | said          | the words        |                                         |                    |
    | command, edit | it, or the paths | ok, failed, rejected; None if no end    | output             |
    | approval      | the command      | pending, allowed, denied                | the agent's reason |
    | question      | it               | pending, answered, denied (unanswered)  | the answer         |
    | steer         | the correction   |                                         |                    |
    | check         | the command      | ok, failed                              |                    |
    | finish        | the summary      | accepted, refused                       | why it was refused |
    | verdict       | the reasons      | accepted, refused                       |                    |
    """

    id: int
    kind: Kind
    text: str
    state: str | None = None
    reply: str | None = None
    exit_code: int | None = None
    seconds: float | None = None
    subject: str | None = None  # the approval, gate, message, note or evidence that it stands for
    attachments: tuple[str, ...] = ()  # of a steer


class Transcript(Struct, frozen=True):
    entries: list[Entry]
    earlier: int | None  # pass it as `before` for the part that was left out

    @property
    def passages(self) -> list[list[Entry]]:
        """The entries, each in a list of its own but for steps in a row, which share one."""
        return [list(run) for _, run in groupby(self.entries, lambda e: e.kind in _STEPS or str(e.id))]


class Step(Struct, frozen=True):
    kind: str
    detail: str


def read_transcript(tx: Transaction, turn: str, limit: int, before: int | None = None) -> Transcript:
    """Rebuild a turn's record from its last `limit` events."""
    events = tx.all(Event, "turn = ? AND id < ? ORDER BY id DESC LIMIT ?", turn, before or 2**62, limit)[::-1]
    if not events:
        return Transcript([], None)
    first, last = events[0], events[-1]
    earlier = first.id if len(events) == limit else None
    if first.todo:  # a question to the owner belongs to the todo
        asked = "todo = ? AND id > ? AND id < ? AND kind = 'gate.opened'"
        events = sorted([*events, *tx.all(Event, asked, first.todo, first.id, last.id)], key=lambda e: e.id)
    ends = [event for event in events if event.kind == EventKind.TURN_ACTIVITY_ENDED]
    if before:
        later = "turn = ? AND id >= ? AND kind = ? ORDER BY id LIMIT 50"
        ends += tx.all(Event, later, turn, before, EventKind.TURN_ACTIVITY_ENDED)
    endings = {event.data["number"]: event.data for event in ends}
    entries = []
    for event in events:
        if (entry := _entry(tx, event)) and (end := endings.get(event.data.get("number"))):
            facts = {name: end[name] for name in ("state", "exit_code", "seconds")}
            entry = replace(entry, reply=end["output"], **facts)
        if entry:
            entries.append(entry)
    return Transcript(_with_words_joined(entries), earlier)


def last_step(tx: Transaction, turn: str) -> Step | None:
    """The step or check that a running turn began last, if that was not long ago."""
    sql = "SELECT kind, data FROM events WHERE turn = ? ORDER BY id DESC LIMIT 50"
    for kind, data in tx.rows(sql, turn):
        if kind == EventKind.TURN_ACTIVITY:
            return Step(data["step"], data["detail"])
        if kind == EventKind.CHECK_STARTED:
            return Step("check", data["command"])
    return None


def _entry(tx: Transaction, event: Event) -> Entry | None:
    id, data = event.id, event.data
    match event.kind:
        case EventKind.TURN_TEXT:
            return Entry(id, "said", data["text"])
        case EventKind.TURN_ACTIVITY if data["step"] != "tool" or data["detail"] not in _SHOWN_ANYWAY:
            return Entry(id, data["step"], data.get("whole", data["detail"]))
        case EventKind.APPROVAL_REQUESTED:
            asked = get(tx, Approval, data["approval"])
            if asked.kind == "command":
                return Entry(id, "approval", asked.text, asked.state, asked.reason, subject=asked.id)
            return Entry(id, "question", asked.text, asked.state, asked.answer, subject=asked.id)
        case EventKind.GATE_OPENED:
            gate = get(tx, Gate, data["gate"])
            state = {"open": "pending", "withdrawn": "denied"}.get(gate.state, gate.state)
            return Entry(id, "question", gate.question, state, gate.answer, subject=gate.id)
        case EventKind.TURN_STEERED:
            by = data["by"]
            if by.startswith("n"):
                return Entry(id, "steer", get(tx, Note, by).text, subject=by)
            message = get(tx, Turn, by)
            return Entry(id, "steer", message.input, subject=by, attachments=message.attachments)
        case EventKind.CHECK_PASSED | EventKind.CHECK_FAILED:
            state = "ok" if event.kind == EventKind.CHECK_PASSED else "failed"
            facts = data["exit_code"], data["seconds"], data["evidence"]
            return Entry(id, "check", data["command"], state, None, *facts)
        case EventKind.FINISH_ACCEPTED:
            return Entry(id, "finish", data["summary"], "accepted")
        case EventKind.FINISH_REFUSED if "refusal" in data:
            refusal = get(tx, Refusal, data["refusal"])
            return Entry(id, "finish", refusal.summary, "refused", refusal.failure)
        case EventKind.FINISH_REFUSED:  # as longwatch 0.1 stored it
            return Entry(id, "finish", "", "refused", data["reason"])
        case EventKind.REVIEW_ACCEPTED | EventKind.REVIEW_REFUSED:
            return Entry(id, "verdict", data["reasons"], event.kind.removeprefix("review."))
        case EventKind.HEADWAY_SEEN | EventKind.HEADWAY_DOUBTED:
            return Entry(
                id, "verdict", data["reasons"], "accepted" if event.kind.endswith("seen") else "refused"
            )
    return None


def _with_words_joined(entries: list[Entry]) -> list[Entry]:
    """Words arrive in pieces, an event to each."""
    joined = []
    for said, run in groupby(entries, lambda entry: entry.kind == "said"):
        pieces = list(run)
        if not said:
            joined += pieces
        elif (words := "".join(piece.text for piece in pieces)).strip():
            joined.append(replace(pieces[0], text=words))
    return joined
