"""A conversation as its page shows it: each message and answer in its place, and what waits for the owner."""

from msgspec import Struct

from longwatch.core.base.attention import Attention
from longwatch.core.base.model import Goal, Turn, TurnState
from longwatch.core.goals.returns import FROM_CONVERSATION
from longwatch.core.views import overview
from longwatch.core.views.overview import Need
from longwatch.core.views.transcripts import Transcript, read_transcript
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction, marks

_EVENTS, _EVENTS_IF_CUT_SHORT = 3000, 200
_INTERJECTIONS = (EventKind.APPROVAL_REQUESTED.value, EventKind.TURN_STEERED.value)


class Said(Struct, frozen=True):
    turn: Turn
    record: Transcript | None  # where the answer alone would leave something out
    answer: str  # unless the record holds it
    goals: list[str]  # those that it delegated, or returned from


def dialogue(tx: Transaction, turns: list[Turn]) -> list[Said]:
    """A message that steered a turn stands in that turn's record, where the agent heard it."""
    ids = [turn.id for turn in turns] or [""]
    among = f"turn IN ({marks(ids)})"
    sql = f"SELECT DISTINCT turn FROM events WHERE {among} AND kind IN (?, ?)"
    interjected = set(tx.column(sql, *ids, *_INTERJECTIONS))
    delegated = tx.rows(f"SELECT turn, id FROM delegations WHERE {among} ORDER BY LENGTH(id), id", *ids)
    delegated += tx.rows(f"SELECT id, goal FROM returns WHERE id IN ({marks(ids)})", *ids)
    found, heard = [], set[str | None]()
    for turn in turns:
        record = None
        if turn.id in interjected or (turn.started and turn.state is not TurnState.COMPLETED):
            whole = turn.id in interjected or not turn.ended
            record = read_transcript(tx, turn.id, _EVENTS if whole else _EVENTS_IF_CUT_SHORT)
        entries = record.entries if record else []
        heard |= {entry.subject for entry in entries if entry.kind == "steer"}
        repeats = any(entry.kind == "said" and turn.text.strip() in entry.text for entry in entries[-1:])
        goals = [goal for source, goal in delegated if source == turn.id]
        found.append(Said(turn, record, "" if repeats else turn.text, goals))
    return [said for said in found if said.turn.id not in heard]


def needs_of_delegations(tx: Transaction, conversation: str) -> list[Need]:
    goals = f"SELECT id FROM {Goal.table} WHERE {FROM_CONVERSATION}"
    return overview.needs(tx, tx.all(Attention, f"goal IN ({goals}) ORDER BY created LIMIT 10", conversation))
