"""What an agent said and did in a turn, put back together from the event log."""

from itertools import groupby

from msgspec import Struct

from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction


class Step(Struct, frozen=True):
    kind: str
    detail: str


class Passage(Struct, frozen=True):
    """Words, or a run of steps. `id` is that of its first event."""

    id: int
    text: str = ""
    steps: tuple[Step, ...] = ()


class Transcript(Struct, frozen=True):
    passages: list[Passage]
    earlier: int | None  # pass it as `before` for the part that was left out


def read_transcript(tx: Transaction, turn: str, limit: int, before: int | None = None) -> Transcript:
    """Rebuild a turn's transcript from its last `limit` events."""
    sql = "SELECT id, kind, data FROM events WHERE turn = ? AND id < ? ORDER BY id DESC LIMIT ?"
    rows = tx.rows(sql, turn, before or 2**62, limit)[::-1]
    said = (row for row in rows if row[1] in (EventKind.TURN_TEXT, EventKind.TURN_ACTIVITY))
    passages = []
    for kind, run in groupby(said, key=lambda row: row[1]):
        ids, _, pieces = zip(*run, strict=True)
        if kind == EventKind.TURN_TEXT:
            passages.append(Passage(ids[0], text="".join(piece["text"] for piece in pieces)))
        else:
            passages.append(Passage(ids[0], steps=tuple(Step(p["step"], p["detail"]) for p in pieces)))
    return Transcript(passages, rows[0][0] if len(rows) == limit else None)


def last_step(tx: Transaction, turn: str) -> Step | None:
    """The step or check that a running turn began last, if that was not long ago."""
    sql = "SELECT kind, data FROM events WHERE turn = ? ORDER BY id DESC LIMIT 50"
    for kind, data in tx.rows(sql, turn):
        if kind == EventKind.TURN_ACTIVITY:
            return Step(data["step"], data["detail"])
        if kind == EventKind.CHECK_STARTED:
            return Step("check", data["command"])
    return None
