"""Which buttons a reply offers, who may press them, and what each does."""

from collections.abc import Callable
from functools import partial

from msgspec import Struct

from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal, Turn
from longwatch.core.base.outbox import Reply
from longwatch.core.channels import bindings, deliveries, recipients, requests
from longwatch.core.channels.grants import App
from longwatch.core.github import pulls
from longwatch.core.goals import control, gates, goals
from longwatch.core.goals.steering import rounds
from longwatch.core.turns import approvals, conversations
from longwatch.errors import Code, Forbidden, NotFound
from longwatch.store.transaction import Transaction
from longwatch.text import one_line, printable
from longwatch.texts import Phrase

Fit = Callable[[str], str]  # gives text as a card shows it
STALE = Phrase("This card is no longer in use.")
FINISHED = Phrase("Already finished: there was nothing left to stop.")
TURN_ACTIONS = {"progress": "stop", "queued": "steer"}  # by the reply's kind
_ITEM_ACTIONS = {"stall": ("pause",), "budget": ("raise", "pause"), "paused": ("resume",)}
_DECISIONS: dict[str, tuple[Callable[[Transaction, Actor, str], object], str]] = {
    "allow": (partial(approvals.decide, allow=True), Phrase("Approved, once.")),
    "deny": (partial(approvals.decide, allow=False), Phrase("Denied.")),
    "raise": (goals.raise_budget, Phrase("The budget is raised.")),
    "double": (bindings.double_cap, Phrase("The daily cap is doubled.")),
    "resume": (goals.resume_goal, Phrase("Resumed.")),
    "pause": (control.stop, Phrase("The goal is stopped.")),
    "publish": (pulls.allow, Phrase("Allowed. It is checked again, and then pushed.")),
    "mend": (rounds.mend_goal, Phrase("The agent is mending it.")),
    "retry": (deliveries.retry, Phrase("Sending it again.")),
}


class Press(Struct, frozen=True):
    """A press on a card's button. Anyone who sees the card can make one."""

    sender: str | None
    message: str
    chat: str
    value: dict[str, str]
    outsider: bool = False  # as in a `Source`


class Question(Struct, frozen=True):
    """What a reply puts to the owner. `kind` is an approval's, whose `text` is as shown, or an item's."""

    kind: str
    subject: str
    text: str
    options: tuple[str, ...]
    actions: tuple[str, ...]
    goal: str | None = None
    reason: str = ""

    @property
    def takes_answer(self) -> bool:
        return self.kind in ("gate", "stall", "question")


def question_in(tx: Transaction, reply: Reply, fit: Fit = str) -> Question | None:
    item = recipients.item_in(reply)
    if reply.kind == "approval" or (item and item.kind == "approval"):
        asked = get(tx, approvals.Approval, item.subject if item else reply.content["id"])
        text = fit(printable(asked.text))
        # Nobody may approve a command that they were not shown exactly and in full.
        actions = () if asked.kind == "question" else ("allow", "deny") if text == asked.text else ("deny",)
        return Question(asked.kind, asked.id, text, asked.options, actions, reason=asked.reason)
    if item is None:
        return None
    offered = _ITEM_ACTIONS.get(item.kind, ())
    if item.kind == "daily_cap" and bindings.binding_with_pool(tx, item.subject):
        offered = ("double",)
    elif item.kind == "undelivered" and tx.first(Reply, "id = ?", item.subject):
        offered = ("retry",)
    elif item.kind == "pull" and (pull := get(tx, Goal, item.subject).pull) and pull.hold:
        # A workflow is allowed only where its diff can be read, and the rest only if all of it is named.
        shown = fit(item.text) == item.text and not any(a.startswith("workflows:") for a in pull.hold.asks)
        offered = ("publish",) * bool(pull.hold.asks and shown) + ("mend",) * bool(pull.hold.mend)
    return Question(item.kind, item.subject, item.text, item.options, offered, item.goal)


def answer(tx: Transaction, actor: Actor, id: str, text: str) -> str:
    """Answer a gate or a running chat's question, and say so."""
    operation = approvals.answer if id.lower().startswith("a") else gates.answer_gate
    answered = operation(tx, actor, id, text, numbered=False)
    return Phrase("Answered {id}: {text}", id=id, text=one_line(answered.answer or text, 200))


def obey(tx: Transaction, app: App, card: Reply, press: Press, fit: Fit) -> str:
    """Do what the button says, if the stored card offers it and the presser may. Says what came of it."""
    actor, action = _presser(tx, app, card, press), press.value.get("do", "")
    if TURN_ACTIONS.get(card.kind) == action:
        return _direct_turn(tx, actor, get(tx, Turn, card.content["id"]), action)
    actor.require("press this button")
    question, item = question_in(tx, card, fit), recipients.item_in(card)
    if question and (item is None or recipients.stands(tx, item)):
        chosen = {str(n): option for n, option in enumerate(question.options)}.get(
            press.value.get("option", "")
        )
        if action == "answer" and chosen and question.takes_answer:
            return answer(tx, actor, question.subject, chosen)
        if action in question.actions:
            operation, done = _DECISIONS[action]
            operation(tx, actor, (question.goal or "") if action == "pause" else question.subject)
            return done
    raise NotFound(Code.STALE, STALE)


def _presser(tx: Transaction, app: App, card: Reply, press: Press) -> Actor:
    allowed = press.sender == app.owner
    if card.request:
        granted = requests.authorise(tx, card.route)
        here = press.chat in (granted.request.source.chat, granted.address.chat)
        allowed = here and granted.binding.serves(app, press.sender or "", tx.now, press.outsider)
    if not (press.sender and allowed):
        raise Forbidden(Code.FORBIDDEN, "that person may not use this chat; ask the owner")
    return app.actor(press.sender)


def _direct_turn(tx: Transaction, actor: Actor, turn: Turn, action: str) -> str:
    if action == "steer":
        conversations.steer_with(tx, actor, turn.id)
        return Phrase("Offered to the running turn. If it can't join, it stays queued.")
    if turn.ended is not None:
        return FINISHED
    if not turn.stop:
        control.stop(tx, actor, turn.id, turn.route)
    return Phrase("Stopping…")
