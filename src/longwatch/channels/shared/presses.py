"""Answers a press on a card's button, in the transaction that obeys it."""

from longwatch.channels.shared.failures import NOT_YOURS, explain
from longwatch.channels.shared.protocol import Press, Toast
from longwatch.channels.shared.replies import Rendering
from longwatch.channels.shared.served import ServedApp
from longwatch.core.base.values import Problem
from longwatch.core.channels import deliveries, grants, presses
from longwatch.errors import Forbidden, LongwatchError
from longwatch.store.transaction import Transaction


def answer_press(tx: Transaction, served: ServedApp, press: Press) -> Toast:
    app, say = grants.get_app(tx, served.id), served.voice(tx)
    card = deliveries.reply_shown_by(tx, app.channel, press.message)
    if card is None or card.id != press.value.get("reply"):
        return Toast(say(presses.STALE), refused=True)
    of_turn = card.kind in presses.TURN_ACTIONS
    tx.run("SAVEPOINT pressed")
    try:
        outcome = say(presses.obey(tx, app, card, press, served.channel.fit))
    except LongwatchError as error:
        tx.run("ROLLBACK TO SAVEPOINT pressed")
        if isinstance(error, Forbidden):
            return Toast(say(NOT_YOURS if of_turn else "Only the owner can do that."), refused=True)
        return Toast(
            explain(say, Problem(error.code, error.message), press.sender == app.owner), refused=True
        )
    return Toast(outcome, card=None if of_turn else Rendering(tx, served, card).question(outcome))
