"""What a worker may read: goals and all that belongs to them, but never the owner's conversations."""

from msgspec.structs import replace

from longwatch.core.base import attention, events
from longwatch.core.base.actors import Actor
from longwatch.core.base.events import Subject
from longwatch.core.base.lookup import PAGE, get
from longwatch.core.base.model import Goal, Turn
from longwatch.core.views import status
from longwatch.core.views.status import Status
from longwatch.store.transaction import Event, Transaction


def sees(actor: Actor, event: Event) -> bool:
    return actor.role == "owner" or event.goal is not None


def find(tx: Transaction, actor: Actor, id: str) -> Subject:
    subject = events.find(tx, id)
    if not isinstance(subject, Goal) and subject.goal is None:
        actor.require("read a conversation")
    return subject


def show_turn(tx: Transaction, actor: Actor, id: str) -> Turn:
    turn = get(tx, Turn, id)
    if turn.goal is None:
        actor.require("read a conversation")
    return turn


def require_events(tx: Transaction, actor: Actor, subject: str | None) -> None:
    """Refuse to list the events of this subject, or of everything, to an actor who may not read them."""
    if subject is None:
        actor.require("list events without naming a goal")
    else:
        find(tx, actor, subject)


def show_status(tx: Transaction, actor: Actor, limit: int | None = PAGE) -> Status:
    whole = status.status(tx, limit)
    if actor.role == "owner":
        return whole
    return replace(
        whole,
        attention=attention.current(tx, "goal IS NOT NULL", limit=limit),
        running=[turn for turn in whole.running if turn.goal],
    )
