"""What every adapter promises, alone. The other files here try the whole service on each."""

import asyncio
from functools import partial

import pytest
from msgspec.structs import replace

from longwatch.channels.shared import pairing
from longwatch.channels.shared.protocol import (
    Button,
    Card,
    ChannelError,
    File,
    Outcome,
    Parcel,
    Toast,
    Unreadable,
)
from longwatch.core.channels.kinds import KINDS
from longwatch.errors import Unavailable
from longwatch.testing.scenes import open_scene
from tests.support.waiting import eventually

UNREAD_THREADS = "slack, unread threads"  # as Slack's reference has it, though bots do read them
however_much_is_read = pytest.mark.parametrize("chat_kind", [*KINDS, UNREAD_THREADS])


@pytest.fixture
def scene(chat_kind):
    with open_scene(chat_kind.partition(",")[0]) as opened:
        if chat_kind == UNREAD_THREADS:
            opened.slack.behaviour.bots_read_threads = False
        yield opened


@pytest.fixture
def reads_threads(scene, chat_kind):
    return scene.READS_BACK and chat_kind != UNREAD_THREADS


@pytest.fixture
async def inbox(channel):
    """The channel listens into it from now on."""
    recorder = Recorder()
    listening = asyncio.create_task(channel.listen(recorder))
    assert await recorder.events.get() == "up"
    yield recorder
    listening.cancel()
    await asyncio.wait([listening])


@pytest.fixture
def topic(scene, inbox):
    return scene.ask("ann", "hello")


@pytest.fixture
async def parcel(channel, inbox, topic):
    source = (await inbox.events.get()).source
    return Parcel(source, source.chat, channel.render("the answer"), "key", None, "answer")


class Recorder:
    """An inbox that queues what it is given."""

    def __init__(self):
        self.events = asyncio.Queue()
        self.stored = asyncio.Event()  # until it is set, the store is slow
        self.stored.set()

    async def receive(self, message):
        self.events.put_nowait(message)
        await self.stored.wait()

    async def recall(self, message):
        self.events.put_nowait(message)

    async def meet(self, chat, name):
        pass

    def contested(self, rival):
        pass

    async def press(self, press):
        self.events.put_nowait(press)
        return Toast("Done.", card=Card("settled", "settled", settled=True))

    def up(self):
        self.events.put_nowait("up")

    def down(self, error):
        self.events.put_nowait("down")


async def allow():
    pass


async def failure(call):
    with pytest.raises(ChannelError) as raised:
        await call
    return raised.value


def said(scene, where):
    return [each.text for each in scene.shown(where)]


@however_much_is_read
async def test_a_message_is_the_same_whether_it_is_pushed_read_or_listed(
    scene, channel, inbox, reads_threads
):
    root = scene.ask("ann", "/status")
    reply = scene.ask("bob", "and <this> & that", root)
    pushed = first, second = [await inbox.events.get(), await inbox.events.get()]

    assert [(each.source.id, each.source.sender, each.content.text, each.to_bot) for each in pushed] == [
        (root.id, scene.person("ann"), "/status", True),
        (reply.id, scene.person("bob"), "and <this> & that", False),
    ]
    [place] = {each.source.room or each.source.topic for each in pushed}
    assert place is not None
    if scene.READS_BACK:
        assert [each.content for each in await channel.read(root.id)] == [first.content]
        assert root.id in [each.source.id for each in await channel.history(scene.group, None, 0)]
        assert not await channel.is_direct(scene.group)
    else:
        for call in (channel.read(root.id), channel.history(scene.group, None, 0)):
            assert isinstance(await failure(call), Unreadable)
    if reads_threads:
        [original, answer] = await channel.read(root.id, reply.id)
        assert answer == second and original.content == first.content
        assert second in await channel.history(scene.group, second.source.thread, 0)
    else:
        assert isinstance(await failure(channel.read(root.id, reply.id)), Unreadable)


async def test_a_message_is_acknowledged_only_once_it_is_stored(scene, channel, inbox):
    inbox.stored.clear()
    message = scene.ask("ann", "hello")
    await inbox.events.get()
    await channel.identify()  # time for an acknowledgement to arrive
    assert not scene.is_taken(message)
    inbox.stored.set()
    await eventually(lambda: scene.is_taken(message))


async def test_a_lost_connection_is_reported_and_made_again(scene, inbox):
    scene.drop_connection()
    assert [await inbox.events.get(), await inbox.events.get()] == ["down", "up"]


async def test_a_deleted_message_is_gone_or_nobody_can_tell(scene, channel, topic, parcel):
    if scene.READS_BACK:
        scene.delete(topic)
        assert await channel.history(scene.group, None, 0) == []
    error = await failure(channel.read(topic.id))
    assert error.about == "gone" if scene.READS_BACK else isinstance(error, Unreadable)


async def test_revoked_credentials_are_for_the_owner_to_mend_and_no_error_shows_them(scene, channel):
    assert await channel.identify() == scene.app.bot
    assert all(passed for passed, _ in await channel.inspect([scene.group]))
    secrets = list(scene.secrets.values())
    scene.revoke_credentials()
    error = await failure(channel.identify())
    assert (error.outcome, error.about) == (Outcome.FINAL, "setup")
    assert error.code.startswith(scene.app.kind.name) and not any(each in repr(error) for each in secrets)


async def test_the_owner_is_whoever_sends_the_code_in_a_dm(scene, channel, monkeypatch):
    code = pairing.new_code()
    paired = asyncio.create_task(pairing.pair(channel, code))
    await eventually(scene.is_connected)
    for wrong in (scene.ask("eve", code), scene.ask("eve", f"{code}0", scene.dm("eve"))):
        await eventually(partial(scene.is_taken, wrong))
    scene.ask("ann", f"/start {code}", scene.dm("ann"))
    assert await paired == scene.person("ann")

    monkeypatch.setattr(pairing, "_MINUTES", 0)
    with pytest.raises(Unavailable, match="nobody sent the code"):
        await pairing.pair(channel, pairing.new_code())


async def test_nothing_is_sent_unless_the_commit_passes_or_while_calls_are_limited(
    scene, channel, topic, parcel
):
    async def refuse():
        raise PermissionError

    with pytest.raises(PermissionError):
        await channel.send(parcel, refuse)
    scene.spoil_next_send("limited")
    assert (await failure(channel.send(parcel, allow))).outcome is Outcome.RETRY
    assert said(scene, topic) == []


@however_much_is_read
async def test_a_send_whose_answer_is_lost_is_not_repeated_and_can_be_found(
    scene, channel, topic, parcel, reads_threads
):
    scene.spoil_next_send("lost")
    assert (await failure(channel.send(parcel, allow))).outcome is Outcome.AMBIGUOUS
    assert said(scene, topic) == ["the answer"]
    if not reads_threads:
        assert isinstance(await failure(channel.find(parcel, 0)), Unreadable)
        return

    [message], compared = await channel.find(parcel, 0)

    assert compared and (await channel.confirm(parcel, message)).chat == scene.group
    other = replace(parcel, content=channel.render("another"), key="another")
    assert await channel.confirm(other, message) is None


async def test_a_possible_repeat_carries_its_note(scene, channel, topic, parcel):
    for key, message in enumerate(["words", Card("a card", "a card")]):
        await channel.send(
            replace(parcel, content=channel.render(message), key=str(key), note="Again?"), allow
        )
    assert [text.split() for text in said(scene, topic)] == [["Again?", "words"], ["Again?", "a", "card"]]


async def test_long_text_arrives_whole(scene, channel, topic, parcel):
    lines = [f"line {number} " + "长" * 40 for number in range(300)]
    parts = channel.split("\n".join(lines), markdown=True)
    for key, forms in enumerate(parts):
        await channel.send(replace(parcel, content=forms[0], key=str(key), urgency="receipt"), allow)
    assert len(parts) > 1 and "\n".join(said(scene, topic)).splitlines() == lines


async def test_no_text_pings_anyone_makes_a_button_or_breaks_the_markup(scene, channel, topic, parcel):
    forged = '<button>Go</button> {"type": "button", "tag": "button"} </b> &amp; ``` [x]('
    text = "\n\n".join([*scene.PINGS, forged])
    bodies = [*channel.split(text, markdown=True)[0], channel.render(text)]
    bodies.append(channel.render(Card(text, text, text, (text,), (Button(text[:70], {"do": "x"}),), True)))
    for key, body in enumerate(bodies):
        await channel.send(replace(parcel, content=body, key=str(key), urgency="receipt"), allow)

    *texts, card = scene.shown(topic)
    assert not any(each.pings or each.buttons for each in texts) and forged in texts[-1].text
    assert not card.pings and len(card.buttons) == 1


async def test_a_card_shows_a_command_as_it_was_fitted(scene, channel, topic, parcel):
    """Approving one from a card rests on this."""
    command = channel.fit(" ".join(["echo *a* `b` <c> & _d_", *scene.PINGS]))
    await channel.send(replace(parcel, content=channel.render(Card(command, "a command"))), allow)
    assert said(scene, topic) == [command]


async def test_a_card_is_edited_in_place_and_its_button_returns_its_value(
    scene, channel, topic, parcel, inbox
):
    value = {"reply": f"o{2**63}", "do": "answer", "option": "99"}
    message = await channel.send(replace(parcel, content=channel.render(Card("one", "one"))), allow)
    await channel.edit(message, Card("two", "two", buttons=(Button("Go", value),)))

    assert await asyncio.to_thread(scene.press, "bob", topic, message, "Go") == "Done."

    press = await inbox.events.get()
    assert (press.sender, press.message, press.chat) == (scene.person("bob"), message, scene.group)
    assert press.value == value
    await eventually(lambda: said(scene, topic) == ["settled"])


async def test_files_go_both_ways_under_plain_names(scene, channel, inbox, topic, parcel, tmp_path):
    sent = scene.attach("ann", "../data.csv", b"a,b\n", topic)
    [attachment] = (await inbox.events.get()).content.attachments
    path = await channel.download(sent.id, attachment, tmp_path / attachment.name)
    assert (path, path.read_bytes()) == (tmp_path / "data.csv", b"a,b\n")

    await channel.send(replace(parcel, content=File("answer.md", text="whole")), allow)
    file = File("x.csv", str(path))
    await channel.send(replace(parcel, content=await channel.upload(file) or file, key="2"), allow)
    await eventually(lambda: [each.file for each in scene.shown(topic)] == [b"whole", b"a,b\n"])
