import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

from longwatch.channels.lark import markup
from longwatch.channels.lark.api.client import Client
from longwatch.channels.lark.api.errors import Cause, LarkError
from longwatch.channels.lark.api.messages import Outgoing


def test_the_official_sdk_understands_the_simulator(lark, lark_app, group):
    lark.behaviour.frame_size, lark.behaviour.edit_limit = 200, 1
    lark.behaviour.redelivery, lark.behaviour.ack_timeout = (0.01,), 30
    command = [
        sys.executable,
        Path(__file__).with_name("official_sdk.py"),
        lark.url,
        lark_app.id,
        lark_app.secret,
    ]
    with subprocess.Popen(command, env={}, stdout=subprocess.PIPE, text=True) as sdk:
        try:
            link = next(line.split()[1] for line in sdk.stdout if line.startswith("LINK"))
            made = lark.scan(link, "ann", brand="lark")
            connection = lark.wait_for_connection(lark_app)
            lark.wait_for(lambda: connection.pings)
            asked = lark.say(group, "ann", "你好", at=[lark_app])
            lark.wait_for_ack(asked)
            card = lark.wait_for_message(asked, "Stop")
            press = lark.wait_for_ack(lark.press(card, "bob", "Stop"))
            lark.wait_for_ack(lark.recall(asked)[0])
            lark.say(group, "ann", {"file_key": "a"}, type="sticker")
            lark.wait_for(lambda: lark.pushes[-1].given_up)
        finally:
            sdk.kill()
        reports = [json.loads(line.removeprefix("FACTS")) for line in sdk.stdout if line.startswith("FACTS")]
    assert {name: fact for report in reports for name, fact in report.items()} == {
        "registered": made.id,
        "senders": [lark_app.open_id("ann")] * 2,
        "mentions": [lark_app.bot_id] * 2,
        "same_content": True,
        "deduplicated": True,
        "patched": 0,
        "edits": [0, 230072],
        "downloaded": "bytes",
        "thread": ["text", "interactive", "file"],
        "groups": ["Team"],
        "mode": "topic",
        "pressed": [lark_app.open_id("bob"), {"stop": "t1"}, card.id],
        "recalled": asked.id,
    }
    assert "im:message.group_msg" in made.scopes
    assert list(asked.reactions.values()) == ["OnIt"]
    assert press.answer["toast"]["content"] == "Stopped"
    assert lark.pushes[-1].codes == [500, 500]


def test_the_simulator_shares_no_code_with_the_client():
    program = "import sys, longwatch.testing.lark; sys.exit('longwatch.channels.lark' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_an_app_gets_only_the_events_that_its_scopes_allow(lark, lark_app):
    preset = lark.add_app(without=["im:message.group_msg", "im.message.recalled_v1"])
    root = lark.say(lark.add_group("Team", lark_app, preset), "ann", "hello", at=[preset])
    lark.recall(lark.say(root, "ann", "/stop"))
    assert [push.app for push in lark.pushes] == [lark_app, preset, lark_app, lark_app]
    assert lark_app.open_id("ann") != preset.open_id("ann")


async def test_a_groups_rate_limit_is_shared_by_its_bots(lark, lark_app, client):
    other = lark.add_app()
    group, hello = lark.add_group("Team", lark_app, other), markup.text("hello")
    async with Client(other.id, other.secret, lark.url) as second:
        sends = (bot.send(group.id, hello, key=key) for bot in (client, second) for key in "abc")
        results = await asyncio.gather(*sends, return_exceptions=True)
    assert [result.cause for result in results if isinstance(result, LarkError)] == [Cause.RATE_LIMIT]
    assert len({message.thread for message in lark.bot_messages(group)}) == 5, "each send opens a Topic"


async def test_an_unescaped_tag_notifies_people(lark, client, group):
    words = '<at user_id="all"></at>'
    await client.send(group.id, Outgoing.of("text", {"text": words}), key="raw")
    await client.send(group.id, markup.text(words), key="escaped")
    assert [message.notified for message in lark.bot_messages(group)] == [["all"], []]


@pytest.mark.parametrize("done", [True, False])
async def test_a_held_call_ends_when_it_is_released(lark, client, root, done):
    held = lark.hold("react", done=done)
    reacting = asyncio.create_task(client.react(root.id))
    [call] = await asyncio.to_thread(lark.wait_for_calls, "react")
    await client.get(root.id)
    assert (call.finished, bool(root.reactions), reacting.done()) == (None, done, False)
    held.release()
    await reacting
    assert len(root.reactions) == 1
