"""The adapter alone, against the simulator."""

import asyncio
import logging
import socket
import traceback
from contextlib import aclosing

import pytest
from msgspec.structs import replace

from longwatch.channels.adapters import open_channel
from longwatch.channels.shared.protocol import Attachment, Button, Card, ChannelError, File, Outcome, Parcel
from longwatch.channels.telegram import api, polling
from longwatch.errors import Code, Unavailable
from tests.support.waiting import eventually

PNG = b"\x89PNG\r\n\x1a\n"


async def allow():
    pass


async def failure(call):
    with pytest.raises(ChannelError) as raised:
        await call
    return raised.value


def parcel(channel, to, content="the answer"):
    return Parcel(
        to, None, content if isinstance(content, File) else channel.render(content), "key", None, "answer"
    )


async def test_an_update_is_confirmed_only_once_it_is_stored_and_a_bad_one_holds_up_no_other(
    scene, telegram, inbox
):
    inbox.failures = [Unavailable(Code.TIMEOUT, "the store is out")] * 1000
    first = scene.ask("ann", "one")
    await eventually(lambda: len(inbox.failures) < 998)
    assert not scene.is_taken(first)
    inbox.failures = []
    assert (await inbox.next()).content.text == "one"

    inbox.failures = [ZeroDivisionError()]
    scene.ask("ann", "fails")
    for body in ({"message_id": "?"}, {"text": "\ud800"}):
        telegram.push(scene.bot, "message", body)
    last = scene.ask("ann", "two")
    assert (await inbox.next()).content.text == "two"
    await eventually(lambda: scene.is_taken(last))


async def test_a_burst_is_passed_on_in_order_and_none_of_it_waits_for_the_store(scene, telegram, inbox):
    stored = asyncio.Event()

    async def receive(message):
        inbox.messages.put_nowait(message)
        await stored.wait()

    inbox.receive = receive
    with telegram._lock:  # so that one poll brings them all
        burst = [scene.ask("ann", str(number)) for number in range(20)]
    assert [(await inbox.next()).content.text for _ in burst] == [str(number) for number in range(20)]
    assert not any(map(scene.is_taken, burst))
    stored.set()
    await eventually(lambda: all(map(scene.is_taken, burst)))


@pytest.mark.parametrize("checks_offsets", [True, False])
async def test_ids_that_start_again_lower_lose_nothing(scene, telegram, inbox, checks_offsets):
    telegram.behaviour.checks_offsets = checks_offsets
    first = scene.ask("ann", "before")
    await inbox.next()
    await eventually(lambda: scene.is_taken(first))
    held = telegram.hold("getUpdates", times=1)  # so that the update waits for the next poll's offset
    await eventually(lambda: held.calls)
    telegram.restart_ids(scene.bot, 2_000_000)
    scene.ask("ann", "after")
    held.release()
    assert (await inbox.next()).content.text == "after"


async def test_a_press_counts_once_and_settles_its_card_through_a_lost_confirmation_and_a_limit(
    scene, telegram, channel, inbox
):
    await channel.send(
        parcel(channel, scene.app.owner, Card("A", "A", buttons=(Button("Go", {"do": "x"}),))), allow
    )
    telegram.drop("getUpdates", when=lambda call: "offset" in call.args)
    telegram.limit("editMessageText", 0)
    press = telegram.press(telegram.bot_messages()[0], "olive", "Go")
    await eventually(lambda: press.confirmed and press.toast and scene.shown()[0].text == "Settled")
    assert [each.value for each in inbox.news if hasattr(each, "value")] == [{"do": "x"}]

    inaccessible = {"message_id": 9, "chat": scene.dm("olive").shown(), "date": 0}
    old = telegram.push(scene.bot, "callback_query", press.body | {"id": "old", "message": inaccessible})
    await eventually(lambda: old.toast)
    assert inbox.news[-1].message == f"{scene.app.owner}:9"


async def test_an_album_is_one_message_even_across_polls_and_holds_up_no_other_chat(scene, telegram, inbox):
    held = telegram.hold("getUpdates", times=1, when=lambda call: "offset" in call.args)
    dm, album = scene.dm("olive"), {"media_group_id": "7"}
    first = telegram.say(dm, "olive", "compare", file=("", PNG), kind="photo", **album)
    await eventually(lambda: held.calls)
    scene.ask("ann", "/stop")
    telegram.say(dm, "olive", "", file=("", PNG), kind="photo", **album)
    last = telegram.say(dm, "olive", "", file=("../big.zip", bytes(20 * 2**20 + 1)), **album)
    held.release()

    stop, whole = await inbox.next(), await inbox.next()

    assert (stop.content.text, whole.source.id, whole.content.text) == ("/stop", first.id, "compare")
    assert [each.name for each in whole.content.attachments] == ["photo.jpg", "2-photo.jpg"]
    assert whole.content.unavailable == ("big.zip (> 20 MB)",)
    await eventually(lambda: scene.is_taken(last))
    assert inbox.messages.empty()


async def test_a_stop_does_not_wait_for_an_album_that_may_still_grow(scene, telegram, inbox, monkeypatch):
    monkeypatch.setattr(polling, "TIMINGS", replace(polling.TIMINGS, album=600))
    telegram.behaviour.rate_limits = True  # a poll that soon repeats its offset gets only the first update
    telegram.say(scene.dm("olive"), "olive", "", file=("", PNG), kind="photo", media_group_id="7")
    polls = len(telegram.calls("getUpdates"))
    await eventually(lambda: len(telegram.calls("getUpdates")) > polls + 4)
    scene.ask("ann", "/stop")
    assert (await inbox.next()).content.text == "/stop"
    telegram.say(scene.dm("olive"), "olive", "well?")
    assert [len((await inbox.next()).content.attachments) for _ in range(2)] == [1, 0]


async def test_the_bot_is_taken_back_from_a_rival_with_no_pause_for_a_retry(
    scene, telegram, inbox, monkeypatch
):
    monkeypatch.setattr(polling, "TIMINGS", replace(polling.TIMINGS, retry=600))
    await eventually(lambda: telegram.end_poll(scene.bot, rival=True))
    await eventually(lambda: True in inbox.news)
    scene.ask("ann", "still ours")
    assert (await inbox.next()).content.text == "still ours"


async def test_a_quotation_is_what_its_sender_picked_and_an_inline_bots_words_are_not_theirs(
    scene, telegram, inbox
):
    dm, elsewhere = scene.dm("olive"), {"origin": {"type": "hidden_user"}}
    long = telegram.say(dm, "olive", "one two three", file=("a.txt", b"a"), push=False)
    for where, more, quoted in [
        (long, {"quote": {"text": "two"}}, ("two", 1)),
        (dm, {"external_reply": elsewhere, "quote": {"text": "/confirm"}}, ("/confirm", 0)),
        (dm, {"external_reply": elsewhere}, ("[a message in another chat]", 0)),
    ]:
        telegram.say(where, "olive", "why?", **more)
        asked = await inbox.next()
        assert asked.source.quoted and asked.content.text == "why?"
        assert (asked.quoted.text, len(asked.quoted.attachments)) == quoted
    telegram.say(dm, "olive", "/confirm", via_bot={"id": 7, "is_bot": True})
    assert (await inbox.next()).content.forwarded


@pytest.mark.parametrize("chain_ids", [True, False])
async def test_who_wrote_a_message_where_and_to_whom(scene, telegram, channel, inbox, chain_ids):
    telegram.behaviour.chain_ids, scene.bot.privacy = chain_ids, False
    group, dm, name = telegram.add_group("Plain", scene.bot), scene.dm("olive"), f"@{scene.bot.username}"

    async def read(where, sender, text, **more):
        telegram.say(where, sender, text, **more)
        return await inbox.next()

    asked = await read(group, "ann", f"{name.upper()}, 😀 why?")
    assert (asked.content.text, asked.to_bot, asked.source.room) == ("😀 why?", True, "chat")
    await channel.send(parcel(channel, asked.source), allow)
    reply = await read(answer := group.messages[-1], "bob", "and @cat_dev?")
    assert (reply.to_bot, reply.source.room, reply.source.thread) == (True, "chat", None)
    assert (reply.source.parent, reply.quoted.text) == (answer.id, "the answer")
    for where, text, meant in [
        (group, f"/steer{name} left", ("/steer left", True, False)),
        (answer, "/stop@other_bot", ("/stop@other_bot", False, True)),
        (group, f"{name}_2 hi", (f"{name}_2 hi", False, True)),
        (group.messages[0], "I agree", ("I agree", False, True)),
    ]:
        said = await read(where, "bob", text)
        assert (said.content.text, said.to_bot, said.to_others) == meant

    passed_on = await read(group, "ann", f"/stop{name}", forward_origin={"type": "hidden_user"})
    assert (passed_on.content.forwarded, passed_on.to_bot) == (True, False)
    for sender in (group, telegram.add_bot()):
        source = (await read(group, sender, "hi", at=[scene.bot])).source
        assert (source.sender, source.outsider) == (str(sender.id), True)
    telegram.say(dm, "olive", "", pinned_message={})
    assert not (await read(dm, "olive", "", file=("", b"ogg"), kind="voice")).content.supported
    topic = telegram.add_topic(dm, "olive", "Aside")
    aside = (await read(topic, "olive", "hi")).source
    assert (aside.direct, aside.room, aside.parent) == (True, str(topic.number), None)


async def test_the_bot_knows_the_groups_that_it_joins_and_leaves_and_no_dm_is_one(scene, telegram, inbox):
    for chat, status in [(scene.dm("eve"), "member"), (scene.forum, "member"), (scene.forum, "kicked")]:
        change = {"chat": chat.shown(), "new_chat_member": {"status": status}}
        last = telegram.push(scene.bot, "my_chat_member", change)
    await eventually(lambda: last.confirmed)
    assert inbox.news == ["up", False, (scene.group, "Team"), (scene.group, None)]


async def test_code_and_links_reach_the_agent_as_markdown(scene, telegram, inbox):
    message = telegram.say(scene.dm("olive"), "olive", "/steer 😀 x here a\n```", push=False)
    message.entities = [
        {"type": "code", "offset": 0, "length": 6},
        {"type": "code", "offset": 10, "length": 1},
        {"type": "text_link", "offset": 12, "length": 4, "url": "https://example.org"},
        {"type": "pre", "offset": 17, "length": 5, "language": "py"},
    ]
    telegram.push_message(message)
    assert (
        await inbox.next()
    ).content.text == "/steer 😀 `x` [here](https://example.org) \n````py\na\n```\n````"


async def test_an_answer_goes_to_its_topic_even_if_its_request_was_deleted(scene, telegram, channel, inbox):
    asked = scene.ask("ann", "hello")
    to = (await inbox.next()).source
    asked.deleted = True
    await channel.send(parcel(channel, to), allow)
    assert [each.text for each in scene.shown(asked)] == ["the answer"]
    asked.topic.deleted = True
    assert (await failure(channel.send(parcel(channel, to), allow))).about == "gone"


async def test_an_image_goes_as_a_photo_if_it_can_and_a_file_within_the_limits(
    scene, telegram, channel, tmp_path
):
    (tmp_path / "a").write_bytes(PNG)
    for file in (File("chart.png", str(tmp_path / "a")), File("图 1.png", text="no picture")):
        await channel.send(replace(parcel(channel, scene.app.owner, file), note="Again?"), allow)
    assert [(each.file.kind, each.file.name, each.text) for each in telegram.bot_messages()] == [
        ("photo", "chart.png", "Again?"),
        ("document", "图 1.png", "Again?"),
    ]
    with open(tmp_path / "a", "wb") as large:
        large.truncate(50 * 2**20 + 1)
    assert (await failure(channel.upload(File("a", str(tmp_path / "a"))))).about == "size"
    assert (await failure(channel.upload(File("empty", text="")))).about == "content"


@pytest.mark.parametrize("side", [True, False])
async def test_progress_leaves_a_groups_allowance_to_its_answers_and_pings_nobody(
    scene, telegram, channel, inbox, side
):
    behaviour = telegram.behaviour
    behaviour.rate_limits, behaviour.edits_are_limited, behaviour.edits_notify = True, side, side
    scene.ask("ann", "hello")
    card = await channel.send(parcel(channel, (await inbox.next()).source), allow)
    running = Card("Asking @ann_dev", "", buttons=(Button("Stop", {}),))
    await channel.edit(card, running)
    paced = await failure(channel.edit(card, replace(running, text="Later")))
    assert paced.outcome is Outcome.RETRY and paced.wait and len(telegram.calls("editMessageText")) == 1
    for _ in range(2):
        await channel.edit(card, Card("Done, @ann_dev", ""))
    assert [(each.text, each.buttons, each.pings) for each in scene.shown()] == [
        ("Done, @ann_dev", (), False)
    ]
    telegram.bot_messages()[0].deleted = True
    assert (await failure(channel.edit(card, Card("a", "")))).about == "edit"


async def test_no_failure_shows_the_token(scene, telegram, channel, monkeypatch, caplog, tmp_path):
    caplog.set_level(logging.DEBUG)
    token, to_owner = scene.bot.token, parcel(channel, scene.app.owner)
    file = telegram.say(scene.dm("olive"), "olive", "", file=("a", b"a")).file
    calls = {
        "sendMessage": lambda channel: channel.send(to_owner, allow),
        "sendDocument": lambda channel: channel.send(replace(to_owner, content=File("a", text="a")), allow),
        "download": lambda channel: channel.download("", Attachment(file.id, "a", False), tmp_path / "a"),
    }
    errors = []
    for name, call in calls.items():
        for spoil, outcome in [
            (telegram.drop, Outcome.AMBIGUOUS),
            (telegram.garble, Outcome.AMBIGUOUS),
            (
                lambda name, times: telegram.fail(name, 500, f"at /bot{token}/", times=times),
                Outcome.AMBIGUOUS,
            ),
            (lambda name, times: telegram.fail(name, 400, f"at /bot{token}/", times=times), Outcome.FINAL),
            (telegram.limit, Outcome.RETRY),
        ]:
            fault = spoil(name, times=None)
            errors.append(await failure(call(channel)))
            assert errors[-1].outcome is (Outcome.RETRY if name == "download" else outcome)
            fault.release()

    async def babble(reader, writer):
        line = await reader.readline()
        writer.write(answers.pop() + line + b"\r\n")
        writer.close()

    answers = [b"no HTTP ", b"HTTP/1.1 307 Moved\r\nLocation: ", b'HTTP/1.1 200 OK\r\n\r\n{"ok": "']
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        async with await asyncio.start_server(babble, "127.0.0.1") as server:
            odd = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
            refusing = f"http://127.0.0.1:{closed.getsockname()[1]}"
            for url in [
                refusing,
                "http://127.0.0.1:99999",
                *[f"http://{odd}"] * 3,
                telegram.url.replace("p:", "ps:"),
            ]:
                async with aclosing(open_channel(replace(scene.app, base_url=url), scene.secrets)) as astray:
                    errors.append(await failure(calls["sendMessage"](astray)))
    telegram.revoke_token(scene.bot)
    errors.append(await failure(channel.identify()))
    monkeypatch.setattr(api, "_SECONDS", 0.05)
    telegram.hold("*")
    errors.append(await failure(channel.identify()))

    assert not any(error.__context__ for error in errors)
    told = [
        caplog.text,
        *(text for error in errors for text in [repr(error), *traceback.format_exception(error)]),
    ]
    assert not [text for text in told if token.partition(":")[2] in text]
