"""A running turn's one provisional message. It is remembered until some runner has shown the turn's end."""

from msgspec import Struct

from longwatch.core.base import events, outbox
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Turn
from longwatch.core.base.outbox import Reply
from longwatch.core.channels import deliveries
from longwatch.core.turns import turns
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction

_TAIL = 600  # characters of the agent's words


class Progress(Struct, frozen=True):
    """How far a turn has come, for the whole chat to see: no reasoning, arguments or output."""

    seconds: float
    steps: int
    step: str | None  # the kind of the latest one
    text: str


def progress_of(tx: Transaction, turn: Turn) -> Progress:
    step, text = None, ""
    for event in events.list_events(tx, turn.id, limit=200):
        if event.kind == EventKind.TURN_ACTIVITY:
            step, text = event.data["step"], text.rstrip() + "\n"
        elif event.kind == EventKind.TURN_TEXT:
            step, text = None, text + event.data["text"]
    steps = tx.value("SELECT COUNT(*) FROM events WHERE turn = ? AND kind = 'turn.activity'", turn.id)
    text = text.strip()
    tail = text if len(text) <= _TAIL else "…" + text[-_TAIL:]
    return Progress((turn.ended or tx.now) - (turn.started or tx.now), steps, step, tail)


def turns_to_follow(tx: Transaction, channel: str) -> set[str]:
    """List the channel's turns that run, or whose card does not yet show that they have ended."""
    running = {turn.id for turn in turns.running_turns(tx) if turn.route and turn.route.channel == channel}
    return running.union(tx.column("SELECT turn FROM progress WHERE channel = ?", channel))


def owe_card(tx: Transaction, turn: Turn) -> None:
    """Owe a new progress message, which takes the place of any earlier one."""
    key = f"progress:{tx.number('progress')}"
    outbox.owe(tx, turn.route, "progress", key, {"id": turn.id})
    forget(tx, turn.id)
    tx.run(
        "INSERT INTO progress (turn, channel, reply) SELECT ?, channel, id FROM outbox WHERE key = ?",
        turn.id,
        key,
    )


def card_of(tx: Transaction, turn: str) -> tuple[Reply | None, str | None]:
    """Give the turn's progress reply, and its message once that is known to be an editable card."""
    id = tx.value("SELECT reply FROM progress WHERE turn = ?", turn)
    if id is None:
        return None, None
    messages = (part.message for part in deliveries.parts_of(tx, id) if part.form == 0)
    return get(tx, Reply, id), next(messages, None)


def forget(tx: Transaction, turn: str) -> None:
    tx.run("DELETE FROM progress WHERE turn = ?", turn)
