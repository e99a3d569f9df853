"""A press on a card's button. It counts only for the stored card that it names, and for who may do that."""

from longwatch.channels.lark.api.messages import Press, PressAnswer
from longwatch.channels.lark.commands import answer_question
from longwatch.channels.lark.failures import explain
from longwatch.channels.lark.replies import Rendering, item_in, stands
from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Problem, Turn
from longwatch.core.base.outbox import Reply
from longwatch.core.channels import bindings, deliveries, grants, requests
from longwatch.core.channels.grants import App
from longwatch.core.goals import control, goals
from longwatch.core.turns import approvals, conversations
from longwatch.errors import Code, Forbidden, LongwatchError, NotFound
from longwatch.settings import Settings
from longwatch.store.transaction import Transaction
from longwatch.text import one_line
from longwatch.texts import Phrase, Voice

_STALE = Phrase("This card is no longer in use.")
_DONE = {
    "allow": Phrase("Approved, once."),
    "deny": Phrase("Denied."),
    "raise": Phrase("The budget is raised."),
    "double": Phrase("The daily cap is doubled."),
    "resume": Phrase("Resumed."),
    "pause": Phrase("The goal is stopped."),
    "retry": Phrase("Sending it again."),
}


def press(tx: Transaction, settings: Settings, app_id: str, pressed: Press) -> PressAnswer:
    app = grants.get_app(tx, app_id)
    say = app.voice(settings, tx)
    card = deliveries.reply_shown_by(tx, app.channel, pressed.message)
    if card is None or card.id != pressed.value.get("reply"):
        return PressAnswer(say(_STALE), refused=True)
    of_turn = card.kind in ("progress", "queued")
    tx.run("SAVEPOINT pressed")
    try:
        actor = _presser(tx, app, card, pressed)
        if of_turn:
            return _direct_turn(tx, say, actor, card, pressed.value.get("do"))
        actor.require("press this button")
        outcome = _decide(tx, say, actor, card, pressed.value)
    except LongwatchError as error:
        tx.run("ROLLBACK TO SAVEPOINT pressed")
        if isinstance(error, Forbidden):
            return PressAnswer(
                say(
                    "Only the turn's requester or the owner can do that."
                    if of_turn
                    else "Only the owner can do that."
                ),
                refused=True,
            )
        why = explain(say, Problem(error.code, error.message), private=pressed.sender == app.owner)
        return PressAnswer(why, refused=True)
    return PressAnswer(outcome, card=Rendering(tx, say, card).closed(outcome))


def _presser(tx: Transaction, app: App, card: Reply, pressed: Press) -> Actor:
    allowed = pressed.sender == app.owner
    if card.request:
        granted = requests.authorise(tx, card.route)
        here = pressed.chat == granted.request.source.chat
        allowed = here and granted.binding.serves(app, pressed.sender or "", tx.now)
    if not (pressed.sender and allowed):
        raise Forbidden(Code.FORBIDDEN, "that person may not use this chat; ask the owner")
    return app.actor(pressed.sender)


def _direct_turn(tx: Transaction, say: Voice, actor: Actor, card: Reply, action: str | None) -> PressAnswer:
    turn = get(tx, Turn, card.content["id"])
    if (card.kind, action) == ("queued", "steer"):
        conversations.steer_with(tx, actor, turn.id)
        return PressAnswer(say("Offered to the running turn. If it can't join, it stays queued."))
    if (card.kind, action) != ("progress", "stop"):
        return PressAnswer(say(_STALE), refused=True)
    if turn.ended is not None:
        return PressAnswer(say("Already finished: there was nothing left to stop."))
    if not turn.stop:
        control.stop(tx, actor, turn.id, turn.route)
    return PressAnswer(say("Stopping…"))


def _decide(tx: Transaction, say: Voice, actor: Actor, card: Reply, value: dict[str, str]) -> str:
    if card.kind == "approval":
        kind, subject, goal, options = "approval", card.content["id"], None, card.content["options"]
    elif (item := item_in(card)) and stands(tx, item):
        kind, subject, goal, options = item.kind, item.subject, item.goal, item.options
    else:
        raise NotFound(Code.STALE, say(_STALE))
    chosen = {str(n): option for n, option in enumerate(options)}.get(value.get("option", ""))
    match kind, (action := value.get("do", "")):
        case ("approval" | "gate" | "stall", "answer") if chosen:
            answer_question(tx, actor, subject, chosen)
            return say("Answered {id}: {text}", id=subject, text=one_line(chosen))
        case "approval", "allow" | "deny":
            approvals.decide(tx, actor, subject, action == "allow")
        case "budget", "raise":
            goals.raise_budget(tx, actor, subject)
        case "paused", "resume":
            goals.resume_goal(tx, actor, subject)
        case ("budget" | "stall", "pause") if goal:
            control.stop(tx, actor, goal)
        case "daily_cap", "double":
            bindings.double_cap(tx, actor, subject)
        case "undelivered", "retry":
            deliveries.retry(tx, actor, subject)
        case _:
            raise NotFound(Code.STALE, say(_STALE))
    return say(_DONE[action])
