"""However Lark orders and repeats its events, the same rules hold."""

import itertools
import json
import time
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from longwatch.channels.lark.api.messages import Mention, Message
from longwatch.channels.lark.content import as_incoming
from longwatch.channels.shared import inbox
from longwatch.core.base.model import Turn
from longwatch.core.base.outbox import Reply
from longwatch.core.turns.stops import Stop
from longwatch.settings import Settings

TOPICS = itertools.count()
SAID = st.tuples(
    st.sampled_from(["olive", "ann", "bob", "eve"]),
    st.sampled_from(["/stop", "/steer", "/steer left", "/new", "/status", "/answer q1 x", "work", "\0"])
    | st.text(),
)


@given(st.lists(SAID, min_size=1, max_size=8), st.data())
def test_each_allowed_message_has_one_outcome_and_no_stop_reaches_a_later_one(idle_team, said, data):
    team, app, root = idle_team, idle_team.app, f"om_{next(TOPICS)}"
    context, now = SimpleNamespace(home=team.home, settings=Settings()), int(time.time() * 1000)

    def message(number, sender, text):
        place = {"id": f"{root}_{number}", "root": root, "parent": root} if number else {"id": root}
        return Message(
            **place,
            chat=team.group.id,
            thread="omt_1",
            sender=app.open_id(sender),
            from_person=True,
            type="text",
            content=json.dumps({"text": f"@_user_1 {text}"}),
            mentions=(Mention("@_user_1", app.bot_id, "bot"),),
            created_ms=now + number,
        )

    messages = [message(number, *each) for number, each in enumerate([("ann", "hello"), *said])]
    with team.store.transaction(write=True) as tx:
        for each in data.draw(st.permutations(messages * 2)):
            inbox.receive(tx, context, app.id, as_incoming(each, [app.bot_id]))
        turns = [turn for turn in tx.all(Turn, "TRUE") if turn.route.place.endswith(f"/{root}")]
        replies = tx.all(Reply, "kind IN ('text', 'receipt') AND place LIKE ?", f"%/{root}")
        outcomes = [*(turn.route.request for turn in turns), *(reply.request for reply in replies)]
        written = {
            f"{app.id}/{each.id}": each.created_ms for each in messages if each.sender != app.open_id("eve")
        }
        assert sorted(outcomes) == sorted(written)
        for turn in turns:
            if turn.stop:
                assert (
                    written[turn.route.request] < written[tx.first(Stop, "id = ?", turn.stop).route.request]
                )
